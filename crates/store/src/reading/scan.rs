//! All rows of a level, in parts that can be read side by side and in memory that does not grow with them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use series::{Bucket, HOST_APP, LAST_TIME_MS, Metric, Name, Series, Step, fold_into};

use super::Reader;
use super::imported::Shadow;
use crate::files::{Filter, QueryStats};
use crate::stages::Shared;
use crate::{Error, Level};

/// What a [`Scan`] must yield. It may yield other instances of these metrics too.
#[derive(Debug, Clone)]
pub struct ScanRequest {
    /// [`Step::Raw`] for points.
    pub level: Level,
    /// `None` for all.
    pub metrics: Option<BTreeSet<Metric>>,
    /// `None` for all. A cluster's rows take none.
    pub hosts: Option<BTreeSet<Name>>,
    /// Tests a point's time, or a bucket's start.
    pub time_ms: Range<i64>,
    /// The most points that may be copied from one collector's memory.
    pub max_recent_points: usize,
}

/// The store at one moment. Each row is in one part, once. Reading blocks, and ends at a visitor's error.
pub struct Scan {
    reader: Reader,
    level: Level,
    filter: Filter,
    horizon_ms: i64,
    /// That of the raw points of `HOST`.
    host_horizon_ms: i64,
    parts: Vec<Part>,
}

enum Part {
    Own(Range<i64>),
    Imported,
}

impl Scan {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        sought: &ScanRequest,
        effort: Arc<QueryStats>,
        now_ms: i64,
    ) -> Result<Self, Error> {
        let ScanRequest { level, metrics, hosts, time_ms, max_recent_points } = sought.clone();
        let horizon_ms = shared.read().archived.terms.horizon_ms(level.step, now_ms);
        let host_horizon_ms = shared.read().archived.terms.retention.host_horizon_ms(now_ms);
        let oldest_ms = if level.step == Step::Raw { horizon_ms.min(host_horizon_ms) } else { horizon_ms }.max(0);
        let [start, end] =
            [time_ms.start, time_ms.end].map(|bound| level.step.ceil(bound.clamp(oldest_ms, LAST_TIME_MS)));
        let time_ms = start..end.max(start);
        let filter = match metrics {
            Some(metrics) => Filter::new(&metrics, hosts, time_ms.clone()),
            None => Filter::of_hosts(hosts, time_ms.clone()),
        };
        let reader = Reader { effort, ..Reader::within_limit(shared, &filter, max_recent_points, now_ms)? };

        let holdings = &reader.holdings;
        let pieces =
            if level.step == Step::Raw { holdings.raw_pieces(&time_ms) } else { holdings.pieces(level, &time_ms) };
        let whole_steps =
            |part: Range<i64>| level.step.floor(part.start).max(start)..level.step.ceil(part.end).min(end);
        let mut own: Vec<_> =
            pieces.into_iter().map(|piece| whole_steps(piece.time_ms)).filter(|part| !part.is_empty()).collect();
        own.dedup();
        let imported = holdings.archived.imported.contains_key(&level).then_some(Part::Imported);
        let parts = imported.into_iter().chain(own.into_iter().map(Part::Own)).collect();
        Ok(Self { reader, level, filter, horizon_ms, host_horizon_ms, parts })
    }

    /// How many parts there are.
    pub fn parts(&self) -> usize {
        self.parts.len()
    }

    /// For raw points. A part is an hour, or less.
    pub fn points(&self, part: usize, mut visit: impl FnMut(Series) -> Result<(), Error>) -> Result<(), Error> {
        let Part::Own(time_ms) = &self.parts[part] else { return Ok(()) };
        let is_kept = |metric: &Metric| {
            time_ms.start >= if *metric.app == *HOST_APP { self.host_horizon_ms } else { self.horizon_ms }
        };
        self.reader.read(self.reader.holdings.raw_pieces(time_ms), &self.filter, 0, |piece| {
            let mut merge = piece.points()?;
            while let Some(series) = merge.next()? {
                if !series.metric.is_presence() && is_kept(&series.metric) {
                    visit(series)?;
                }
            }
            Ok(())
        })
    }

    /// For any other level.
    pub fn buckets(
        &self,
        part: usize,
        mut visit: impl FnMut(Series<Bucket>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Part::Own(time_ms) = &self.parts[part] else {
            let mut merge = self.reader.imported(self.level, &self.filter)?;
            while let Some(series) = merge.next()? {
                visit(series)?;
            }
            return Ok(());
        };
        let filter = self.filter.during(time_ms.clone());
        let mut shadow = Shadow::new(self.reader.imported(self.level, &filter)?)?;
        let mut finish = |mut series| shadow.cut(&mut series).and_then(|()| visit(series));
        if self.level.step != Step::Day {
            return self.reader.each_summary(self.level, &filter, finish);
        }
        let mut days = BTreeMap::<_, Vec<Bucket>>::new();
        self.reader.each_summary(self.level, &filter, |Series { metric, host, points }| {
            fold_into(days.entry((metric, host)).or_default(), points, Step::Day.ms());
            Ok(())
        })?;
        days.into_iter().try_for_each(|((metric, host), points)| finish(Series { metric, host, points }))
    }
}
