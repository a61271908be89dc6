//! The names that an AMS knows, in groups that one request can ask for.

use std::collections::BTreeMap;

use ams::LIVE_HOSTS;
use serde::Deserialize;
use series::{Details, HOST_APP, Metric, Name, Treatment};

use crate::Precision;

/// Keeps a request line short.
const MAX_GROUP_LEN: usize = 10;

/// As `/metrics/metadata` has it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    metricname: Name,
    instance_id: Option<Name>,
    uuid: Option<String>,
    #[serde(rename = "type")]
    kind: Option<Name>,
    units: Option<Name>,
    series_start_time: Option<i64>,
    supports_aggregation: Option<bool>,
}

#[derive(Clone)]
pub(crate) struct Listed {
    pub metric: Metric,
    pub details: Details,
    pub start_ms: i64,
}

pub(crate) struct Inventory {
    metrics: BTreeMap<Metric, Listed>,
    apps_by_host: BTreeMap<Name, Vec<Name>>,
}

/// Metrics of one app, instance and table, and the hosts that have run the app.
pub(crate) struct Group {
    pub metrics: Vec<Listed>,
    /// Empty for the cluster.
    pub hosts: Vec<Name>,
}

impl Inventory {
    /// A metric that AMS filters is among them, since it may have rows from before.
    pub fn new(by_app: BTreeMap<Name, Vec<Entry>>, apps_by_host: BTreeMap<Name, Vec<Name>>) -> Self {
        let has_ids = by_app.values().flatten().any(|entry| entry.uuid.is_some());
        let mut metrics = BTreeMap::new();
        for (app, entries) in by_app {
            for Entry { metricname, instance_id, uuid, kind, units, series_start_time, supports_aggregation } in entries
            {
                let metric = Metric { app: app.clone(), name: metricname, instance: instance_id.unwrap_or_default() };
                let treatment = if has_ids && uuid.is_none() { Treatment::Transient } else { Treatment::Plain };
                let details =
                    Details { kind, units, skips_aggregation: supports_aggregation == Some(false), treatment };
                metrics.insert(
                    metric.clone(),
                    Listed { metric, details, start_ms: series_start_time.unwrap_or(i64::MAX) },
                );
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

    pub fn groups(&self, precision: Precision) -> Vec<Group> {
        let is_cluster = precision.level.is_cluster;
        let mut by_owner = BTreeMap::<(Name, Name, bool), BTreeMap<&Name, Listed>>::new();
        for listed @ Listed { metric, details, .. } in self.metrics.values() {
            if details.treatment == Treatment::Transient && !precision.is_raw() {
                continue;
            }
            // With one cluster, AMS drops the instance from a cluster's rows.
            for instance in [metric.instance.clone()].into_iter().chain(is_cluster.then(Name::default)) {
                let twin = Listed { metric: Metric { instance: instance.clone(), ..metric.clone() }, ..listed.clone() };
                let owner = (metric.app.clone(), instance, details.treatment == Treatment::Transient);
                by_owner.entry(owner).or_default().entry(&metric.name).or_insert(twin);
            }
        }
        let mut groups = Vec::new();
        for ((app, ..), metrics) in by_owner {
            let hosts = if is_cluster { Vec::new() } else { self.hosts_of(&app) };
            let (plain, odd): (Vec<_>, Vec<_>) = metrics.into_values().partition(|listed| listed.pattern().is_none());
            let lists = plain.chunks(MAX_GROUP_LEN).chain(odd.chunks(1));
            groups.extend(lists.map(|metrics| Group { metrics: metrics.to_vec(), hosts: hosts.clone() }));
        }
        groups.retain(|group| is_cluster || !group.hosts.is_empty());
        groups
    }

    /// The cluster series that stands for a metric which AMS has made up: a metric, and whose hosts count.
    pub fn origin(&self, metric: &Metric) -> Option<(Metric, Name)> {
        let of_hosts = Metric { app: HOST_APP.into(), ..metric.clone() };
        let is_of_hosts = || {
            self.metrics
                .range(Metric::new(HOST_APP, &metric.name)..)
                .next()
                .is_some_and(|(known, _)| (&known.app, &known.name) == (&of_hosts.app, &metric.name))
        };
        if *metric.name == *LIVE_HOSTS {
            return Some((Metric::presence(&metric.app, &metric.instance), Name::default()));
        }
        (of_hosts != *metric && is_of_hosts()).then(|| (of_hosts.clone(), metric.app.clone()))
    }

    /// All hosts, for an app that none is known to have run.
    fn hosts_of(&self, app: &str) -> Vec<Name> {
        let runs = |apps: &Vec<Name>| apps.iter().any(|known| known.eq_ignore_ascii_case(app));
        let is_known = self.apps_by_host.values().any(runs);
        let hosts = self.apps_by_host.iter().filter(|(host, apps)| !host.is_empty() && (!is_known || runs(apps)));
        hosts.map(|(host, _)| host.clone()).collect()
    }
}

impl Group {
    pub fn is_transient(&self) -> bool {
        self.metrics.iter().any(|listed| listed.details.treatment == Treatment::Transient)
    }
}

impl Listed {
    /// For a name that AMS would read as a list, a function or a pattern. AMS also matches a pattern
    /// as a regular expression, so only letters, digits and dots are left in it.
    pub fn pattern(&self) -> Option<String> {
        let name = &self.metric.name;
        let is_odd = name.contains([',', '%']) || name.contains("._");
        is_odd.then(|| name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '.' { c } else { '%' }).collect())
    }
}
