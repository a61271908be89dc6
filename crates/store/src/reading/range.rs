//! Selections over a range of time.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use series::{
    Bucket, Change, Combiner, HOST_APP, LAST_TIME_MS, Metric, Name, Point, REACH_MS, Scope, Selection, Series,
    Statistic, Step, coarsen, summarize, unfinished_stretch,
};

use super::Reader;
use super::answer::Answer;
use crate::Error;
use crate::files::Filter;
use crate::layout::Level;
use crate::stages::Shared;

/// Blocks.
pub(crate) fn select(
    shared: &Arc<Shared>,
    selection: &Selection,
    time_ms: &Range<i64>,
    now_ms: i64,
) -> Result<Vec<Series>, Error> {
    let Selection { metrics, scope, step, .. } = selection;
    let grain = if *step == Step::Minute { Step::Raw } else { *step };
    let [start, end] = [time_ms.start, time_ms.end].map(|bound| grain.ceil(bound.clamp(0, LAST_TIME_MS)));
    let needs_whole_minutes = *step == Step::Minute && selection.change.is_some();
    let (start, end) = if needs_whole_minutes { (step.ceil(start), step.floor(end)) } else { (start, end) };
    // What is past its retention is left out whether or not it has been removed yet.
    let terms = shared.read().archived.terms.clone();
    let horizon_ms = |metric: &Metric| match grain {
        Step::Raw if *metric.app == *HOST_APP => terms.retention.host_horizon_ms(now_ms),
        _ => terms.horizon_ms(*step, now_ms),
    };
    let start = start.max(metrics.iter().map(horizon_ms).min().unwrap_or_default());
    if start >= end {
        return Ok(Vec::new());
    }

    let Scope::Cluster(hosts_of) = scope else {
        let hosts = if let Scope::Hosts(hosts) = scope { Some(hosts.clone()) } else { None };
        let filter = Filter::new(metrics, hosts, start..end);
        let reader = Reader::new(shared, &filter, now_ms)?;
        let mut found = match grain {
            Step::Raw => reader.host_points(selection, &filter, horizon_ms)?,
            _ => {
                let level = Level::host(*step);
                reader.with_imported(reader.summaries(selection, level, &filter)?, selection, level, &filter)?
            }
        };
        if let Some(change) = selection.change {
            found.iter_mut().for_each(|series| series.points = change.apply(&mut None, &series.points));
        }
        return Ok(found);
    };
    let members = (!hosts_of.is_empty()).then(|| Metric::presence(hosts_of, &Name::default()));
    let filter = Filter::new(metrics.iter().chain(&members), None, start..end);
    let reader = Reader::new(shared, &filter, now_ms)?;
    let found = match selection.change {
        Some(change) => reader.cluster_changes(selection, change, &filter)?,
        None => reader.summaries(selection, Level::cluster(*step), &filter)?,
    };
    reader.with_imported(found, selection, Level::cluster(*step), &filter)
}

impl Reader {
    fn host_points(
        &self,
        selection: &Selection,
        filter: &Filter,
        horizon_ms: impl Fn(&Metric) -> i64,
    ) -> Result<Vec<Series>, Error> {
        let mut answer = Answer::<Point>::new(selection);
        self.read(self.holdings.raw_pieces(&filter.time_ms), filter, 0, |piece| {
            let (start_ms, mut merge) = (piece.time_ms.start, piece.points()?);
            while let Some(mut series) = merge.next()? {
                if selection.step == Step::Minute {
                    series.points = self.minutes(&series.points, selection, filter.time_ms.start);
                }
                if start_ms >= horizon_ms(&series.metric) {
                    answer.add(series)?;
                }
            }
            Ok(())
        })?;
        Ok(answer.into_series().collect())
    }

    /// A minute that the range cuts is stamped at the range's start, since it stands for no more.
    fn minutes(&self, points: &[Point], selection: &Selection, start_ms: i64) -> Vec<Point> {
        let unfinished = selection.change.and_then(|_| unfinished_stretch(points, Step::Minute, self.now_ms));
        let minutes = summarize(points, Step::Minute.ms()).into_iter().filter(|row| Some(row.start_ms) != unfinished);
        minutes.map(|row| Point { time_ms: row.start_ms.max(start_ms), ..row.point(selection.statistic) }).collect()
    }

    fn summaries(&self, selection: &Selection, level: Level, filter: &Filter) -> Result<Vec<Series>, Error> {
        let mut answer = Answer::<Bucket>::new(selection);
        self.each_summary(level, filter, |series| answer.add(series))?;
        Ok(answer.finish())
    }

    /// Visits each series' buckets at `level` in time order. A day that is not rolled up comes as its hours.
    pub(super) fn each_summary(
        &self,
        level: Level,
        filter: &Filter,
        mut visit: impl FnMut(Series<Bucket>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut visit = |series: Series<Bucket>, from: Step| {
            visit(Series { points: coarsen(series.points, from, level.step.min(Step::Hour)), ..series })
        };
        let margin_ms = if level.is_cluster { REACH_MS } else { 0 };
        self.read(self.holdings.pieces(level, &filter.time_ms), filter, margin_ms, |piece| {
            let (step, time_ms) = (piece.step, piece.time_ms.clone());
            if step != Step::Raw {
                let mut merge = piece.buckets()?;
                while let Some(series) = merge.next()? {
                    visit(series, step)?;
                }
                return Ok(());
            }
            let (mut merge, mut combiner) = (piece.points()?, Combiner::new(Step::Slice, self.now_ms));
            while let Some(series) = merge.next()? {
                if level.is_cluster {
                    self.combine(&mut combiner, &series, &time_ms)
                        .into_iter()
                        .try_for_each(|done| visit(done, Step::Slice))?;
                } else {
                    visit(series.with(summarize(&series.points, Step::FiveMinutes.ms())), Step::FiveMinutes)?;
                }
            }
            combiner.take().try_for_each(|done| visit(done, Step::Slice))
        })
    }

    /// Takes each host's change before the hosts are combined, so that one that joins, leaves or
    /// restarts makes no spike.
    fn cluster_changes(&self, selection: &Selection, change: Change, filter: &Filter) -> Result<Vec<Series>, Error> {
        let step = selection.step;
        let (mut combiner, mut previous) = (Combiner::new(step, self.now_ms), HashMap::new());
        let mut add = |series: &Series, means: &[Point]| {
            combiner.meet(series);
            let previous = previous.entry((series.metric.clone(), series.host.clone())).or_default();
            combiner.add_changes(series, &change.apply(previous, means));
        };
        let mut add_buckets = |series: Series<Bucket>| {
            let means = series.with(series.points.iter().map(|bucket| bucket.point(Statistic::Mean)).collect());
            add(&means, &means.points);
            Ok(())
        };
        match step {
            Step::Day => {
                let mut days = Answer::<Bucket>::new(selection);
                self.each_summary(Level::host(step), filter, |series| days.fold(series))?;
                days.into_series().try_for_each(add_buckets)?;
            }
            Step::FiveMinutes | Step::Hour => self.each_summary(Level::host(step), filter, &mut add_buckets)?,
            _ => self.read(self.holdings.raw_pieces(&filter.time_ms), filter, REACH_MS, |piece| {
                let (time_ms, mut merge) = (piece.time_ms.clone(), piece.points()?);
                while let Some(series) = merge.next()? {
                    add(&series, &self.slice_means(&series, &time_ms));
                }
                Ok(())
            })?,
        }
        let mut answer = Answer::<Bucket>::new(selection);
        combiner.take().try_for_each(|series| answer.add(series))?;
        Ok(answer.finish())
    }
}
