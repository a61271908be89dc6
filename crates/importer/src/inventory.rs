//! The metrics and hosts that an AMS knows, and their division into groups that one query can ask for.

use std::collections::BTreeMap;

use ams::LIVE_HOSTS;
use serde::Deserialize;
use series::{Details, HOST_APP, Metric, Name, Treatment};

use crate::table::AmsTable;

/// The most metrics in one query. It keeps the request line short.
const MAX_GROUP_LEN: usize = 10;

/// One entry of the reply to `GET /metrics/metadata`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MetadataEntry {
    metricname: Name,
    instance_id: Option<Name>,
    uuid: Option<String>,
    #[serde(rename = "type")]
    kind: Option<Name>,
    units: Option<Name>,
    series_start_time: Option<i64>,
    supports_aggregation: Option<bool>,
}

/// A metric that AMS lists.
#[derive(Clone)]
pub(crate) struct ListedMetric {
    pub metric: Metric,
    pub details: Details,
    /// When AMS first saw the metric, or `i64::MAX` if it does not say.
    pub start_ms: i64,
}

pub(crate) struct Inventory {
    metrics: BTreeMap<Metric, ListedMetric>,
    apps_by_host: BTreeMap<Name, Vec<Name>>,
}

/// Metrics that share their app, their instance and their table in AMS, with the hosts that have run the app.
pub(crate) struct MetricGroup {
    pub metrics: Vec<ListedMetric>,
    /// Empty for the cluster's series.
    pub hosts: Vec<Name>,
}

impl Inventory {
    /// A metric that AMS filters is kept, since it may have rows from before the filter was set.
    pub fn new(entries_by_app: BTreeMap<Name, Vec<MetadataEntry>>, apps_by_host: BTreeMap<Name, Vec<Name>>) -> Self {
        // From Ambari 2.7 on, every metric but a transient one has a UUID. Before that, none has.
        let has_uuids = entries_by_app.values().flatten().any(|entry| entry.uuid.is_some());
        let mut metrics = BTreeMap::new();
        for (app, entries) in entries_by_app {
            for entry in entries {
                let instance = entry.instance_id.unwrap_or_default();
                let metric = Metric { app: app.clone(), name: entry.metricname, instance };
                let details = Details {
                    kind: entry.kind,
                    units: entry.units,
                    skips_aggregation: entry.supports_aggregation == Some(false),
                    treatment: if has_uuids && entry.uuid.is_none() { Treatment::Transient } else { Treatment::Plain },
                };
                let start_ms = entry.series_start_time.unwrap_or(i64::MAX);
                metrics.insert(metric.clone(), ListedMetric { metric, details, start_ms });
            }
        }
        metrics.retain(|metric, _| !metric.app.is_empty() && !metric.name.is_empty());
        Self { metrics, apps_by_host }
    }

    pub fn metric_count(&self) -> usize {
        self.metrics.len()
    }

    pub fn host_count(&self) -> usize {
        self.apps_by_host.len()
    }

    /// Returns groups that together cover every series which `table` may hold.
    pub fn groups(&self, table: AmsTable) -> Vec<MetricGroup> {
        let is_cluster = table.level.is_cluster;
        // The key is the app, the instance, and whether the metrics are transient.
        let mut by_source = BTreeMap::<(Name, Name, bool), BTreeMap<&Name, ListedMetric>>::new();
        for listed in self.metrics.values().filter(|listed| table.is_raw() || !listed.is_transient()) {
            let metric = &listed.metric;
            // An AMS that serves one cluster drops the instance from the cluster's rows, so both forms are asked for.
            let without_instance = is_cluster.then(Name::default);
            for instance in [metric.instance.clone()].into_iter().chain(without_instance) {
                let source = (metric.app.clone(), instance.clone(), listed.is_transient());
                let variant = ListedMetric { metric: Metric { instance, ..metric.clone() }, ..listed.clone() };
                by_source.entry(source).or_default().entry(&metric.name).or_insert(variant);
            }
        }
        let mut groups = Vec::new();
        for ((app, ..), metrics) in by_source {
            let hosts = if is_cluster { Vec::new() } else { self.hosts_of(&app) };
            // A pattern may match any number of other metrics, so each gets a query of its own.
            let (by_name, by_pattern): (Vec<_>, Vec<_>) =
                metrics.into_values().partition(|listed| listed.pattern().is_none());
            let chunks = by_name.chunks(MAX_GROUP_LEN).chain(by_pattern.chunks(1));
            groups.extend(chunks.map(|metrics| MetricGroup { metrics: metrics.to_vec(), hosts: hosts.clone() }));
        }
        groups.retain(|group| is_cluster || !group.hosts.is_empty());
        groups
    }

    /// Returns the key under which howdah stores the cluster series of a metric that AMS derives.
    ///
    /// AMS derives `live_hosts` for each app, and serves the metrics of `HOST` under some other apps too. The key is a
    /// metric, and the app whose hosts the series covers, which is empty for all hosts.
    pub fn derived_from(&self, metric: &Metric) -> Option<(Metric, Name)> {
        if *metric.name == *LIVE_HOSTS {
            return Some((Metric::presence(&metric.app, &metric.instance), Name::default()));
        }
        let is_derived = *metric.app != *HOST_APP && self.has_host_metric(&metric.name);
        is_derived.then(|| (Metric { app: HOST_APP.into(), ..metric.clone() }, metric.app.clone()))
    }

    /// Whether the app `HOST` has a metric of this name, with any instance.
    fn has_host_metric(&self, name: &Name) -> bool {
        let next = self.metrics.range(Metric::new(HOST_APP, name)..).next();
        next.is_some_and(|(metric, _)| *metric.app == *HOST_APP && metric.name == *name)
    }

    /// Returns the hosts that have run `app`, or all hosts if none is known to have.
    fn hosts_of(&self, app: &str) -> Vec<Name> {
        let has_app = |apps: &Vec<Name>| apps.iter().any(|known| known.eq_ignore_ascii_case(app));
        let is_known = self.apps_by_host.values().any(has_app);
        let hosts = self.apps_by_host.iter().filter(|(host, apps)| !host.is_empty() && (!is_known || has_app(apps)));
        hosts.map(|(host, _)| host.clone()).collect()
    }
}

impl MetricGroup {
    pub fn is_transient(&self) -> bool {
        self.metrics.iter().any(ListedMetric::is_transient)
    }
}

impl ListedMetric {
    /// AMS keeps only raw points of a transient metric, in a table of their own.
    fn is_transient(&self) -> bool {
        self.details.treatment == Treatment::Transient
    }

    /// Returns a pattern to ask for instead of the name, if AMS would read the name as a list, a function or a pattern.
    ///
    /// AMS also matches a pattern as a regular expression, so only letters, digits and dots are left in it.
    pub fn pattern(&self) -> Option<String> {
        let name = &self.metric.name;
        let is_ambiguous = name.contains([',', '%']) || name.contains("._");
        let wildcard = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '%' };
        is_ambiguous.then(|| name.chars().map(wildcard).collect())
    }

    #[cfg(test)]
    pub fn example(app: &str, name: &str) -> Self {
        Self { metric: Metric::new(app, name), details: Details::default(), start_ms: 0 }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn inventory() -> Inventory {
        let metrics = json!({
            "HOST": [{"metricname": "cpu", "uuid": "1"}, {"metricname": "a,b._c", "uuid": "2"}, {"metricname": ""}],
            "datanode": [{"metricname": "heap", "instanceId": "one", "uuid": "3"}],
            "nimbus": [{"metricname": "topology.x"}],
        });
        let hosts = json!({"h1": ["HOST", "DataNode"], "h2": ["HOST"], "": ["HOST"]});
        Inventory::new(from_value(metrics).unwrap(), from_value(hosts).unwrap())
    }

    fn groups(table: AmsTable) -> Vec<String> {
        let describe = |group: &MetricGroup| {
            let Metric { app, name, instance } = &group.metrics[0].metric;
            format!("{app}/{name}/{instance}@{}", group.hosts.join(","))
        };
        inventory().groups(table).iter().map(describe).collect()
    }

    #[test]
    fn raw_points_are_asked_of_the_hosts_that_ran_the_app_or_else_of_all() {
        let expected = ["HOST/cpu/@h1,h2", "HOST/a,b._c/@h1,h2", "datanode/heap/one@h1", "nimbus/topology.x/@h1,h2"];
        assert_eq!(groups(AmsTable::RAW), expected);
    }

    #[test]
    fn the_cluster_has_no_transient_metrics_and_is_asked_with_and_without_the_instance() {
        let expected = ["HOST/cpu/@", "HOST/a,b._c/@", "datanode/heap/@", "datanode/heap/one@"];
        assert_eq!(groups(AmsTable::CLUSTER_MINUTES), expected);
    }

    #[test]
    fn only_a_name_that_ams_would_misread_becomes_a_pattern() {
        let pattern = |name| ListedMetric::example("app", name).pattern();
        assert_eq!(pattern("jvm.heap_used(x)"), None);
        assert_eq!(pattern("queue=a,b._c(d)").as_deref(), Some("queue%a%b.%c%d%"));
    }

    #[test]
    fn derived_metrics_are_traced_to_their_source() {
        let source = |app, name| inventory().derived_from(&Metric::new(app, name));
        assert_eq!(source("datanode", "cpu"), Some((Metric::new("HOST", "cpu"), "datanode".into())));
        assert!(source("datanode", LIVE_HOSTS).is_some_and(|(metric, _)| metric.is_presence()));
        assert_eq!(source("datanode", "heap"), None);
        assert_eq!(source("HOST", "cpu"), None);
    }
}
