//! What is in the WAL and in no Parquet file yet.

use std::collections::{BTreeMap, HashMap, HashSet};

use series::{Container, Metric, Name, Point, Series, Step, merge_repeats};

use crate::files::{Filter, Presence, Row, Weight};

/// What a series costs in memory beside its points, roughly.
const SERIES_OVERHEAD: usize = 100;
const CONTAINER_SIZE: usize = 450;

#[derive(Default)]
pub(crate) struct Head {
    by_metric: BTreeMap<Metric, HashMap<Name, Vec<Point>>>,
    /// So that a host's thousand series share one name.
    hosts: HashSet<Name>,
    hours: BTreeMap<i64, (Weight, Presence)>,
    pub containers: Vec<Container>,
    size: usize,
    last_ms: Option<i64>,
}

impl Head {
    pub fn insert(&mut self, Series { metric, host, points }: Series) {
        let Some(last_ms) = points.iter().map(|point| point.time_ms).max() else { return };
        self.last_ms = self.last_ms.max(Some(last_ms));
        let host = self.hosts.get(&host).cloned().unwrap_or_else(|| {
            self.hosts.insert(host.clone());
            host
        });
        for run in by_hour(&points) {
            let (weight, presence) = self.hours.entry(Step::Hour.floor(run[0].time_ms)).or_default();
            *weight = *weight + Weight::of(run.iter().map(Row::time_ms));
            presence.note(&metric, &host, run.iter().map(Row::time_ms));
        }
        let kept = self.by_metric.entry(metric).or_default().entry(host).or_default();
        let capacity = kept.capacity();
        kept.extend_from_slice(&points);
        self.size +=
            (kept.capacity() - capacity) * size_of::<Point>() + if capacity == 0 { SERIES_OVERHEAD } else { 0 };
    }

    /// An estimate in bytes.
    pub fn size(&self) -> usize {
        self.size + self.containers.len() * CONTAINER_SIZE
    }

    pub fn last_ms(&self) -> Option<i64> {
        self.last_ms
    }

    pub fn weights(&self) -> impl Iterator<Item = (i64, Weight)> {
        self.hours.iter().map(|(hour_ms, (weight, _))| (*hour_ms, *weight))
    }

    /// Copies of the wanted series, in lists that are each in order.
    pub fn select(&self, filter: &Filter) -> Vec<Vec<Series>> {
        let named = filter.names().flat_map(|(app, name)| {
            let instances = self.by_metric.range(Metric::new(app, name)..);
            instances.take_while(move |(metric, _)| metric.app == *app && metric.name == *name)
        });
        let (all, mut found) = (filter.wants_all_metrics().then_some(&self.by_metric), Vec::new());
        for (metric, hosts) in named.chain(all.into_iter().flatten()) {
            found.extend(sorted(hosts).filter(|(host, _)| filter.wants_host(host)).map(|(host, points)| {
                let wanted = points.iter().filter(|point| filter.time_ms.contains(&point.time_ms));
                Series { metric: metric.clone(), host: host.clone(), points: wanted.copied().collect() }
            }));
        }
        found.retain(|series| !series.points.is_empty());
        let hours = self.hours.iter().filter(|(hour_ms, _)| **hour_ms >= Step::Hour.floor(filter.time_ms.start));
        let presence = hours.zip(Point::PRESENT_AT.into_iter().cycle());
        presence.map(|((hour_ms, (_, presence)), row)| presence.series(*hour_ms, filter, row)).chain([found]).collect()
    }

    /// Every series in the order of its names, with its points in time order and each time once.
    pub fn sorted(&self) -> impl Iterator<Item = Series> {
        self.by_metric.iter().flat_map(|(metric, hosts)| {
            sorted(hosts).map(|(host, points)| {
                let mut points = points.clone();
                merge_repeats(&mut points);
                Series { metric: metric.clone(), host: host.clone(), points }
            })
        })
    }
}

/// Runs of points that share their hour.
pub(crate) fn by_hour(points: &[Point]) -> impl Iterator<Item = &[Point]> {
    points.chunk_by(|a, b| Step::Hour.floor(a.time_ms) == Step::Hour.floor(b.time_ms))
}

fn sorted(hosts: &HashMap<Name, Vec<Point>>) -> impl Iterator<Item = (&Name, &Vec<Point>)> {
    let mut all: Vec<_> = hosts.iter().collect();
    all.sort_unstable_by_key(|(host, _)| *host);
    all.into_iter()
}
