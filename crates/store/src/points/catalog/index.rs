//! The catalog in memory: every metric and host, and which of them still have to be saved. There is no I/O here.
//!
//! A name leaves the catalog in three steps, which together are called retiring it:
//!
//! 1. Its id is committed to the table `retired`, so that no other name can ever get it.
//! 2. Its rows are removed from their table.
//! 3. Each process notices that when it next reads the table. It then forgets the name, unless it has new points for
//!    it, in which case it saves the name again.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use series::{
    Details, Host, HostUuid, Metadata, Metric, MetricUuid, Name, Point, Report, Series, SeriesIndex, Treatment,
};

use super::names::{HostApp, Names, host_app_of};
use super::rows::{HostRow, MetricRow, RetiredRow};
use super::uuids::UuidRegistry;

/// The bytes of memory that a name takes in addition to its text. This was measured with names that are not saved yet.
pub(crate) const NAME_SIZE: usize = 1200;

#[derive(Default)]
pub(crate) struct Catalog {
    index: SeriesIndex,
    /// The revision of each metric's newest row in its table.
    revisions: HashMap<Metric, i64>,
    metric_uuids: UuidRegistry<Metric>,
    host_uuids: UuidRegistry<Name>,
    unsaved_metrics: HashSet<Metric>,
    unsaved_hosts: HashSet<HostApp>,
    unsaved_retired: HashSet<RetiredRow>,
    /// The names that have left their tables, and have yet to be forgotten here.
    removed: Names,
    /// The reports that have brought a new name since the start, each cut to one point, for other collectors to
    /// fetch. They keep their position in this list, so a retired name leaves a `None`.
    news: Vec<Option<Box<Report>>>,
    /// An estimate of the memory of all metrics, in bytes.
    metrics_size: usize,
    /// An estimate of the memory of all hosts, in bytes.
    hosts_size: usize,
}

/// Whether a series may be stored.
#[derive(PartialEq, Eq)]
pub(crate) enum Admission {
    Known,
    /// It brings a new name, for which there is room.
    New,
    Refused,
}

/// Adding and looking up names.
impl Catalog {
    pub fn index(&self) -> &SeriesIndex {
        &self.index
    }

    pub fn metrics_size(&self) -> usize {
        self.metrics_size
    }

    /// The reports that have brought a new name, after the first `skip`. One whose name was retired has no points.
    pub fn news(&self, skip: usize) -> Vec<Report> {
        let series = Series { metric: Metric::new("", ""), host: Name::default(), points: Vec::new() };
        let retired = Report { series, details: Details::default() };
        self.news.iter().skip(skip).map(|report| report.as_deref().unwrap_or(&retired).clone()).collect()
    }

    /// Decides on a series, given that metrics may take `limit` bytes. Hosts have a limit of their own, so that a flood
    /// of metrics does not keep a new node out.
    pub fn admission(&self, Report { series, details }: &Report, limit: usize) -> Admission {
        let is_new_metric = !self.index.metrics.contains_key(&series.metric);
        let is_new_host = details.treatment != Treatment::Filtered && !self.has_host_app(series);
        if (is_new_metric && self.metrics_size >= limit) || (is_new_host && self.hosts_size >= host_limit(limit)) {
            Admission::Refused
        } else if is_new_metric || is_new_host {
            Admission::New
        } else {
            Admission::Known
        }
    }

    /// Whether `bytes` of further names would be admitted, whether they are metrics or hosts.
    pub fn surely_fits(&self, bytes: usize, limit: usize) -> bool {
        self.metrics_size + self.hosts_size + bytes <= host_limit(limit)
    }

    /// Adds the metric and the host of `report`, or updates the metric's details. An empty host is not added.
    pub fn register(&mut self, Report { series, details }: &Report) {
        let Some(start_ms) = series.points.iter().map(|point| point.time_ms).min() else { return };
        let metric = &series.metric;
        // A name that has new points must be saved again, and not forgotten.
        if !self.removed.is_empty() {
            self.unsaved_metrics.extend(self.removed.metrics.take(metric));
            self.unsaved_hosts.extend(self.removed.hosts.take(&host_app_of(series)));
        }
        let is_new_metric = self.register_metric(metric, details, start_ms);
        let is_new_host =
            !self.has_host_app(series) && !series.host.is_empty() && details.treatment != Treatment::Filtered;
        if is_new_host {
            self.unsaved_hosts.insert(host_app_of(series));
            self.add_host_app(host_app_of(series));
        }
        if is_new_metric || is_new_host {
            let first = Point { time_ms: start_ms, value: 0.0 };
            self.news.push(Some(Box::new(Report { series: series.with(vec![first]), details: details.clone() })));
        }
    }

    /// Returns whether the metric was added.
    fn register_metric(&mut self, metric: &Metric, details: &Details, start_ms: i64) -> bool {
        if let Some(known) = self.index.metrics.get_mut(metric) {
            // A sender that states no type or no units leaves them as they are.
            let kind = details.kind.clone().or_else(|| known.details.kind.clone());
            let units = details.units.clone().or_else(|| known.details.units.clone());
            let details = Details { kind, units, ..*details };
            if details != known.details || start_ms < known.start_ms {
                known.details = details;
                known.start_ms = start_ms.min(known.start_ms);
                self.unsaved_metrics.insert(metric.clone());
            }
            return false;
        }
        let Some(uuid) = self.metric_uuids.assign(metric) else { return false };
        self.index.metrics.insert(metric.clone(), Metadata { uuid, start_ms, details: details.clone() });
        self.unsaved_metrics.insert(metric.clone());
        self.metrics_size += size_of_metric(metric, details);
        true
    }

    /// Whether the series' host is known to run its app and instance.
    fn has_host_app(&self, Series { metric, host, .. }: &Series) -> bool {
        let app = (metric.app.clone(), metric.instance.clone());
        self.index.hosts.get(host).is_some_and(|host| host.apps.contains(&app))
    }

    fn add_host_app(&mut self, host_app: HostApp) {
        let size = size_of_host_app(&host_app);
        let (name, app, instance) = host_app;
        let Some(uuid) = self.host_uuids.assign(&name) else { return };
        let host = self.index.hosts.entry(name).or_insert(Host { uuid, apps: BTreeSet::new() });
        host.uuid = uuid;
        if host.apps.insert((app, instance)) {
            self.hosts_size += size;
        }
    }

    fn host_apps(&self) -> impl Iterator<Item = HostApp> {
        self.index.hosts.iter().flat_map(|(name, host)| {
            host.apps.iter().map(|(app, instance)| (name.clone(), app.clone(), instance.clone()))
        })
    }
}

/// Saving rows and loading them.
impl Catalog {
    pub fn has_unsaved_names(&self) -> bool {
        !self.unsaved_metrics.is_empty() || !self.unsaved_hosts.is_empty()
    }

    /// Makes the next save write every name, after a damaged file has taken an unknown part of them with it.
    pub(super) fn mark_all_as_unsaved(&mut self) {
        self.removed = Names::default();
        self.unsaved_metrics.extend(self.index.metrics.keys().cloned());
        self.unsaved_hosts = self.host_apps().collect();
    }

    pub(super) fn unsaved_metric_rows(&self) -> Vec<MetricRow> {
        let row = |metric: &Metric| {
            let revision = self.revisions.get(metric).map_or(1, |revision| revision + 1);
            Some(MetricRow { metric: metric.clone(), metadata: self.index.metrics.get(metric)?.clone(), revision })
        };
        self.unsaved_metrics.iter().filter_map(row).collect()
    }

    pub(super) fn unsaved_host_rows(&self) -> Vec<HostRow> {
        let row = |host_app: &HostApp| {
            let (host, _, _) = host_app;
            Some(HostRow { host_app: host_app.clone(), uuid: self.index.hosts.get(host)?.uuid })
        };
        self.unsaved_hosts.iter().filter_map(row).collect()
    }

    pub(super) fn unsaved_retired_rows(&self) -> Vec<RetiredRow> {
        self.unsaved_retired.iter().cloned().collect()
    }

    /// Loads committed rows. If they are the whole table, a saved metric that they lack has been removed.
    pub(super) fn load_metric_rows(&mut self, mut rows: Vec<MetricRow>, is_whole_table: bool) {
        if is_whole_table {
            let present: HashSet<&Metric> = rows.iter().map(|row| &row.metric).collect();
            // A metric that has left and come back counts its revisions from 1 again, so all are read anew.
            let saved = std::mem::take(&mut self.revisions).into_keys();
            let removed = saved.filter(|metric| !present.contains(metric) && !self.unsaved_metrics.contains(metric));
            self.removed.metrics.extend(removed);
        }
        // With the newest row first, an unsaved change is never compared with an outdated row.
        rows.sort_by_key(|row| Reverse(row.revision));
        rows.into_iter().for_each(|row| self.load_metric_row(row));
    }

    /// Loads committed rows. If they are the whole table, a saved host that they lack has been removed.
    pub(super) fn load_host_rows(&mut self, rows: Vec<HostRow>, is_whole_table: bool) {
        if is_whole_table {
            let present: HashSet<&HostApp> = rows.iter().map(|row| &row.host_app).collect();
            let is_removed = |host_app: &HostApp| !present.contains(host_app) && !self.unsaved_hosts.contains(host_app);
            let removed: Vec<HostApp> = self.host_apps().filter(is_removed).collect();
            self.removed.hosts.extend(removed);
        }
        for HostRow { host_app, uuid } in rows {
            let (host, _, _) = &host_app;
            let displaced = self.host_uuids.load_committed(host, uuid);
            self.update_displaced_host(displaced);
            self.unsaved_hosts.remove(&host_app);
            self.removed.hosts.remove(&host_app);
            self.add_host_app(host_app);
        }
    }

    pub(super) fn load_retired_rows(&mut self, rows: &[RetiredRow]) {
        for row in rows {
            self.unsaved_retired.remove(row);
            match row {
                RetiredRow::Metric(metric, uuid) => {
                    let displaced = self.metric_uuids.load_retired(metric, *uuid);
                    self.update_displaced_metric(displaced);
                }
                RetiredRow::Host(host, uuid) => {
                    let displaced = self.host_uuids.load_retired(host, *uuid);
                    self.update_displaced_host(displaced);
                }
            }
        }
    }

    fn load_metric_row(&mut self, MetricRow { metric, metadata, revision }: MetricRow) {
        self.removed.metrics.remove(&metric);
        let displaced = self.metric_uuids.load_committed(&metric, metadata.uuid);
        self.update_displaced_metric(displaced);
        if self.revisions.get(&metric).is_some_and(|newest| revision <= *newest) {
            return;
        }
        self.revisions.insert(metric.clone(), revision);
        let known = self.index.metrics.entry(metric.clone()).or_insert_with(|| {
            self.metrics_size += size_of_metric(&metric, &metadata.details);
            metadata.clone()
        });
        known.uuid = metadata.uuid;
        known.start_ms = metadata.start_ms.min(known.start_ms);
        // An unsaved change wins over the row, and counts as saved once a row agrees with it.
        if !self.unsaved_metrics.contains(&metric) {
            known.details = metadata.details;
        } else if known.details == metadata.details && known.start_ms == metadata.start_ms {
            self.unsaved_metrics.remove(&metric);
        }
    }

    fn update_displaced_metric(&mut self, displaced: Option<(Metric, MetricUuid)>) {
        if let Some((metric, uuid)) = displaced {
            self.index.metrics.entry(metric).and_modify(|known| known.uuid = uuid);
        }
    }

    fn update_displaced_host(&mut self, displaced: Option<(Name, HostUuid)>) {
        if let Some((host, uuid)) = displaced {
            self.index.hosts.entry(host).and_modify(|known| known.uuid = uuid);
        }
    }
}

/// Retiring names.
impl Catalog {
    /// The names that have no unsaved change: all such hosts, and those metrics that `is_wanted` picks.
    pub fn saved_names(&self, is_wanted: impl Fn(&Metric, &Metadata) -> bool) -> Names {
        let wanted = self.index.metrics.iter().filter(|(metric, metadata)| is_wanted(metric, metadata));
        let metrics = wanted.map(|(metric, _)| metric).filter(|metric| !self.unsaved_metrics.contains(metric));
        let hosts = self.host_apps().filter(|host_app| !self.unsaved_hosts.contains(host_app));
        Names { metrics: metrics.cloned().collect(), hosts: hosts.collect() }
    }

    /// Makes the next save write the ids of `names` to the table `retired`, unless they are there already.
    pub(super) fn reserve_uuids(&mut self, names: &Names) {
        for metric in &names.metrics {
            if let Some(known) = self.index.metrics.get(metric)
                && !self.metric_uuids.is_retired(known.uuid)
            {
                self.unsaved_retired.insert(RetiredRow::Metric(metric.clone(), known.uuid));
            }
        }
        for (host, _, _) in &names.hosts {
            if let Some(known) = self.index.hosts.get(host)
                && !self.host_uuids.is_retired(known.uuid)
            {
                self.unsaved_retired.insert(RetiredRow::Host(host.clone(), known.uuid));
            }
        }
    }

    /// The names that have left their tables, and wait for [`Self::forget_removed`].
    pub fn removed(&self) -> &Names {
        &self.removed
    }

    /// Forgets the removed names that are `unused`, and has the others saved again. Returns how many it forgot.
    pub fn forget_removed(&mut self, unused: &Names) -> usize {
        let Names { mut metrics, mut hosts } = std::mem::take(&mut self.removed);
        self.unsaved_metrics.extend(metrics.extract_if(|metric| !unused.metrics.contains(metric)));
        self.unsaved_hosts.extend(hosts.extract_if(|host_app| !unused.hosts.contains(host_app)));
        for metric in &metrics {
            self.metric_uuids.release(metric);
            self.index.metrics.remove(metric);
        }
        for (name, app, instance) in &hosts {
            let Some(host) = self.index.hosts.get_mut(name) else { continue };
            host.apps.remove(&(app.clone(), instance.clone()));
            if host.apps.is_empty() {
                self.index.hosts.remove(name);
                self.host_uuids.release(name);
            }
        }
        for entry in &mut self.news {
            entry.take_if(|report| {
                metrics.contains(&report.series.metric) || hosts.contains(&host_app_of(&report.series))
            });
        }
        let sizes = self.index.metrics.iter().map(|(metric, metadata)| size_of_metric(metric, &metadata.details));
        self.metrics_size = sizes.sum();
        self.hosts_size = self.host_apps().map(|host_app| size_of_host_app(&host_app)).sum();
        metrics.len() + hosts.len()
    }
}

fn host_limit(metric_limit: usize) -> usize {
    metric_limit / 4
}

fn size_of_host_app((host, app, instance): &HostApp) -> usize {
    NAME_SIZE + 2 * (host.len() + app.len() + instance.len())
}

fn size_of_metric(Metric { app, name, instance }: &Metric, details: &Details) -> usize {
    let texts = [app, name, instance].into_iter().chain(&details.kind).chain(&details.units);
    NAME_SIZE + 2 * texts.map(|text| text.len()).sum::<usize>()
}
