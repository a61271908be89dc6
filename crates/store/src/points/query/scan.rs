//! Yields all rows of a level for SQL, in parts that can be read in parallel and need little memory each.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use series::{Bucket, HOST_APP, LAST_TIME_MS, Metric, Name, Series, Step, fold_into};

use super::imported::{ImportedSteps, imported_rows};
use super::reader::Reader;
use super::summaries::for_each_bucket_series;
use crate::engine::files::QueryStats;
use crate::error::Error;
use crate::points::filter::Filter;
use crate::points::level::Level;
use crate::points::shared::Shared;

/// The rows that a [`Scan`] must yield. It may also yield other instances of the same metrics.
#[derive(Debug, Clone)]
pub struct ScanRequest {
    /// A level with [`Step::Raw`] stands for raw points.
    pub level: Level,
    /// `None` stands for all metrics.
    pub metrics: Option<BTreeSet<Metric>>,
    /// `None` stands for all hosts. It must be `None` for a cluster's rows.
    pub hosts: Option<BTreeSet<Name>>,
    /// The range in which a point's time, or a bucket's start, must lie.
    pub time_ms: Range<i64>,
    /// The scan fails if it would have to copy more points than this from the memory of one collector.
    pub max_recent_points: usize,
}

/// A snapshot of the requested rows. Each row is in exactly one part.
///
/// Reading a part blocks, and stops at the first error of its visitor.
pub struct Scan {
    reader: Reader,
    level: Level,
    filter: Filter,
    /// The oldest time that is within the level's retention.
    horizon_ms: i64,
    /// The same for the raw points of the app `HOST`.
    host_horizon_ms: i64,
    parts: Vec<Part>,
}

enum Part {
    /// The rows that howdah has computed in this range of time.
    Own(Range<i64>),
    /// All imported rows.
    Imported,
}

impl Scan {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        request: &ScanRequest,
        stats: Arc<QueryStats>,
        now_ms: i64,
    ) -> Result<Self, Error> {
        let ScanRequest { level, metrics, hosts, time_ms, max_recent_points } = request.clone();
        let step = level.step;
        let horizon_ms = shared.horizon_ms(step, now_ms);
        let host_horizon_ms = shared.retention().host_horizon_ms(now_ms);
        let oldest_ms = if step == Step::Raw { horizon_ms.min(host_horizon_ms) } else { horizon_ms };
        let align = |time_ms: i64| step.ceil(time_ms.clamp(oldest_ms.max(0), LAST_TIME_MS));
        let start_ms = align(time_ms.start);
        let end_ms = align(time_ms.end);
        let time_ms = start_ms..end_ms.max(start_ms);
        let filter = match metrics {
            Some(metrics) => Filter::new(&metrics, hosts, time_ms.clone()),
            None => Filter::all_metrics(hosts, time_ms.clone()),
        };
        let mut reader = Reader::with_unflushed(shared, &filter, max_recent_points, now_ms)?;
        reader.files.stats = stats;

        let snapshot = &reader.snapshot;
        let pieces = if step == Step::Raw { snapshot.raw_pieces(&time_ms) } else { snapshot.pieces(level, &time_ms) };
        // A part consists of whole steps. So the hours of a day that is not rolled up all widen to the same part.
        let whole_steps = |piece: Range<i64>| step.floor(piece.start).max(start_ms)..step.ceil(piece.end).min(end_ms);
        let mut own: Vec<_> =
            pieces.into_iter().map(|piece| whole_steps(piece.time_ms)).filter(|part| !part.is_empty()).collect();
        own.dedup();
        let imported = snapshot.manifest.imported.contains_key(&level).then_some(Part::Imported);
        let parts = imported.into_iter().chain(own.into_iter().map(Part::Own)).collect();
        Ok(Self { reader, level, filter, horizon_ms, host_horizon_ms, parts })
    }

    /// The number of parts.
    pub fn parts(&self) -> usize {
        self.parts.len()
    }

    /// Reads one part of a scan of raw points. A part is an hour at most.
    pub fn points(&self, part: usize, mut visit: impl FnMut(Series) -> Result<(), Error>) -> Result<(), Error> {
        let Part::Own(time_ms) = &self.parts[part] else { return Ok(()) };
        let is_retained = |metric: &Metric| {
            let horizon_ms = if *metric.app == *HOST_APP { self.host_horizon_ms } else { self.horizon_ms };
            time_ms.start >= horizon_ms
        };
        self.reader.read(self.reader.snapshot.raw_pieces(time_ms), &self.filter, 0, |piece| {
            piece.points()?.try_for_each(|series| {
                if !series.metric.is_presence() && is_retained(&series.metric) { visit(series) } else { Ok(()) }
            })
        })
    }

    /// Reads one part of a scan of any other level.
    pub fn buckets(
        &self,
        part: usize,
        mut visit: impl FnMut(Series<Bucket>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Part::Own(time_ms) = &self.parts[part] else {
            return imported_rows(&self.reader, self.level, &self.filter)?.try_for_each(visit);
        };
        let filter = self.filter.during(time_ms.clone());
        let mut imported = ImportedSteps::new(imported_rows(&self.reader, self.level, &filter)?)?;
        let mut visit_own = |mut series| imported.remove_from(&mut series).and_then(|()| visit(series));
        if self.level.step != Step::Day {
            return for_each_bucket_series(&self.reader, self.level, &filter, visit_own);
        }
        let mut days = BTreeMap::<_, Vec<Bucket>>::new();
        for_each_bucket_series(&self.reader, self.level, &filter, |Series { metric, host, points }| {
            fold_into(days.entry((metric, host)).or_default(), points, Step::Day.ms());
            Ok(())
        })?;
        days.into_iter().try_for_each(|((metric, host), points)| visit_own(Series { metric, host, points }))
    }
}
