//! Which metrics and hosts exist, and their ids.

mod door;
mod registry;
mod relearn;
mod retirement;
mod rows;
mod tables;
mod usage;

use std::collections::{BTreeSet, HashMap, HashSet};

pub use door::CardinalityGuard;
use registry::Registry;
use rows::{HostRow, MetricRow, RetiredRow};
use series::{Details, Host, Metadata, Metric, Name, Point, Report, Series, SeriesIndex, Treatment};
pub(crate) use tables::CatalogTables;
pub(crate) use usage::{HostApp, Names};

/// What a name costs in memory beside its text, measured with names that are not in the archive yet.
const NAME_SIZE: usize = 1200;

#[derive(Default)]
pub(crate) struct Catalog {
    directory: SeriesIndex,
    /// That of each metric's newest row in the table.
    revisions: HashMap<Metric, i64>,
    metric_uuids: Registry<Metric>,
    unsaved_metrics: HashSet<Metric>,
    host_uuids: Registry<Name>,
    unsaved_hosts: HashSet<HostApp>,
    unsaved_retired: HashSet<RetiredRow>,
    /// The names that have left their tables, and have yet to be forgotten here.
    removed: Names,
    /// The reports that have brought a name since the start, each cut to one point. `None` if it was retired since.
    news: Vec<Option<Box<Report>>>,
    /// Estimates in bytes.
    metrics_size: usize,
    hosts_size: usize,
}

impl Catalog {
    pub fn directory(&self) -> &SeriesIndex {
        &self.directory
    }

    /// The reports that have brought a name, after the first `skip`. One whose name was retired has no points.
    pub fn news(&self, skip: usize) -> Vec<Report> {
        let series = Series { metric: Metric::new("", ""), host: Name::default(), points: Vec::new() };
        let retired = Report { series, details: Details::default() };
        self.news.iter().skip(skip).map(|report| report.as_deref().unwrap_or(&retired).clone()).collect()
    }

    pub fn has_unsaved_names(&self) -> bool {
        !self.unsaved_metrics.is_empty() || !self.unsaved_hosts.is_empty()
    }

    /// A report with no host makes just its metric known.
    pub fn observe(&mut self, Report { series, details }: &Report) {
        let Some(start_ms) = series.points.iter().map(|point| point.time_ms).min() else { return };
        let (metric, mut is_news) = (&series.metric, false);
        if !self.removed.is_empty() {
            self.unsaved_metrics.extend(self.removed.metrics.take(metric));
            self.unsaved_hosts.extend(self.removed.hosts.take(&host_app(series)));
        }
        if let Some(known) = self.directory.metrics.get_mut(metric) {
            // A sender that does not state a type or units leaves them as they are.
            let [kind, units] = [(&details.kind, &known.details.kind), (&details.units, &known.details.units)]
                .map(|(stated, known)| stated.as_ref().or(known.as_ref()).cloned());
            let details = Details { kind, units, ..*details };
            if details != known.details || start_ms < known.start_ms {
                (known.details, known.start_ms) = (details, start_ms.min(known.start_ms));
                self.unsaved_metrics.insert(metric.clone());
            }
        } else if let Some(uuid) = self.metric_uuids.claim(metric) {
            self.directory.metrics.insert(metric.clone(), Metadata { uuid, start_ms, details: details.clone() });
            self.unsaved_metrics.insert(metric.clone());
            self.metrics_size += size_of_metric(metric, details);
            is_news = true;
        }
        let app = (metric.app.clone(), metric.instance.clone());
        if !self.has_host(series) && !series.host.is_empty() && details.treatment != Treatment::Filtered {
            self.unsaved_hosts.insert(host_app(series));
            self.add_host(&series.host, app);
            is_news = true;
        }
        if is_news {
            let first = Point { time_ms: start_ms, value: 0.0 };
            self.news.push(Some(Box::new(Report { series: series.with(vec![first]), details: details.clone() })));
        }
    }

    /// Whether the host is known to run the app.
    fn has_host<P>(&self, Series { metric, host, .. }: &Series<P>) -> bool {
        let app = (metric.app.clone(), metric.instance.clone());
        self.directory.hosts.get(host).is_some_and(|host| host.apps.contains(&app))
    }

    fn add_host(&mut self, name: &Name, app: (Name, Name)) {
        if let Some(uuid) = self.host_uuids.claim(name) {
            let host = self.directory.hosts.entry(name.clone()).or_insert(Host { uuid, apps: BTreeSet::new() });
            host.uuid = uuid;
            let size = size_of_host(name, &app.0, &app.1);
            self.hosts_size += if host.apps.insert(app) { size } else { 0 };
        }
    }

    fn host_apps(&self) -> impl Iterator<Item = HostApp> {
        self.directory.hosts.iter().flat_map(|(name, host)| {
            host.apps.iter().map(|(app, instance)| (name.clone(), app.clone(), instance.clone()))
        })
    }

    fn unsave_all(&mut self) {
        self.removed = Names::default();
        self.unsaved_metrics.extend(self.directory.metrics.keys().cloned());
        self.unsaved_hosts = self.host_apps().collect();
    }

    fn unsaved_metric_rows(&self) -> Vec<MetricRow> {
        let row = |metric: &Metric| {
            let revision = self.revisions.get(metric).map_or(1, |revision| revision + 1);
            Some(MetricRow { metric: metric.clone(), metadata: self.directory.metrics.get(metric)?.clone(), revision })
        };
        self.unsaved_metrics.iter().filter_map(row).collect()
    }

    fn load_metric_row(&mut self, MetricRow { metric, metadata, revision }: MetricRow) {
        self.removed.metrics.remove(&metric);
        if let Some((displaced, uuid)) = self.metric_uuids.settle(&metric, metadata.uuid) {
            self.directory.metrics.entry(displaced).and_modify(|known| known.uuid = uuid);
        }
        if self.revisions.get(&metric).is_none_or(|newest| revision > *newest) {
            self.revisions.insert(metric.clone(), revision);
            let known = self.directory.metrics.entry(metric.clone()).or_insert_with(|| {
                self.metrics_size += size_of_metric(&metric, &metadata.details);
                metadata.clone()
            });
            (known.uuid, known.start_ms) = (metadata.uuid, metadata.start_ms.min(known.start_ms));
            if !self.unsaved_metrics.contains(&metric) {
                known.details = metadata.details;
            } else if known.details == metadata.details && known.start_ms == metadata.start_ms {
                self.unsaved_metrics.remove(&metric);
            }
        }
    }

    fn unsaved_host_rows(&self) -> Vec<HostRow> {
        let row = |(host, app, instance): &HostApp| {
            let uuid = self.directory.hosts.get(host)?.uuid;
            Some(HostRow { host: host.clone(), app: app.clone(), instance: instance.clone(), uuid })
        };
        self.unsaved_hosts.iter().filter_map(row).collect()
    }

    fn load_host_row(&mut self, HostRow { host, app, instance, uuid }: HostRow) {
        if let Some((displaced, uuid)) = self.host_uuids.settle(&host, uuid) {
            self.directory.hosts.entry(displaced).and_modify(|known| known.uuid = uuid);
        }
        self.add_host(&host, (app.clone(), instance.clone()));
        let host_app = (host, app, instance);
        self.unsaved_hosts.remove(&host_app);
        self.removed.hosts.remove(&host_app);
    }
}

fn host_app<P>(series: &Series<P>) -> HostApp {
    (series.host.clone(), series.metric.app.clone(), series.metric.instance.clone())
}

fn size_of_host(host: &str, app: &str, instance: &str) -> usize {
    NAME_SIZE + 2 * (host.len() + app.len() + instance.len())
}

fn size_of_metric(Metric { app, name, instance }: &Metric, details: &Details) -> usize {
    let texts = [app, name, instance].into_iter().chain(&details.kind).chain(&details.units);
    NAME_SIZE + 2 * texts.map(|text| text.len()).sum::<usize>()
}
