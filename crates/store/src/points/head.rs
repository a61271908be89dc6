//! Keeps the points and the container reports that are in the WAL and in no Parquet file yet.
//!
//! The head is built for fast inserts. Points stay in the block that their request brought, and each metric only
//! lists where its chunks of those blocks are. So an insert makes no lookup by series, and sorting is left to the
//! flush.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexMap, IndexSet};
use series::{
    Container, Details, HostApp, Metric, Name, Point, Report, Series, SeriesHeader, WriteBatch, merge_repeats,
};

use super::container_row::ContainerRow;
use super::filter::Filter;
use super::presence::Presence;
use super::record::WalRecord;
use super::schema::key_of;
use crate::engine::files::{PointCounts, Row, runs_by_hour, start_of_hour};
use crate::engine::flush::{BatchBuilder, Persist};
use crate::engine::head::Head;
use crate::error::Error;
use crate::labelled::head::SamplesHead;

/// Roughly the bytes of memory that a metric takes without its chunks.
const METRIC_SIZE: usize = 400;
/// Roughly the bytes of memory that a container's report takes.
pub(crate) const CONTAINER_SIZE: usize = 450;

#[derive(Default)]
pub(crate) struct PointsHead {
    metrics: IndexMap<Metric, MetricEntry, RandomState>,
    /// The index of each metric in `metrics`, in the order of their names.
    sorted_metrics: BTreeMap<Metric, usize>,
    hosts: IndexSet<Name, RandomState>,
    /// Each pair of an app and an instance.
    apps: IndexSet<(Name, Name), RandomState>,
    /// The points of each request.
    blocks: Vec<Box<[Point]>>,
    hours: BTreeMap<i64, HourEntry>,
    containers: Vec<ContainerRow>,
    pub samples: SamplesHead,
    /// The bytes that points and chunks take.
    points_size: usize,
    newest_ms: Option<i64>,
}

struct MetricEntry {
    /// An index in [`PointsHead::apps`].
    app: usize,
    /// The details that were last passed on to the catalog.
    details: Details,
    /// The earliest time that was passed on to the catalog.
    start_ms: i64,
    chunks: Vec<Chunk>,
}

/// The points that one request brought for one series.
struct Chunk {
    /// An index in [`PointsHead::hosts`].
    host: u32,
    /// An index in [`PointsHead::blocks`].
    block: u32,
    points: Range<u32>,
}

#[derive(Default)]
struct HourEntry {
    counts: PointCounts,
    /// The bits of [`Presence`], by the indices of the app and the host.
    slice_bits: HashMap<(usize, u32), u128>,
}

/// An app, a name and an instance. It hashes as a [`Metric`] does, so that a lookup needs no allocation.
#[derive(Hash)]
struct MetricRef<'a>(&'a str, &'a str, &'a str);

impl Equivalent<Metric> for MetricRef<'_> {
    fn equivalent(&self, metric: &Metric) -> bool {
        *metric.name == *self.1 && *metric.app == *self.0 && *metric.instance == *self.2
    }
}

impl Head for PointsHead {
    type Record = WalRecord;
    /// The series that may tell the catalog something new, each with one point at its earliest time.
    type Inserted = Vec<Report>;

    fn insert(&mut self, record: WalRecord) -> Vec<Report> {
        match record {
            WalRecord::Points(batch) => self.insert_points(batch),
            WalRecord::Containers(reports) => {
                self.containers.extend(reports.into_iter().map(ContainerRow));
                Vec::new()
            }
            WalRecord::Samples(record) => {
                self.samples.insert(&record);
                Vec::new()
            }
        }
    }

    fn size(&self) -> usize {
        let of_entries = self.metrics.len() * METRIC_SIZE + self.containers.len() * CONTAINER_SIZE;
        self.points_size + of_entries + self.samples.size()
    }
}

impl Persist for PointsHead {
    fn persist(&self, batch: &mut BatchBuilder) -> Result<(), Error> {
        batch.add_series::<Point>(|writer| {
            self.for_each_sorted(|series| writer.push(&key_of(series), &series.points))
        })?;
        self.samples.persist(batch)?;
        // All reports go into one file, in the hour of the newest.
        if let Some(newest_ms) = self.containers().map(|report| report.received_ms).max() {
            batch.add_records(&self.containers, newest_ms)?;
        }
        Ok(())
    }
}

impl PointsHead {
    pub fn newest_ms(&self) -> Option<i64> {
        self.newest_ms
    }

    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().map(|row| &row.0)
    }

    pub fn has_metric(&self, metric: &Metric) -> bool {
        self.metrics.contains_key(metric)
    }

    /// Each host with each app and instance that it has points of. One that has points in several hours is repeated.
    pub fn host_apps(&self) -> impl Iterator<Item = HostApp> {
        self.hours.values().flat_map(|hour| hour.slice_bits.keys()).map(|(app, host)| {
            let (app, instance) = self.apps[*app].clone();
            (self.hosts[*host as usize].clone(), app, instance)
        })
    }

    pub fn counts_by_hour(&self) -> impl Iterator<Item = (i64, PointCounts)> {
        self.hours.iter().map(|(hour_ms, hour)| (*hour_ms, hour.counts))
    }

    /// Copies the series that `filter` wants, including presence series, into lists that are each in key order.
    ///
    /// Each series is shown to `count`, whose error ends the copying.
    pub fn select<E>(
        &self,
        filter: &Filter,
        mut count: impl FnMut(&Series) -> Result<(), E>,
    ) -> Result<Vec<Vec<Series>>, E> {
        let mut lists: Vec<Vec<Series>> = Vec::new();
        if filter.may_want_presence(None) {
            let hours = self.hours.range(start_of_hour(filter.time_ms.start)..);
            lists.extend(hours.map(|(hour_ms, hour)| self.presence(hour).series(*hour_ms, filter)));
            lists.iter().flatten().try_for_each(&mut count)?;
        }

        let listed = filter.names().flat_map(|(app, name)| {
            let instances = self.sorted_metrics.range(Metric::new(app, name)..);
            instances.take_while(move |(metric, _)| metric.app == *app && metric.name == *name)
        });
        let all = filter.wants_all_metrics().then_some(&self.sorted_metrics).into_iter().flatten();
        let name_if_wanted = |host: u32| Some(&self.hosts[host as usize]).filter(|name| filter.wants_host(name));
        let mut found = Vec::new();
        for (_, metric_index) in listed.chain(all) {
            self.for_each_series(*metric_index, name_if_wanted, |series| {
                series.points.retain(|point| filter.time_ms.contains(&point.time_ms));
                if !series.points.is_empty() {
                    count(series)?;
                    found.push(series.clone());
                }
                Ok(())
            })?;
        }
        lists.push(found);
        Ok(lists)
    }

    /// Visits every series in key order, with its points in time order and one point for each time.
    pub fn for_each_sorted<E>(&self, mut visit: impl FnMut(&Series) -> Result<(), E>) -> Result<(), E> {
        // The hosts are ranked once, so that each metric's chunks can be sorted by number and not by name.
        let mut hosts_by_name: Vec<usize> = (0..self.hosts.len()).collect();
        hosts_by_name.sort_unstable_by_key(|host| &self.hosts[*host]);
        let mut ranks = vec![0; self.hosts.len()];
        for (rank, host) in (0_u32..).zip(hosts_by_name) {
            ranks[host] = rank;
        }
        let rank_of = |host: u32| Some(ranks[host as usize]);
        for metric_index in self.sorted_metrics.values() {
            self.for_each_series(*metric_index, rank_of, |series| {
                merge_repeats(&mut series.points);
                visit(series)
            })?;
        }
        Ok(())
    }

    fn insert_points(&mut self, batch: WriteBatch) -> Vec<Report> {
        let block = self.blocks.len() as u32;
        let mut for_catalog = Vec::new();
        // A batch stores the name of a repeated host once, so comparing pointers saves most lookups of the host.
        let mut previous_host_name: Option<&str> = None;
        let mut host = 0;
        for (header, range) in batch.iter() {
            let points = &batch.points()[range.clone()];
            let Some(start_ms) = points.iter().map(Row::time_ms).min() else { continue };
            if !previous_host_name.is_some_and(|name| std::ptr::eq(header.host, name)) {
                previous_host_name = Some(header.host);
                host = self.intern_host(header.host);
            }
            let metric_index = self.intern_metric(&header);
            let metric = &mut self.metrics[metric_index];
            let metric_has_changed = start_ms < metric.start_ms || !header.has(&metric.details);
            if metric_has_changed {
                metric.details = header.details();
                metric.start_ms = start_ms.min(metric.start_ms);
            }
            metric.chunks.push(Chunk { host, block, points: range.start as u32..range.end as u32 });

            let mut host_may_be_new = false;
            for (hour_ms, run) in runs_by_hour(points) {
                let times_ms = run.iter().map(Row::time_ms);
                let hour = self.hours.entry(hour_ms).or_default();
                hour.counts += PointCounts::of(times_ms.clone());
                let slice_bits = hour.slice_bits.entry((metric.app, host)).or_default();
                host_may_be_new |= *slice_bits == 0;
                *slice_bits |= Presence::slice_bits(times_ms);
            }
            if metric_has_changed || host_may_be_new {
                for_catalog.push(header.with(vec![Point { time_ms: start_ms, value: 0.0 }]));
            }
            // A chunk counts twice, because a growing vector may have twice the capacity that it uses.
            self.points_size += 2 * size_of::<Chunk>() + size_of_val(points);
        }
        self.newest_ms = self.newest_ms.max(batch.points().iter().map(Row::time_ms).max());
        self.blocks.push(batch.into_points().into());
        for_catalog
    }

    /// Visits one metric's series in the order of their hosts' `rank`. A host without a rank is left out.
    fn for_each_series<K: Ord + Copy, E>(
        &self,
        metric_index: usize,
        rank: impl Fn(u32) -> Option<K>,
        mut visit: impl FnMut(&mut Series) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some((metric, entry)) = self.metrics.get_index(metric_index) else { return Ok(()) };
        let mut chunks: Vec<_> = entry.chunks.iter().filter_map(|chunk| Some((rank(chunk.host)?, chunk))).collect();
        chunks.sort_by_key(|(rank, _)| *rank);
        // The blocks lie far apart in memory. Gathering all points in one tight loop lets the cache misses overlap.
        let mut gathered = Vec::new();
        for (_, Chunk { block, points, .. }) in &chunks {
            gathered.extend_from_slice(&self.blocks[*block as usize][points.start as usize..points.end as usize]);
        }
        let mut series = Series { metric: metric.clone(), host: Name::default(), points: Vec::new() };
        let mut rest = &gathered[..];
        for chunks_of_host in chunks.chunk_by(|(_, a), (_, b)| a.host == b.host) {
            let points;
            (points, rest) = rest.split_at(chunks_of_host.iter().map(|(_, chunk)| chunk.points.len()).sum());
            let (_, first_chunk) = chunks_of_host[0];
            series.host = self.hosts[first_chunk.host as usize].clone();
            points.clone_into(&mut series.points);
            visit(&mut series)?;
        }
        Ok(())
    }

    fn presence(&self, hour: &HourEntry) -> Presence {
        let mut presence = Presence::default();
        for ((app, host), slice_bits) in &hour.slice_bits {
            let (app, instance) = &self.apps[*app];
            presence.mark(app, instance, &self.hosts[*host as usize], *slice_bits);
        }
        presence
    }

    fn intern_host(&mut self, name: &str) -> u32 {
        self.hosts.get_index_of(name).unwrap_or_else(|| self.hosts.insert_full(name.into()).0) as u32
    }

    fn intern_metric(&mut self, header: &SeriesHeader) -> usize {
        self.metrics.get_index_of(&MetricRef(header.app, header.name, header.instance)).unwrap_or_else(|| {
            let metric = header.metric();
            let (app, _) = self.apps.insert_full((metric.app.clone(), metric.instance.clone()));
            self.sorted_metrics.insert(metric.clone(), self.metrics.len());
            let entry = MetricEntry { app, details: Details::default(), start_ms: i64::MAX, chunks: Vec::new() };
            self.metrics.insert_full(metric, entry).0
        })
    }
}
