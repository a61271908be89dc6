//! The walk through one precision: which time to ask for, and what becomes of the answers.

mod catch_up;
mod compare;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

pub use compare::Comparison;
use series::{Bucket, Details, Metric, Name, Report, Series, Step, Treatment};
use store::Store;

use crate::client::{Line, Miss};
use crate::inventory::{Group, Inventory, Listed};
use crate::piece::Piece;
use crate::progress::Progress;
use crate::reply::Rows;
use crate::{Ams, Error, Precision};

const MAX_PENDING_ROWS: usize = 2_000_000;
/// Early commits show that it works. Later ones are rarer, since each adds files.
const COMMIT_INTERVALS: Range<Duration> = Duration::from_secs(2)..Duration::from_mins(5);
/// After this many in a row, an error is no longer tried again, since the pauses would add up to days.
const MAX_FAILURES: usize = 10;
/// How late a sink's post or an aggregator may be.
const SETTLING_MS: i64 = 15 * Step::Minute.ms();
/// Up to this many requests, asking for all that the archive keeps is cheaper than finding out what AMS keeps.
const FEW_REQUESTS: usize = 200;
const WITNESS_APPS: usize = 4;

/// One run.
pub struct Import<'a> {
    line: Line,
    inventory: Inventory,
    store: &'a Store,
    progress: Progress,
    /// When the pass under way began.
    now_ms: i64,
    copied_until_ms: i64,
    /// Rolled-up rows that wait for their commit. Points wait in the store.
    pending: Vec<(Series<Bucket>, Details)>,
    pending_rows: usize,
    failures_in_a_row: usize,
}

/// What has come of one precision.
#[derive(Debug, Default)]
pub struct Tally {
    /// That AMS lists.
    pub metrics: usize,
    /// That have had their turn.
    pub finished_metrics: usize,
    /// That an earlier run has copied.
    pub resumed_metrics: usize,
    /// That had rows.
    pub series: usize,
    /// Points, or rolled-up rows.
    pub rows: usize,
    /// The start of the oldest.
    pub first_ms: Option<i64>,
    /// Rows that were seen beyond the archive's retention. AMS may hold more.
    pub too_old_rows: usize,
    /// Values that were null, NaN or infinite.
    pub empty_values: usize,
    /// For each metric that has not come whole, why.
    pub failures: Vec<String>,
}

impl Tally {
    fn fail(&mut self, metric: &Metric, cause: &str) {
        self.failures.push(format!("{} of {}: {cause}", metric.name, metric.app));
    }
}

/// What has come of one group.
#[derive(Default)]
struct Outcome<'a> {
    series: BTreeSet<(Metric, Name)>,
    failures: BTreeMap<&'a Metric, String>,
}

impl<'a> Import<'a> {
    /// Goes on where the last run from this AMS into this store has ended.
    pub async fn new(Ams { line, inventory }: Ams, store: &'a Store, now_ms: i64) -> Result<Self, Error> {
        let progress = Progress::load(store.storage().await, line.url()).await?;
        Ok(Self {
            line,
            inventory,
            store,
            progress,
            now_ms,
            copied_until_ms: now_ms,
            pending: Vec::new(),
            pending_rows: 0,
            failures_in_a_row: 0,
        })
    }

    /// What has come before an error is committed too.
    pub async fn copy(
        &mut self,
        precision: Precision,
        tally: &mut Tally,
        show: impl FnMut(&Tally),
    ) -> Result<(), Error> {
        let copied = self.copy_groups(precision, tally, show).await;
        if matches!(copied, Ok(()) | Err(Error::Ams { .. })) {
            self.commit(precision).await?;
        }
        copied
    }

    async fn copy_groups(
        &mut self,
        precision: Precision,
        tally: &mut Tally,
        mut show: impl FnMut(&Tally),
    ) -> Result<(), Error> {
        let (groups, step) = (self.inventory.groups(precision), precision.row_step());
        tally.metrics = groups.iter().map(|group| group.metrics.len()).sum();
        let plain: Vec<&Group> = groups.iter().filter(|group| !group.is_transient()).collect();
        let plain_ms = self.time_to_ask(precision, &plain).await?;
        let settled_ms = step.floor(self.now_ms - SETTLING_MS - 2 * step.ms());
        let (mut interval, mut last_commit) = (COMMIT_INTERVALS.start, Instant::now());
        for group @ Group { metrics, hosts } in &groups {
            // AMS keeps these in a table of their own, for longer.
            let time_ms = if group.is_transient() { self.kept_ms(precision)..plain_ms.end } else { plain_ms.clone() };
            let resumptions =
                metrics.iter().map(|listed| self.progress.resumption_ms(precision, &listed.metric, time_ms.start));
            let resumption_ms = resumptions.min().flatten();
            let whole =
                Piece { precision, metrics, hosts, time_ms: resumption_ms.unwrap_or(time_ms.start)..time_ms.end };
            let too_old_before = tally.too_old_rows;
            let Outcome { series, failures } = self.copy_piece(whole, tally, &mut show).await?;
            for Listed { metric, .. } in metrics {
                match failures.get(metric) {
                    Some(cause) => tally.fail(metric, cause),
                    // Rows past the retention are missed again by each run, until that is raised.
                    None if tally.too_old_rows > too_old_before => {}
                    None => self.progress.note(precision, metric, time_ms.start..settled_ms),
                }
            }
            tally.series += series.len();
            tally.finished_metrics += metrics.len();
            tally.resumed_metrics += resumption_ms.map_or(0, |_| metrics.len());
            if last_commit.elapsed() > interval {
                self.commit(precision).await?;
                (interval, last_commit) = (COMMIT_INTERVALS.end.min(2 * interval), Instant::now());
            }
        }
        Ok(())
    }

    /// All that the archive can keep, and a little more to see whether that is all.
    fn kept_ms(&self, precision: Precision) -> i64 {
        let kept_ms = self.store.horizon_ms(precision.level.step, self.now_ms) - 24 * precision.margin_ms();
        // AMS takes an earlier time for one in seconds.
        precision.row_step().ceil(kept_ms.max(ams::FIRST_TIME_IN_MS))
    }

    /// AMS does not tell how long it keeps a table. It is longer than usual if any series has a row just
    /// beyond the usual time, or one of the oldest has a row anywhere beyond it.
    async fn time_to_ask(&mut self, precision: Precision, groups: &[&Group]) -> Result<Range<i64>, Error> {
        let (step, margin_ms, kept_ms) = (precision.row_step(), precision.margin_ms(), self.kept_ms(precision));
        let end_ms = step.ceil(self.now_ms + SETTLING_MS);
        let usual_ms = step.ceil(self.now_ms - precision.usual_days * Step::Day.ms() - 2 * margin_ms).max(kept_ms);
        let beyond = |metrics, hosts| Piece { precision, metrics, hosts, time_ms: kept_ms..usual_ms };
        let rows: usize = groups.iter().map(|group| beyond(&group.metrics, &group.hosts).rows()).sum();
        if rows <= FEW_REQUESTS * self.line.limit {
            return Ok(kept_ms..end_ms);
        }
        let witnesses = witnesses(groups);
        let just_beyond = groups
            .iter()
            .map(|group| Piece { time_ms: usual_ms - margin_ms..usual_ms, ..beyond(&group.metrics, &group.hosts) });
        let mut pieces: Vec<Piece> =
            just_beyond.chain(witnesses.iter().map(|group| beyond(&group.metrics, &group.hosts))).collect();
        while let Some(piece) = pieces.pop() {
            match piece.halves().filter(|_| !piece.fits(self.line.limit)) {
                Some(halves) => pieces.extend(halves),
                None => match self.line.ask(&piece, true).await {
                    Ok(reply) if reply.stored_rows(&piece) == 0 => {}
                    Err(Miss::Gone(error)) => return Err(error),
                    _ => return Ok(kept_ms..end_ms),
                },
            }
        }
        Ok(usual_ms..end_ms)
    }

    async fn copy_piece<'g>(
        &mut self,
        whole: Piece<'g>,
        tally: &mut Tally,
        show: &mut impl FnMut(&Tally),
    ) -> Result<Outcome<'g>, Error> {
        let (mut pieces, mut outcome) = (vec![(whole, true)], Outcome::default());
        while let Some((piece, retries)) = pieces.pop() {
            if piece.metrics.iter().all(|listed| outcome.failures.contains_key(&listed.metric)) {
                continue;
            }
            let retries = retries && self.failures_in_a_row < MAX_FAILURES;
            let answer =
                if piece.fits(self.line.limit) { self.line.ask(&piece, retries).await } else { Err(Miss::TooLarge) };
            let cause = match (answer, piece.halves()) {
                (Ok(reply), _) => {
                    self.failures_in_a_row = 0;
                    self.keep(piece.precision, reply.rows(&piece), tally, &mut outcome).await?;
                    show(tally);
                    continue;
                }
                (Err(Miss::Gone(error)), _) => return Err(error),
                (Err(Miss::TooLarge), Some(halves)) => {
                    pieces.extend(halves.map(|half| (half, retries)));
                    continue;
                }
                // One metric's error must not cost the others.
                (Err(Miss::Failed(_)), Some(halves)) if piece.metrics.len() > 1 => {
                    pieces.extend(halves.map(|half| (half, false)));
                    continue;
                }
                (Err(Miss::Failed(cause)), _) => cause,
                (Err(Miss::TooLarge), None) => "AMS refuses or may cut even one step of it".to_owned(),
            };
            self.failures_in_a_row += 1;
            outcome.failures.insert(&piece.metrics[0].metric, cause);
        }
        Ok(outcome)
    }

    async fn keep(
        &mut self,
        precision: Precision,
        rows: Rows<'_>,
        tally: &mut Tally,
        outcome: &mut Outcome<'_>,
    ) -> Result<(), Error> {
        let (horizon_ms, mut reports) = (self.store.horizon_ms(precision.level.step, self.now_ms), Vec::new());
        tally.empty_values += rows.empty_values;
        for (mut series, listed) in rows.series {
            tally.too_old_rows += series.points.extract_if(.., |row| row.start_ms < horizon_ms).count();
            let Some(first) = series.points.first() else { continue };
            tally.first_ms = Some(tally.first_ms.unwrap_or(i64::MAX).min(first.start_ms));
            tally.rows += series.points.len();
            self.pending_rows += series.points.len();
            outcome.series.insert((series.metric.clone(), series.host.clone()));

            let known =
                |metric: &Metric| self.store.directory(|names| Some(names.metrics.get(metric)?.details.clone()));
            if precision.level.is_cluster && known(&series.metric).is_none() {
                (series.metric, series.host) =
                    self.inventory.origin(&series.metric).unwrap_or((series.metric, series.host));
            }
            // What a collector's settings have made of a metric stays.
            let details = known(&series.metric)
                .filter(|details| details.treatment != Treatment::Filtered)
                .unwrap_or_else(|| listed.details.clone());
            if precision.is_raw() {
                reports
                    .push(Report { series: series.with(series.points.iter().map(|row| row.last).collect()), details });
            } else {
                self.pending.push((series, details));
            }
        }
        self.store.append(reports).await?;
        if self.pending_rows > MAX_PENDING_ROWS { self.commit(precision).await } else { Ok(()) }
    }

    async fn commit(&mut self, precision: Precision) -> Result<(), Error> {
        self.pending_rows = 0;
        self.store.flush().await?;
        self.store.import(precision.level, std::mem::take(&mut self.pending)).await?;
        self.progress.save().await
    }
}

/// The oldest metric of a few apps, each on three of its hosts.
fn witnesses(groups: &[&Group]) -> Vec<Group> {
    let mut all: Vec<_> =
        groups.iter().flat_map(|group| group.metrics.iter().map(|listed| (listed, &group.hosts))).collect();
    all.sort_by_key(|(listed, hosts)| (std::cmp::Reverse(hosts.len()), listed.start_ms));
    let mut apps = BTreeSet::new();
    let oldest = all.into_iter().filter(|(listed, _)| apps.insert(&listed.metric.app)).take(WITNESS_APPS);
    let witness = |(listed, hosts): (&Listed, &Vec<Name>)| Group {
        metrics: vec![listed.clone()],
        hosts: hosts.iter().step_by(hosts.len().div_ceil(3).max(1)).cloned().collect(),
    };
    oldest.map(witness).collect()
}
