//! The catalog in memory: every metric and host, and which of them still have to be saved. There is no I/O here.
//!
//! A name is active while it is posted to this process. Any other is silent, and the index keeps it packed. That
//! changes nothing in the tables or in any answer.
//!
//! A name leaves the catalog in three steps, which together are called retiring it:
//!
//! 1. Its id is committed to the table `retired`, so that no other name can ever get it.
//! 2. Its rows are removed from their table.
//! 3. Each process notices that when it next reads the table. It then forgets the name, unless it has new points for
//!    it, in which case it saves the name again.

use std::collections::{HashMap, HashSet};

use series::{
    Activity, Details, HostApp, HostUuid, Metadata, Metric, MetricUuid, Name, Report, SeriesIndex, Step, Treatment,
};

use super::names::{Names, NamesCursor, host_app_of};
use super::news::NewSeries;
use super::rows::{HostRow, MetricRow, RetiredRow};
use super::uuids::{UuidRegistry, hash};
use crate::engine::limits::NameLimits;

/// A name is silent once no post has brought it for this long.
const SILENCE_MS: i64 = Step::Hour.ms();
/// While names take over half of their memory, it is enough that the name has no point as recent as this.
const CROWDED_SILENCE_MS: i64 = 10 * Step::Minute.ms();

pub(crate) struct Catalog {
    index: SeriesIndex,
    limits: NameLimits,
    /// The part of the limit on metrics that labelled series take.
    pub lent_bytes: usize,
    /// The revision of each metric's newest row in its table, if that is not the first.
    revisions: HashMap<MetricUuid, i64>,
    metric_uuids: UuidRegistry<Metric>,
    host_uuids: UuidRegistry<Name>,
    /// Each has the revision that the metric had when it changed.
    unsaved_metrics: HashMap<Metric, i64>,
    unsaved_hosts: HashSet<HostApp>,
    unsaved_retired: HashSet<RetiredRow>,
    /// The names that have left their tables, and have yet to be forgotten here.
    removed: Names,
    news: NewSeries,
}

/// What the rows of a whole table have shown so far: for a hash of each name, its highest revision.
#[derive(Default)]
pub(super) struct WholeTable(HashMap<u64, i64>);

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
    pub fn new(limits: NameLimits) -> Self {
        Self {
            index: SeriesIndex::default(),
            limits,
            lent_bytes: 0,
            revisions: HashMap::new(),
            metric_uuids: UuidRegistry::default(),
            host_uuids: UuidRegistry::default(),
            unsaved_metrics: HashMap::new(),
            unsaved_hosts: HashSet::new(),
            unsaved_retired: HashSet::new(),
            removed: Names::default(),
            news: NewSeries::default(),
        }
    }

    pub fn index(&self) -> &SeriesIndex {
        &self.index
    }

    /// How full the memory for metrics or for hosts is, whichever is fuller. At 1, new names are refused.
    pub fn usage(&self) -> f64 {
        let of_metrics = (self.index.metrics.memory_size() + self.lent_bytes) as f64 / self.limits.metrics as f64;
        of_metrics.max(self.index.host_apps.memory_size() as f64 / self.limits.hosts as f64)
    }

    /// The series after the first `skip` that have brought a new name, as far as they are still kept, and the number of
    /// all that have.
    pub fn news(&self, skip: usize) -> (Vec<Report>, usize) {
        (self.news.reports(skip, &self.index), self.news.count())
    }

    /// Decides on a series. A silent name is known, and so always passes.
    pub fn admission(&self, Report { series, details }: &Report) -> Admission {
        let is_new_metric = !self.index.metrics.contains_key(&series.metric);
        let is_new_host =
            details.treatment != Treatment::Filtered && !self.index.host_apps.contains_key(&host_app_of(series));
        if (is_new_metric && !self.has_room_for_metrics(0)) || (is_new_host && !self.has_room_for_hosts(0)) {
            Admission::Refused
        } else if is_new_metric || is_new_host {
            Admission::New
        } else {
            Admission::Known
        }
    }

    /// Whether `bytes` of further metrics would be admitted, and as many of further hosts.
    pub fn surely_fits(&self, bytes: usize) -> bool {
        self.has_room_for_metrics(bytes) && self.has_room_for_hosts(bytes)
    }

    /// Adds the metric and the host of `report`, or updates the metric's details. An empty host is not added.
    pub fn register(&mut self, Report { series, details }: &Report, now_ms: i64) {
        let Some(point_ms) = series.points.iter().map(|point| point.time_ms).min() else { return };
        let activity = Activity { arrived_ms: now_ms, point_ms };
        let metric = &series.metric;
        let host_app = host_app_of(series);
        // A name that has new points must be saved again, and not forgotten.
        if !self.removed.is_empty() {
            if let Some(metric) = self.removed.metrics.take(metric) {
                self.mark_as_unsaved(metric);
            }
            self.unsaved_hosts.extend(self.removed.hosts.take(&host_app));
        }
        let is_new_metric = self.register_metric(metric, details, activity);
        let has_host = !series.host.is_empty() && details.treatment != Treatment::Filtered;
        let is_new_host = has_host && self.register_host(host_app, activity);
        if is_new_metric || is_new_host {
            self.news.push(metric.clone(), series.host.clone());
        }
    }

    /// Returns whether the metric was added.
    fn register_metric(&mut self, metric: &Metric, details: &Details, activity: Activity) -> bool {
        let active = self.index.metrics.touch(metric, activity).cloned();
        let is_active = active.is_some();
        let Some(known) = active.or_else(|| self.index.metrics.get(metric)) else {
            let Some(uuid) = self.metric_uuids.assign(metric) else { return false };
            let metadata = Metadata { uuid, start_ms: activity.point_ms, details: details.clone() };
            self.index.metrics.set_active(metric.clone(), metadata, activity);
            self.unsaved_metrics.insert(metric.clone(), 0);
            return true;
        };
        // A sender that states no type or no units leaves them as they are.
        let kind = details.kind.clone().or_else(|| known.details.kind.clone());
        let units = details.units.clone().or_else(|| known.details.units.clone());
        let start_ms = activity.point_ms.min(known.start_ms);
        let updated = Metadata { start_ms, details: Details { kind, units, ..*details }, ..known };
        let has_changed = updated != known;
        // Where there is no room, a name that comes back stays packed. It is only slower so.
        if !is_active && self.has_room_for_metrics(0) {
            self.index.metrics.set_active(metric.clone(), updated, activity);
        } else if has_changed {
            self.index.metrics.set(metric, updated);
        }
        if has_changed {
            self.mark_as_unsaved(metric.clone());
        }
        false
    }

    /// Returns whether the host was added, or its app and instance.
    fn register_host(&mut self, host_app: HostApp, activity: Activity) -> bool {
        if self.index.host_apps.touch(&host_app, activity).is_some() {
            return false;
        }
        if let Some(uuid) = self.index.host_apps.get(&host_app) {
            if self.has_room_for_hosts(0) {
                self.index.host_apps.set_active(host_app, uuid, activity);
            }
            return false;
        }
        let (host, _, _) = &host_app;
        let Some(uuid) = self.index.host_uuid(host).or_else(|| self.host_uuids.assign(host)) else { return false };
        self.unsaved_hosts.insert(host_app.clone());
        self.index.host_apps.set_active(host_app, uuid, activity);
        true
    }

    fn has_room_for_metrics(&self, bytes: usize) -> bool {
        self.index.metrics.memory_size() + self.lent_bytes + bytes < self.limits.metrics
    }

    fn has_room_for_hosts(&self, bytes: usize) -> bool {
        self.index.host_apps.memory_size() + bytes < self.limits.hosts
    }
}

/// Giving memory back.
impl Catalog {
    /// Whether [`Self::pack_silent_names`] should hurry.
    pub fn is_crowded(&self) -> bool {
        self.usage() > 0.5
    }

    /// Packs the saved names that have gone silent, but at most `max` of each kind. Returns how many it packed.
    pub fn pack_silent_names(&mut self, is_crowded: bool, max: usize, now_ms: i64) -> usize {
        let is_silent = |Activity { arrived_ms, point_ms }| {
            if is_crowded {
                arrived_ms.min(point_ms) < now_ms - CROWDED_SILENCE_MS
            } else {
                arrived_ms < now_ms - SILENCE_MS
            }
        };
        let SeriesIndex { metrics, host_apps } = &mut self.index;
        metrics.pack_silent(max, |metric, last| is_silent(last) && !self.unsaved_metrics.contains_key(metric))
            + host_apps.pack_silent(max, |host_app, last| is_silent(last) && !self.unsaved_hosts.contains(host_app))
    }

    /// Frees what was needed only until the names were saved.
    pub fn shrink_to_fit(&mut self) {
        self.news.trim(|metric, host| {
            let host_app = (host.clone(), metric.app.clone(), metric.instance.clone());
            !self.unsaved_metrics.contains_key(metric) && !self.unsaved_hosts.contains(&host_app)
        });
        self.unsaved_metrics.shrink_to_fit();
        self.unsaved_hosts.shrink_to_fit();
        self.unsaved_retired.shrink_to_fit();
        self.metric_uuids.shrink_to_fit();
        self.host_uuids.shrink_to_fit();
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
        let metrics = self.index.metrics.entries();
        self.unsaved_metrics = metrics.map(|(metric, metadata)| (metric, self.revision(metadata.uuid))).collect();
        self.unsaved_hosts = self.index.host_apps.entries().map(|(host_app, _)| host_app).collect();
    }

    pub(super) fn unsaved_metric_rows(&self) -> Vec<MetricRow> {
        let row = |(metric, changed_at): (&Metric, &i64)| {
            let metadata = self.index.metrics.get(metric)?;
            let revision = self.revision(metadata.uuid).max(*changed_at) + 1;
            Some(MetricRow { metric: metric.clone(), metadata, revision })
        };
        self.unsaved_metrics.iter().filter_map(row).collect()
    }

    pub(super) fn unsaved_host_rows(&self) -> Vec<HostRow> {
        let row = |host_app: &HostApp| {
            Some(HostRow { host_app: host_app.clone(), uuid: self.index.host_apps.get(host_app)? })
        };
        self.unsaved_hosts.iter().filter_map(row).collect()
    }

    pub(super) fn unsaved_retired_rows(&self) -> Vec<RetiredRow> {
        self.unsaved_retired.iter().cloned().collect()
    }

    /// Loads a committed row. The rows of a metric may come in any order.
    pub(super) fn load_metric_row(&mut self, row: MetricRow, whole_table: Option<&mut WholeTable>) {
        let MetricRow { metric, mut metadata, revision } = row;
        let known = self.index.metrics.get(&metric);
        let known_uuid = known.as_ref().map(|known| known.uuid);
        let newest = match whole_table {
            // A metric that has left and come back counts its revisions from 1 again, so all are read anew.
            Some(whole_table) => whole_table.add(&metric, revision),
            None => known_uuid.map_or(0, |uuid| self.revision(uuid)),
        };
        self.removed.metrics.remove(&metric);
        if revision <= newest {
            return;
        }
        let displaced = self.metric_uuids.load_committed(metadata.uuid, known_uuid);
        self.update_displaced_metric(displaced);
        if revision > 1 {
            self.revisions.insert(metadata.uuid, revision);
        } else {
            self.revisions.remove(&metadata.uuid);
        }
        if let Some(known) = &known {
            // An unsaved change wins over the row, and counts as saved once a later row agrees with it.
            if let Some(&changed_at) = self.unsaved_metrics.get(&metric) {
                if revision > changed_at && known.details == metadata.details && known.start_ms >= metadata.start_ms {
                    self.unsaved_metrics.remove(&metric);
                }
                metadata.details = known.details.clone();
            }
            metadata.start_ms = metadata.start_ms.min(known.start_ms);
        }
        if known.as_ref() != Some(&metadata) {
            self.index.metrics.set(&metric, metadata);
        }
    }

    pub(super) fn load_host_row(&mut self, HostRow { host_app, uuid }: HostRow, whole_table: Option<&mut WholeTable>) {
        if let Some(whole_table) = whole_table {
            whole_table.add(&host_app, 1);
        }
        let (host, _, _) = &host_app;
        let known_uuid = self.index.host_uuid(host);
        let displaced = self.host_uuids.load_committed(uuid, known_uuid);
        self.set_host_uuid(displaced);
        self.set_host_uuid(known_uuid.filter(|known| *known != uuid).map(|_| (host.clone(), uuid)));
        self.unsaved_hosts.remove(&host_app);
        self.removed.hosts.remove(&host_app);
        if !self.index.host_apps.contains_key(&host_app) {
            self.index.host_apps.set(&host_app, uuid);
        }
    }

    pub(super) fn load_retired_row(&mut self, row: &RetiredRow) {
        self.unsaved_retired.remove(row);
        match row {
            RetiredRow::Metric(metric, uuid) => {
                let displaced = self.metric_uuids.load_retired(metric, *uuid);
                self.update_displaced_metric(displaced);
            }
            RetiredRow::Host(host, uuid) => {
                let displaced = self.host_uuids.load_retired(host, *uuid);
                self.set_host_uuid(displaced);
            }
        }
    }

    /// A saved metric that the whole table lacks has been removed.
    pub(super) fn note_removed_metrics(&mut self, whole_table: &WholeTable) {
        let metrics = self.index.metrics.entries().map(|(metric, _)| metric);
        let removed = metrics.filter(|metric| !whole_table.has(metric) && !self.unsaved_metrics.contains_key(metric));
        self.removed.metrics.extend(removed);
    }

    /// A saved host that the whole table lacks has been removed.
    pub(super) fn note_removed_hosts(&mut self, whole_table: &WholeTable) {
        let hosts = self.index.host_apps.entries().map(|(host_app, _)| host_app);
        let removed = hosts.filter(|host_app| !whole_table.has(host_app) && !self.unsaved_hosts.contains(host_app));
        self.removed.hosts.extend(removed);
    }

    /// The revision of the newest row of the metric that has this id, or 0 if it has no row.
    fn revision(&self, uuid: MetricUuid) -> i64 {
        if self.metric_uuids.is_provisional(uuid) { 0 } else { self.revisions.get(&uuid).copied().unwrap_or(1) }
    }

    fn mark_as_unsaved(&mut self, metric: Metric) {
        if let Some(known) = self.index.metrics.get(&metric) {
            self.unsaved_metrics.insert(metric, self.revision(known.uuid));
        }
    }

    fn update_displaced_metric(&mut self, displaced: Option<(Metric, MetricUuid)>) {
        if let Some((metric, uuid)) = displaced
            && let Some(known) = self.index.metrics.get(&metric)
        {
            self.index.metrics.set(&metric, Metadata { uuid, ..known });
        }
    }

    fn set_host_uuid(&mut self, change: Option<(Name, HostUuid)>) {
        let Some((host, uuid)) = change else { return };
        let host_apps: Vec<_> = self.index.apps_of_host(&host).collect();
        host_apps.iter().for_each(|(host_app, _)| self.index.host_apps.set(host_app, uuid));
    }
}

/// Retiring names.
impl Catalog {
    /// The next names after `cursor` that have no unsaved change: such hosts, and those metrics that `is_wanted` picks.
    ///
    /// It returns as many as may be worked on at once, and none after the last.
    pub fn saved_names(&self, cursor: &mut NamesCursor, is_wanted: impl Fn(&Metric, &Metadata) -> bool) -> Names {
        // A search takes about as much memory for a name as an active name has, and may use a quarter of theirs.
        let max = (self.limits.metrics / series::ACTIVE_NAME_SIZE / 4).max(1);
        let NamesCursor { metric: last_metric, host_app: last_host_app } = cursor.clone();
        let metrics = self.index.metrics.entries_from(&last_metric).filter(|(metric, metadata)| {
            *metric != last_metric && is_wanted(metric, metadata) && !self.unsaved_metrics.contains_key(metric)
        });
        let hosts = self.index.host_apps.entries_from(&last_host_app).map(|(host_app, _)| host_app);
        let hosts = hosts.filter(|host_app| *host_app != last_host_app && !self.unsaved_hosts.contains(host_app));
        let names =
            Names { metrics: metrics.take(max).map(|(metric, _)| metric).collect(), hosts: hosts.take(max).collect() };
        cursor.move_past(&names);
        names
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
            if let Some(uuid) = self.index.host_uuid(host)
                && !self.host_uuids.is_retired(uuid)
            {
                self.unsaved_retired.insert(RetiredRow::Host(host.clone(), uuid));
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
        metrics.extract_if(|metric| !unused.metrics.contains(metric)).for_each(|metric| self.mark_as_unsaved(metric));
        self.unsaved_hosts.extend(hosts.extract_if(|host_app| !unused.hosts.contains(host_app)));
        for metric in &metrics {
            let Some(known) = self.index.metrics.get(metric) else { continue };
            self.index.metrics.remove(metric);
            self.revisions.remove(&known.uuid);
            self.metric_uuids.release(known.uuid);
        }
        for host_app @ (host, _, _) in &hosts {
            let Some(uuid) = self.index.host_apps.get(host_app) else { continue };
            self.index.host_apps.remove(host_app);
            if self.index.host_uuid(host).is_none() {
                self.host_uuids.release(uuid);
            }
        }
        metrics.len() + hosts.len()
    }
}

impl WholeTable {
    /// Notes a row, and returns the highest revision of its name before it.
    fn add(&mut self, name: &impl std::hash::Hash, revision: i64) -> i64 {
        let highest = self.0.entry(hash(name)).or_default();
        std::mem::replace(highest, revision.max(*highest))
    }

    fn has(&self, name: &impl std::hash::Hash) -> bool {
        self.0.contains_key(&hash(name))
    }
}
