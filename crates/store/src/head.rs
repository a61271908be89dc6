//! What is in the WAL and in no Parquet file yet.
//!
//! Points stay in the block that their request brought. A metric only notes where its pieces lie, so
//! taking a series in looks nothing up that grows with the number of series.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexMap, IndexSet};
use series::{Container, Details, Metric, Name, Point, Report, Series, SeriesHeader, Step, WriteBatch, merge_repeats};

use crate::catalog::HostApp;
use crate::files::{Filter, Presence, Row, Weight};
use crate::wal::Record;

/// What a metric costs in memory beside its pieces, roughly.
const METRIC_SIZE: usize = 400;
const CONTAINER_SIZE: usize = 450;

#[derive(Default)]
pub(crate) struct Head {
    metrics: IndexMap<Metric, Kept, RandomState>,
    /// The places in `metrics`, in the order of names.
    order: BTreeMap<Metric, usize>,
    hosts: IndexSet<Name, RandomState>,
    /// Each app and instance.
    sources: IndexSet<(Name, Name), RandomState>,
    blocks: Vec<Box<[Point]>>,
    hours: BTreeMap<i64, Hour>,
    pub containers: Vec<Container>,
    size: usize,
    last_ms: Option<i64>,
}

struct Kept {
    source: usize,
    /// As the catalog was last told.
    details: Details,
    start_ms: i64,
    pieces: Vec<Piece>,
}

/// The points of one report.
struct Piece {
    host: u32,
    block: u32,
    points: Range<u32>,
}

#[derive(Default)]
struct Hour {
    weight: Weight,
    /// By source and host, as in [`Presence`].
    slices: HashMap<(usize, u32), u128>,
}

/// Hashes as a [`Metric`] does.
#[derive(Hash)]
struct MetricKey<'a>(&'a str, &'a str, &'a str);

impl Head {
    /// Returns the reports that may tell the catalog something new, each cut to its first point.
    pub fn take_in(&mut self, record: Record) -> Vec<Report> {
        match record {
            Record::Points(reports) => return self.insert(reports),
            Record::Containers(reports) => self.containers.extend(reports),
        }
        Vec::new()
    }

    fn insert(&mut self, reports: WriteBatch) -> Vec<Report> {
        let (block, mut news) = (self.blocks.len() as u32, Vec::new());
        let (mut host_name, mut host) = (None, 0);
        for (heading, span) in reports.iter() {
            let points = &reports.points()[span.clone()];
            let Some(start_ms) = points.iter().map(Row::time_ms).min() else { continue };
            if !host_name.is_some_and(|name: &str| std::ptr::eq(heading.host, name)) {
                (host_name, host) = (Some(heading.host), self.host(heading.host));
            }
            let place = self.metric(&heading);
            let kept = &mut self.metrics[place];
            let mut is_news = start_ms < kept.start_ms || !heading.has(&kept.details);
            if is_news {
                (kept.details, kept.start_ms) = (heading.details(), start_ms.min(kept.start_ms));
            }
            kept.pieces.push(Piece { host, block, points: span.start as u32..span.end as u32 });
            for run in by_hour(points) {
                let (hour, times_ms) =
                    (self.hours.entry(Step::Hour.floor(run[0].time_ms)).or_default(), run.iter().map(Row::time_ms));
                hour.weight = hour.weight + Weight::of(times_ms.clone());
                let slices = hour.slices.entry((kept.source, host)).or_default();
                is_news |= *slices == 0;
                *slices |= Presence::slices(times_ms);
            }
            news.extend(is_news.then(|| heading.with(vec![Point { time_ms: start_ms, value: 0.0 }])));
            self.size += 2 * size_of::<Piece>() + size_of_val(points);
        }
        self.last_ms = self.last_ms.max(reports.points().iter().map(Row::time_ms).max());
        self.blocks.push(reports.into_points().into());
        news
    }

    /// An estimate in bytes.
    pub fn size(&self) -> usize {
        self.size + self.metrics.len() * METRIC_SIZE + self.containers.len() * CONTAINER_SIZE
    }

    pub fn last_ms(&self) -> Option<i64> {
        self.last_ms
    }

    pub fn has_metric(&self, metric: &Metric) -> bool {
        self.metrics.contains_key(metric)
    }

    /// Each host with an app and instance that it has points of, once for each hour.
    pub fn host_apps(&self) -> impl Iterator<Item = HostApp> {
        self.hours.values().flat_map(|hour| hour.slices.keys()).map(|(source, host)| {
            let (app, instance) = self.sources[*source].clone();
            (self.hosts[*host as usize].clone(), app, instance)
        })
    }

    pub fn weights(&self) -> impl Iterator<Item = (i64, Weight)> {
        self.hours.iter().map(|(hour_ms, hour)| (*hour_ms, hour.weight))
    }

    /// Copies of the wanted series, in lists that are each in order.
    pub fn select(&self, filter: &Filter) -> Vec<Vec<Series>> {
        let named = filter.names().flat_map(|(app, name)| {
            let instances = self.order.range(Metric::new(app, name)..);
            instances.take_while(move |(metric, _)| metric.app == *app && metric.name == *name)
        });
        let (all, mut found) = (filter.wants_all_metrics().then_some(&self.order), Vec::new());
        for (_, place) in named.chain(all.into_iter().flatten()) {
            let name = |host: u32| Some(&self.hosts[host as usize]).filter(|host| filter.wants_host(host));
            let Ok(()) = self.each_series(*place, name, |series| {
                series.points.retain(|point| filter.time_ms.contains(&point.time_ms));
                found.extend((!series.points.is_empty()).then(|| series.clone()));
                Ok::<_, Infallible>(())
            });
        }
        let hours =
            self.hours.range(Step::Hour.floor(filter.time_ms.start)..).filter(|_| filter.may_want_presence(None));
        let presence = hours.zip(Point::PRESENT_AT.into_iter().cycle());
        presence
            .map(|((hour_ms, hour), row)| self.presence(hour).series(*hour_ms, filter, row))
            .chain([found])
            .collect()
    }

    /// Visits every series in the order of its names, with its points in time order and each time once.
    pub fn each_sorted<E>(&self, mut visit: impl FnMut(&Series) -> Result<(), E>) -> Result<(), E> {
        let (mut by_name, mut ranks) = ((0..self.hosts.len()).collect::<Vec<_>>(), vec![0; self.hosts.len()]);
        by_name.sort_unstable_by_key(|host| &self.hosts[*host]);
        (0_u32..).zip(by_name).for_each(|(rank, host)| ranks[host] = rank);
        self.order.values().try_for_each(|place| {
            self.each_series(
                *place,
                |host| Some(ranks[host as usize]),
                |series| {
                    merge_repeats(&mut series.points);
                    visit(series)
                },
            )
        })
    }

    /// Visits one metric's series, of the hosts that have a `rank` and in its order.
    fn each_series<K: Ord + Copy, E>(
        &self,
        place: usize,
        rank: impl Fn(u32) -> Option<K>,
        mut visit: impl FnMut(&mut Series) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some((metric, kept)) = self.metrics.get_index(place) else { return Ok(()) };
        let mut pieces: Vec<_> = kept.pieces.iter().filter_map(|piece| Some((rank(piece.host)?, piece))).collect();
        pieces.sort_by_key(|(rank, _)| *rank);
        // The blocks lie far apart, and one tight loop waits for many of them at once.
        let mut points = Vec::new();
        for (_, Piece { block, points: span, .. }) in &pieces {
            points.extend_from_slice(&self.blocks[*block as usize][span.start as usize..span.end as usize]);
        }
        let (mut series, mut rest) =
            (Series { metric: metric.clone(), host: Name::default(), points: Vec::new() }, &points[..]);
        for pieces in pieces.chunk_by(|a, b| a.1.host == b.1.host) {
            let own;
            (own, rest) = rest.split_at(pieces.iter().map(|(_, piece)| piece.points.len()).sum());
            series.host = self.hosts[pieces[0].1.host as usize].clone();
            own.clone_into(&mut series.points);
            visit(&mut series)?;
        }
        Ok(())
    }

    fn presence(&self, hour: &Hour) -> Presence {
        let mut presence = Presence::default();
        for ((source, host), slices) in &hour.slices {
            let (app, instance) = &self.sources[*source];
            presence.note(app, instance, &self.hosts[*host as usize], *slices);
        }
        presence
    }

    fn host(&mut self, name: &str) -> u32 {
        self.hosts.get_index_of(name).unwrap_or_else(|| self.hosts.insert_full(name.into()).0) as u32
    }

    fn metric(&mut self, heading: &SeriesHeader) -> usize {
        self.metrics.get_index_of(&MetricKey(heading.app, heading.name, heading.instance)).unwrap_or_else(|| {
            let metric = heading.metric();
            let (source, _) = self.sources.insert_full((metric.app.clone(), metric.instance.clone()));
            self.order.insert(metric.clone(), self.metrics.len());
            let kept = Kept { source, details: Details::default(), start_ms: i64::MAX, pieces: Vec::new() };
            self.metrics.insert_full(metric, kept).0
        })
    }
}

impl Equivalent<Metric> for MetricKey<'_> {
    fn equivalent(&self, metric: &Metric) -> bool {
        *metric.name == *self.1 && *metric.app == *self.0 && *metric.instance == *self.2
    }
}

/// Runs of points that share their hour.
pub(crate) fn by_hour(points: &[Point]) -> impl Iterator<Item = &[Point]> {
    points.chunk_by(|a, b| Step::Hour.floor(a.time_ms) == Step::Hour.floor(b.time_ms))
}
