//! The use of CPU, memory, disk and network by the hosts of an application, or by a whole cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use history::{HostMatch, HostSeries, match_host};
use series::{HOST_APP, Name, Point, Scope, Series, Statistic, Step};

use super::cluster::ClusterMetrics;
use super::node_exporter::Exporters;
use super::plot::{Line, Plot, Plots, Unit};
use super::resolution::MaxPoints;
use crate::error::Error;

/// The estimates by which the resolution is chosen: how many series are read for a cluster, and for each host.
const SERIES_PER_CLUSTER: usize = 8;
const SERIES_PER_HOST: usize = 12;
const MAX_LISTED_HOSTS: usize = 5;

/// A resource whose use is computed from two host metrics.
struct Resource {
    title: &'static str,
    unit: Unit,
    metrics: [&'static str; 2],
    combine: fn(f64, f64) -> f64,
    /// Whether its use is highest when the first metric is lowest, whatever the second does.
    peaks_at_minimum: bool,
}

const RESOURCES: [Resource; 4] = [
    Resource {
        title: "CPU",
        unit: Unit::Percent,
        metrics: ["cpu_idle", "cpu_idle"],
        combine: |idle, _| (100.0 - idle).max(0.0),
        peaks_at_minimum: true,
    },
    Resource {
        title: "Memory",
        unit: Unit::Percent,
        metrics: ["mem_free", "mem_total"],
        combine: used_memory_percent,
        peaks_at_minimum: true,
    },
    Resource {
        title: "Disk",
        unit: Unit::BytesPerSecond,
        metrics: ["read_bps", "write_bps"],
        combine: |read, written| read + written,
        peaks_at_minimum: false,
    },
    Resource {
        title: "Network",
        unit: Unit::BytesPerSecond,
        metrics: ["bytes_in", "bytes_out"],
        combine: |received, sent| received + sent,
        peaks_at_minimum: false,
    },
];

/// The host metrics of some hosts during one period.
pub struct HostLoad {
    /// The points of each host, under the name that the application's log uses.
    pub hosts: Vec<HostSeries>,
    /// For each name in the log that could be matched, the name under which that host's agent reports.
    pub recorded_names: BTreeMap<String, Name>,
    /// Sentences about the hosts that are left out.
    pub notes: Vec<String>,
    /// Where the points are means, this has the lowest value of some metrics, by the host's name in the log and the metric.
    minima: BTreeMap<(String, Name), f64>,
    time_ms: Range<i64>,
    step: Step,
    why_empty: String,
}

/// The outcome of matching the host names in a log with those that agents have reported.
#[derive(Default)]
struct MatchedHosts<'a> {
    /// Each machine once, under its first name in the log, with every name that it has reported under.
    machines: BTreeMap<&'a str, Vec<Name>>,
    recorded_names: BTreeMap<String, Name>,
    notes: Vec<String>,
}

impl ClusterMetrics {
    /// Reads the mean load of the whole cluster.
    pub async fn load(&self, time_ms: &Range<i64>) -> Result<HostLoad, Error> {
        self.load_of(&BTreeSet::new(), false, time_ms, &[]).await
    }

    /// Reads the load of some hosts that a log names, and `more_metrics`. `are_all` says that the log names no others.
    /// Without any host, this reads the mean of the whole cluster.
    pub(crate) async fn load_of(
        &self,
        logged_hosts: &BTreeSet<&str>,
        are_all: bool,
        time_ms: &Range<i64>,
        more_metrics: &[&str],
    ) -> Result<HostLoad, Error> {
        let mut metrics: BTreeSet<&str> = RESOURCES.iter().flat_map(|resource| resource.metrics).collect();
        metrics.extend(more_metrics);
        if logged_hosts.is_empty() {
            let step = self.choose_step(time_ms, SERIES_PER_CLUSTER, Step::Slice, HOST_APP);
            let mut found = self.select_host_metrics(&metrics, Scope::Cluster(Name::default()), time_ms, step).await?;
            if found.is_empty() && !self.exporters(time_ms).await?.is_empty() {
                found = self.exporter_series(None, &metrics, time_ms).await?;
            }
            let hosts = vec![host_series("mean of all hosts", found.iter())];
            return Ok(HostLoad { hosts, step, time_ms: time_ms.clone(), ..HostLoad::empty(self.why_empty(time_ms)) });
        }

        let mut recorded_hosts = self.hosts();
        let is_alone = are_all && logged_hosts.len() == 1;
        let lacks_agent = |host: &&str| matches!(match_host(host, is_alone, &recorded_hosts), HostMatch::Unknown);
        let mut exporters = Exporters::new();
        if logged_hosts.iter().any(lacks_agent) {
            exporters = self.exporters(time_ms).await?;
            exporters.retain(|host, _| matches!(match_host(host, false, &recorded_hosts), HostMatch::Unknown));
            recorded_hosts.extend(exporters.keys().cloned());
        }
        let MatchedHosts { machines, recorded_names, notes } = match_hosts(logged_hosts, are_all, &recorded_hosts);
        let all_names: BTreeSet<Name> = machines.values().flatten().cloned().collect();
        exporters.retain(|host, _| all_names.contains(host));
        if all_names.is_empty() {
            return Ok(HostLoad { notes, ..HostLoad::empty("None of these hosts has recorded metrics.".into()) });
        }
        // A chart asks for no further metrics.
        let is_for_chart = more_metrics.is_empty();
        let max_points = if is_for_chart { MaxPoints::OF_CHART } else { MaxPoints::OF_FINDINGS };
        let series_count = SERIES_PER_HOST.max(metrics.len()) * all_names.len();
        let step = self.choose_step_within(max_points, time_ms, series_count, Step::Raw, HOST_APP);
        let scope = Scope::Hosts(all_names);
        let mut minima = BTreeMap::new();
        if step != Step::Raw && is_for_chart {
            let names =
                RESOURCES.iter().filter(|resource| resource.peaks_at_minimum).map(|resource| resource.metrics[0]);
            for ((metric, host), value) in
                self.extremes(&self.selection(HOST_APP, names, scope.clone(), step), Statistic::Min, time_ms).await?
            {
                let logged_name =
                    machines.iter().find(|(_, names)| names.contains(&host)).map(|(name, _)| (*name).to_owned());
                minima.extend(logged_name.map(|name| ((name, metric.name), value)));
            }
        }
        let mut found = self.select_host_metrics(&metrics, scope, time_ms, step).await?;
        if !exporters.is_empty() {
            found.extend(self.exporter_series(Some(&exporters), &metrics, time_ms).await?);
        }
        let hosts = machines.iter().map(|(logged_name, names)| {
            host_series(logged_name, names.iter().flat_map(|name| found.iter().filter(|series| series.host == *name)))
        });
        Ok(HostLoad {
            hosts: hosts.collect(),
            recorded_names,
            notes,
            minima,
            time_ms: time_ms.clone(),
            step,
            why_empty: self.why_empty(time_ms),
        })
    }
}

impl HostLoad {
    /// One plot for each resource. Each has a line for each host, labelled with the host's name in the log.
    pub fn plots(&self) -> Plots {
        let plot = |resource: &Resource| Plot {
            title: resource.title.to_owned(),
            unit: resource.unit,
            lines: self.hosts.iter().map(|host| resource.line(host, self)).collect(),
        };
        Plots { plots: RESOURCES.iter().map(plot).collect(), step: self.step, why_empty: self.why_empty.clone() }
    }

    pub(super) fn empty(why_empty: String) -> Self {
        Self {
            hosts: Vec::new(),
            recorded_names: BTreeMap::new(),
            notes: Vec::new(),
            minima: BTreeMap::new(),
            time_ms: 0..0,
            step: Step::Raw,
            why_empty,
        }
    }
}

impl Resource {
    /// Combines the two metrics at each time at which the host has both.
    fn line(&self, host: &HostSeries, load: &HostLoad) -> Line {
        let [first, second] = self.metrics.map(|name| host.points.get(name).map_or(&[][..], Vec::as_slice));
        let combined = first.iter().filter_map(|point| {
            let index = second.binary_search_by_key(&point.time_ms, |other| other.time_ms).ok()?;
            Some(Point { value: (self.combine)(point.value, second[index].value), ..*point })
        });
        let line = Line::exact(host.host.clone(), combined.collect(), &load.time_ms);
        if matches!(load.step, Step::Raw | Step::Slice) {
            return line;
        }
        let minimum = load.minima.get(&(host.host.clone(), self.metrics[0].into()));
        Line {
            peak: minimum.zip(second.last()).map(|(minimum, second)| (self.combine)(*minimum, second.value)),
            ..line
        }
    }
}

pub(super) fn used_memory_percent(free: f64, total: f64) -> f64 {
    100.0 - free / total.max(1.0) * 100.0
}

fn match_hosts<'a>(logged_hosts: &BTreeSet<&'a str>, are_all: bool, recorded_hosts: &[Name]) -> MatchedHosts<'a> {
    let mut matched = MatchedHosts::default();
    let mut unknown = Vec::new();
    for &host in logged_hosts {
        match match_host(host, are_all && logged_hosts.len() == 1, recorded_hosts) {
            HostMatch::One(names) => {
                let is_new_machine = !matched.recorded_names.values().any(|name| names.contains(name));
                matched.recorded_names.insert(host.to_owned(), names[0].clone());
                if is_new_machine {
                    matched.machines.insert(host, names);
                }
            }
            HostMatch::Ambiguous(names) => {
                matched.notes.push(format!("{host} is not drawn, since it may be any of {}.", names.join(", ")));
            }
            HostMatch::Unknown => unknown.push(host),
        }
    }
    if !unknown.is_empty() {
        let (listed, others) = unknown.split_at(unknown.len().min(MAX_LISTED_HOSTS));
        let names = listed.join(", ");
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        matched.notes.push(format!("No agent has reported as {names}{more}. An agent's --hostname sets its name."));
    }
    matched
}

/// If a machine has reported one metric under two names, the first series that has points is used.
fn host_series<'a>(host: &str, found: impl Iterator<Item = &'a Series>) -> HostSeries {
    let mut points = BTreeMap::new();
    for series in found.filter(|series| !series.points.is_empty()) {
        points.entry(series.metric.name.to_string()).or_insert_with(|| series.points.clone());
    }
    HostSeries { host: host.to_owned(), points }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_with_two_names_is_read_once_and_the_unmatched_are_explained() {
        let recorded = ["n1.example.com", "n2.a.example", "n2.b.example"].map(Name::from);
        let matched = match_hosts(&["n1", "n1.example.com", "n2", "n3"].into(), true, &recorded);
        assert_eq!(matched.machines.into_keys().collect::<Vec<_>>(), ["n1"]);
        assert_eq!(matched.recorded_names.into_keys().collect::<Vec<_>>(), ["n1", "n1.example.com"]);
        assert!(matched.notes[0].starts_with("n2 is not drawn"), "{:?}", matched.notes);
        assert!(matched.notes[1].starts_with("No agent has reported as n3."), "{:?}", matched.notes);
    }

    #[test]
    fn a_resource_has_a_point_only_where_both_of_its_metrics_have_one() {
        let point = |time_ms, value| Point { time_ms, value };
        let points = [
            ("mem_free".to_owned(), vec![point(1, 25.0), point(2, 50.0)]),
            ("mem_total".to_owned(), vec![point(1, 100.0), point(3, 100.0)]),
        ];
        let line = RESOURCES[1]
            .line(&HostSeries { host: "n1".into(), points: points.into() }, &HostLoad::empty(String::new()));
        assert_eq!(line.points, [point(1, 75.0)]);
    }
}
