//! The CPU, memory, disk and network of hosts, for a stretch of time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use history::findings::{self, HostSeries};
use history::{Error, HostMatch, match_host, units};
use series::{HOST_APP, Metric, Name, Point, Scope, Selection, Series, Statistic, Step};
use store::Store;

use super::chart::{Chart, Line, Unit};
use super::{Address, now_ms, window};
use crate::clusters::unreadable;

pub(super) const NO_METRICS: &str =
    "This cluster has recorded no metrics. Run howdah serve, and howdah agent on each node.";

/// A title, a unit, two metrics, and the value that they make.
type Recipe = (&'static str, Unit, [&'static str; 2], fn(f64, f64) -> f64);

const RECIPES: [Recipe; 4] = [
    ("CPU", Unit::Percent, ["cpu_idle", "cpu_idle"], |idle, _| (100.0 - idle).max(0.0)),
    ("Memory", Unit::Percent, ["mem_free", "mem_total"], |free, total| 100.0 - free / total.max(1.0) * 100.0),
    ("Disk", Unit::Bytes("/s"), ["read_bps", "write_bps"], |read, written| read + written),
    ("Network", Unit::Bytes("/s"), ["bytes_in", "bytes_out"], |received, sent| received + sent),
];

#[derive(Default)]
pub(super) struct Load {
    pub hosts: Vec<HostSeries>,
    /// The recorded name of each that has one.
    pub names: BTreeMap<String, Name>,
    /// About hosts that are not drawn, and about the step.
    pub notes: Vec<String>,
    /// Why a chart would be empty.
    if_empty: String,
}

impl Load {
    /// Of the hosts with these names in a log. With none, the mean of the cluster.
    pub async fn read(store: Option<&Store>, logged: &BTreeSet<&str>, time_ms: &Range<i64>) -> Result<Self, Error> {
        let mut load = Self { if_empty: NO_METRICS.into(), ..Self::default() };
        let Some(store) = store else { return Ok(load) };
        let spellings = load.match_hosts(logged, &hosts_of(store));
        let (wanted, hosts) = (
            RECIPES.iter().flat_map(|recipe| recipe.2),
            spellings.values().flatten().cloned().collect::<BTreeSet<_>>(),
        );
        if logged.is_empty() {
            let step = window::step(store, time_ms, 8, Step::Slice, false);
            load.hosts.push(gather(
                "mean of all hosts",
                select(store, wanted, Scope::Cluster(Name::default()), time_ms, step).await?.iter(),
            ));
            load.notes.extend(window::describe(step).map(str::to_owned));
        } else if hosts.is_empty() {
            load.if_empty = "None of these hosts has recorded metrics.".into();
            return Ok(load);
        } else {
            let step = window::step(store, time_ms, 12 * hosts.len(), Step::Raw, true);
            let found = select(store, wanted.chain(findings::METRICS), Scope::Hosts(hosts), time_ms, step).await?;
            let of_host = |(host, names): (&&str, &Vec<Name>)| {
                gather(host, names.iter().flat_map(|name| found.iter().filter(|series| series.host == *name)))
            };
            load.hosts = spellings.iter().map(of_host).collect();
            load.notes.extend(window::describe(step).map(str::to_owned));
        }
        load.if_empty = why_empty(store, time_ms);
        Ok(load)
    }

    pub fn failed(error: &Error) -> Self {
        Self { if_empty: format!("The metrics cannot be read: {error}"), ..Self::default() }
    }

    pub fn charts(&self, cluster: &str, time_ms: &Range<i64>) -> Vec<Chart> {
        let chart = |(title, unit, metrics, combine): &Recipe| {
            let line = |host: &HostSeries| {
                let [first, second] = metrics.map(|name| host.points.get(name).map_or(&[][..], Vec::as_slice));
                let paired = first.iter().filter_map(|point| {
                    let other = second[second.binary_search_by_key(&point.time_ms, |other| other.time_ms).ok()?];
                    Some(Point { value: combine(point.value, other.value), ..*point })
                });
                let href = self.address(cluster, &host.host, time_ms).map(|address| address.to_string());
                Line { label: host.host.clone(), href, points: paired.collect() }
            };
            Chart::new(title, *unit, self.hosts.iter().map(line).collect(), time_ms, &self.if_empty)
        };
        RECIPES.iter().map(chart).collect()
    }

    /// Of a host's own page.
    pub fn address(&self, cluster: &str, logged: &str, time_ms: &Range<i64>) -> Option<Address> {
        Some(
            Address::new(["clusters", cluster, "hosts", self.names.get(logged)?])
                .with("from", time_ms.start)
                .with("to", time_ms.end),
        )
    }

    /// Each machine once, with all its spellings.
    fn match_hosts<'a>(&mut self, logged: &BTreeSet<&'a str>, known: &[Name]) -> BTreeMap<&'a str, Vec<Name>> {
        let (mut spellings, mut unknown) = (BTreeMap::new(), Vec::new());
        for host in logged {
            match match_host(host, known) {
                HostMatch::One(names) => {
                    let is_new = !self.names.values().any(|name| names.contains(name));
                    self.names.insert((*host).to_owned(), names[0].clone());
                    spellings.extend(is_new.then_some((*host, names)));
                }
                HostMatch::Ambiguous(names) => {
                    self.notes.push(format!("{host} is not drawn, since it may be any of {}.", names.join(", ")));
                }
                HostMatch::Unknown => unknown.push(*host),
            }
        }
        if !unknown.is_empty() {
            let more = unknown.get(5..).filter(|more| !more.is_empty()).map(|more| format!(" and {} more", more.len()));
            let names = unknown[..unknown.len().min(5)].join(", ");
            self.notes.push(format!(
                "No agent has reported as {names}{}. An agent's --hostname sets its name.",
                more.unwrap_or_default()
            ));
        }
        spellings
    }
}

/// Those with host metrics.
pub(super) fn hosts_of(store: &Store) -> Vec<Name> {
    store.directory(|names| {
        names.hosts.iter().filter(|(_, host)| host.has_run(HOST_APP)).map(|(name, _)| name.clone()).collect()
    })
}

/// Host metrics by name. A collector for several clusters gives every metric an instance, so any counts.
pub(super) async fn select<'a>(
    store: &Store,
    names: impl IntoIterator<Item = &'a str>,
    scope: Scope,
    time_ms: &Range<i64>,
    step: Step,
) -> Result<Vec<Series>, Error> {
    let names: BTreeSet<&str> = names.into_iter().collect();
    let metrics: BTreeSet<Metric> = store.directory(|known| {
        let named = |name: &&str| {
            known
                .metrics_from(HOST_APP, name)
                .map(|(metric, _)| metric.clone())
                .take_while(|metric| *metric.name == **name)
                .collect::<Vec<_>>()
        };
        names.iter().flat_map(named).collect()
    });
    let selection = Selection {
        scope,
        step,
        statistic: Statistic::Mean,
        ..Selection::raw(metrics, BTreeSet::new(), window::widened(time_ms, step))
    };
    store.select(selection, now_ms()).await.map_err(unreadable)
}

/// Where two spellings have one metric, the first one with points holds.
fn gather<'a>(host: &str, found: impl Iterator<Item = &'a Series>) -> HostSeries {
    let mut points = BTreeMap::new();
    for series in found.filter(|series| !series.points.is_empty()) {
        points.entry(series.metric.name.to_string()).or_insert_with(|| series.points.clone());
    }
    HostSeries { host: host.to_owned(), points }
}

pub(super) fn why_empty(store: &Store, time_ms: &Range<i64>) -> String {
    let first_ms = store.directory(|names| names.metrics.values().map(|metadata| metadata.start_ms).min());
    match (first_ms, store.last_ms()) {
        (None, _) => "No metric has been reported yet.".into(),
        (Some(first_ms), _) if first_ms > time_ms.end => format!("The cluster's metrics begin later, at {} UTC.", units::time(first_ms)),
        (_, Some(last_ms)) if last_ms < time_ms.start => format!("The cluster's metrics end earlier, at {} UTC.", units::time(last_ms)),
        _ => "No point was recorded in this period. The agent may have been down, or the period is shorter than its interval.".into(),
    }
}
