//! Which metrics and hosts exist, and their ids.

mod registry;
mod rows;
mod tables;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use registry::Registry;
use rows::{HostRow, MetricRow};
use series::{Details, Metadata, Metric, Name, Report};
pub(crate) use tables::CatalogTables;

#[derive(Default)]
pub(crate) struct Catalog {
    metrics: HashMap<Metric, MetricState>,
    metric_uuids: Registry<Metric>,
    unsaved_metrics: HashSet<Metric>,
    apps_by_host: BTreeMap<Name, BTreeSet<Name>>,
    host_uuids: Registry<Name>,
    unsaved_hosts: HashSet<(Name, Name)>,
}

struct MetricState {
    start_ms: i64,
    details: Details,
    /// The revision of the newest row in the table, or 0.
    revision: i64,
}

impl Catalog {
    pub fn observe(&mut self, Report { series, details }: &Report) {
        let Some(start_ms) = series.points.iter().map(|point| point.time_ms).min() else { return };
        if let Some(known) = self.metrics.get_mut(&series.metric) {
            // A sender that does not state a type or units leaves them as they are.
            let [kind, units] = [(&details.kind, &known.details.kind), (&details.units, &known.details.units)]
                .map(|(stated, known)| stated.as_ref().or(known.as_ref()).cloned());
            let details = Details { kind, units, skips_aggregation: details.skips_aggregation };
            if details != known.details {
                known.details = details;
                self.unsaved_metrics.insert(series.metric.clone());
            }
        } else {
            self.metrics.insert(series.metric.clone(), MetricState { start_ms, details: details.clone(), revision: 0 });
            self.metric_uuids.claim(&series.metric);
            self.unsaved_metrics.insert(series.metric.clone());
        }
        let (host, app) = (&series.host, &series.metric.app);
        if self.apps_by_host.entry(host.clone()).or_default().insert(app.clone()) {
            self.host_uuids.claim(host);
            self.unsaved_hosts.insert((host.clone(), app.clone()));
        }
    }

    pub fn metadata(&self) -> Vec<Metadata> {
        let mut all: Vec<Metadata> =
            self.metrics.keys().filter_map(|metric| Some(self.metric_row(metric)?.metadata)).collect();
        all.sort_unstable_by(|a, b| a.metric.cmp(&b.metric));
        all
    }

    pub fn apps_by_host(&self) -> &BTreeMap<Name, BTreeSet<Name>> {
        &self.apps_by_host
    }

    /// The row that would bring the table up to date on `metric`.
    fn metric_row(&self, metric: &Metric) -> Option<MetricRow> {
        let MetricState { start_ms, details, revision } = self.metrics.get(metric)?;
        let uuid = self.metric_uuids.uuid(metric)?;
        let metadata = Metadata { metric: metric.clone(), uuid, start_ms: *start_ms, details: details.clone() };
        Some(MetricRow { metadata, revision: revision + 1 })
    }

    fn unsaved_metric_rows(&self) -> Vec<MetricRow> {
        self.unsaved_metrics.iter().filter_map(|metric| self.metric_row(metric)).collect()
    }

    fn load_metric_row(&mut self, MetricRow { metadata, revision }: MetricRow) {
        let Metadata { metric, uuid, start_ms, details } = metadata;
        self.metric_uuids.settle(&metric, uuid);
        let state = self.metrics.entry(metric.clone()).or_insert(MetricState {
            start_ms,
            details: details.clone(),
            revision: 0,
        });
        if revision > state.revision {
            (state.start_ms, state.revision) = (start_ms, revision);
            if state.details == details || !self.unsaved_metrics.contains(&metric) {
                state.details = details;
                self.unsaved_metrics.remove(&metric);
            }
        }
    }

    fn unsaved_host_rows(&self) -> Vec<HostRow> {
        let row = |(host, app): &(Name, Name)| {
            Some(HostRow { host: host.clone(), app: app.clone(), uuid: self.host_uuids.uuid(host)? })
        };
        self.unsaved_hosts.iter().filter_map(row).collect()
    }

    fn load_host_row(&mut self, HostRow { host, app, uuid }: HostRow) {
        self.host_uuids.settle(&host, uuid);
        self.apps_by_host.entry(host.clone()).or_default().insert(app.clone());
        self.unsaved_hosts.remove(&(host, app));
    }
}
