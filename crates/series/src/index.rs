//! The index of the metrics and hosts that exist. Queries resolve names and patterns against it.

use std::collections::{BTreeMap, BTreeSet};

use crate::details::{Details, Treatment};
use crate::metric::{Metric, Name};
use crate::uuid::{HostUuid, MetricUuid};

/// Every metric and host that has been reported, and has not been retired since.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SeriesIndex {
    /// These are sorted by app, name and instance.
    pub metrics: BTreeMap<Metric, Metadata>,
    pub hosts: BTreeMap<Name, Host>,
}

/// What the index holds about a metric.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Metadata {
    pub uuid: MetricUuid,
    /// The time of the first point that was seen, in Unix milliseconds.
    pub start_ms: i64,
    pub details: Details,
}

/// What the index holds about a host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    pub uuid: HostUuid,
    /// Each pair of an app and an instance that the host has reported for.
    pub apps: BTreeSet<(Name, Name)>,
}

impl SeriesIndex {
    /// Iterates over the metrics of `app` in order, starting at the first whose name does not sort before `name`.
    pub fn metrics_from<'a>(
        &'a self,
        app: &str,
        name: &str,
    ) -> impl Iterator<Item = (&'a Metric, &'a Metadata)> + use<'a> {
        let first = Metric::new(app, name);
        self.metrics.range(&first..).take_while(move |(metric, _)| metric.app == first.app)
    }

    /// Iterates over the apps in order. It seeks from one app to the next, and does not visit their metrics.
    pub fn apps(&self) -> impl Iterator<Item = &Name> {
        let first_app = self.metrics.keys().next().map(|metric| &metric.app);
        std::iter::successors(first_app, |app| self.app_after(app))
    }

    fn app_after(&self, app: &str) -> Option<&Name> {
        // No string sorts between a name and that name followed by a zero byte.
        let start = Metric::new(&format!("{app}\0"), "");
        self.metrics.range(start..).next().map(|(metric, _)| &metric.app)
    }

    /// Returns the treatment of `metric`, or [`Treatment::Plain`] if the metric is not in the index.
    pub fn treatment(&self, metric: &Metric) -> Treatment {
        self.metrics.get(metric).map(|known| known.details.treatment).unwrap_or_default()
    }
}

impl Host {
    /// Whether the host has ever reported for `app`.
    pub fn has_run(&self, app: &str) -> bool {
        self.apps.iter().any(|(name, _)| **name == *app)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index(metrics: &[(&str, &str)]) -> SeriesIndex {
        let metadata = Metadata { uuid: MetricUuid([1; 16]), start_ms: 0, details: Details::default() };
        let metrics = metrics.iter().map(|(app, name)| (Metric::new(app, name), metadata.clone())).collect();
        SeriesIndex { metrics, hosts: BTreeMap::new() }
    }

    #[test]
    fn an_app_is_listed_once_and_kept_apart_from_one_that_extends_its_name() {
        let index = index(&[("hbase", "a"), ("hbase", "b"), ("hbase", "c"), ("hbase2", "d")]);
        assert_eq!(index.apps().map(|app| &**app).collect::<Vec<_>>(), ["hbase", "hbase2"]);
        assert_eq!(index.metrics_from("hbase", "b").map(|(metric, _)| &*metric.name).collect::<Vec<_>>(), ["b", "c"]);
    }
}
