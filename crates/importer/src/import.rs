//! One run of the import: it copies each table, compares the result with AMS, and catches up with new points.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::num::NonZeroU32;
use std::ops::Range;
use std::time::Duration;

use ams::Parameters;
use clock::Clock;
use hadoop::Http;
use series::{Metric, Name, Step};
use store::Store;
use tokio::time::Instant;
use url::Url;

use crate::checkpoint::Checkpoints;
use crate::client::{Client, QueryError, Retry};
use crate::compare::{self, Comparison};
use crate::error::Error;
use crate::inventory::{Inventory, ListedMetric, MetricGroup};
use crate::query::RangeQuery;
use crate::reply::Rows;
use crate::stats::ImportStats;
use crate::table::AmsTable;
use crate::writer::Writer;
use crate::{catch_up, lookback};

/// The time between commits starts short, to show that the import works. It then doubles, since each commit adds files.
const FIRST_COMMIT_INTERVAL: Duration = Duration::from_secs(2);
const MAX_COMMIT_INTERVAL: Duration = Duration::from_mins(5);
/// After this many failures in a row, a failed query is not retried, because the delays would add up to days.
const MAX_RETRIED_FAILURES: usize = 10;
/// How late a sink's post or one of AMS's aggregators may be. Until then, a row may still appear or change.
const SETTLING_MS: i64 = 15 * Step::Minute.ms();

/// An AMS collector that has answered, with the metrics and hosts that it lists.
pub struct Ams {
    client: Client,
    inventory: Inventory,
}

pub struct Import<'a> {
    client: Client,
    inventory: Inventory,
    store: &'a Store,
    writer: Writer<'a>,
    checkpoints: Checkpoints,
    clock: Clock,
    /// When the current pass began. Its time ranges all count from here, however long it takes.
    pass_start_ms: i64,
    copied_until_ms: i64,
    failures_in_a_row: usize,
}

/// The result of copying one group of metrics.
#[derive(Default)]
struct GroupResult<'a> {
    /// The series that had rows, by metric and host.
    series: BTreeSet<(Metric, Name)>,
    /// The metrics that failed, each with the cause.
    failures: BTreeMap<&'a Metric, String>,
}

impl Ams {
    /// The connection makes at most `rate` requests a second.
    pub async fn connect(url: Url, http: Http, rate: NonZeroU32) -> Result<Self, Error> {
        let mut client = Client::new(url, http, rate);
        // The user should hear of a wrong address at once.
        let inventory = client.inventory(Retry::No).await?;
        client.probe_row_limit(&inventory).await?;
        Ok(Self { client, inventory })
    }

    pub fn metric_count(&self) -> usize {
        self.inventory.metric_count()
    }

    pub fn host_count(&self) -> usize {
        self.inventory.host_count()
    }
}

impl<'a> Import<'a> {
    /// Prepares a run that goes on where the last one from this AMS into this store ended.
    pub async fn new(Ams { client, inventory }: Ams, store: &'a Store, clock: Clock) -> Result<Self, Error> {
        let now_ms = clock.now_ms();
        let checkpoints = Checkpoints::load(store.storage(), client.url()).await?;
        Ok(Self {
            client,
            inventory,
            store,
            writer: Writer::new(store),
            checkpoints,
            clock,
            pass_start_ms: now_ms,
            copied_until_ms: now_ms,
            failures_in_a_row: 0,
        })
    }

    /// Copies one table, and calls `on_progress` after each reply. If AMS fails, the rows that have come are committed too.
    pub async fn copy_table(
        &mut self,
        table: AmsTable,
        stats: &mut ImportStats,
        on_progress: &mut dyn FnMut(&ImportStats),
    ) -> Result<(), Error> {
        let copied = self.copy_groups(table, stats, on_progress).await;
        if copied.as_ref().err().is_none_or(Error::is_caused_by_ams) {
            self.commit(table).await?;
        }
        copied
    }

    /// Compares some series of each app in one table. `howdah` answers `GET /metrics` from the archive.
    ///
    /// Only rows that had settled in AMS when they were imported count. howdah computes newer ones itself, and its
    /// arithmetic is not always AMS's.
    pub async fn compare<E: Display>(
        &mut self,
        table: AmsTable,
        howdah: &impl AsyncFn(&Parameters) -> Result<Vec<u8>, E>,
        comparison: &mut Comparison,
    ) -> Result<(), Error> {
        for series in &compare::sample(&self.inventory.groups(table)) {
            let copied = self.checkpoints.copied(table, &series.metrics[0].metric);
            if let Some(time_ms) = copied.and_then(|copied| compare::time_range(table, copied, self.horizon_ms(table)))
            {
                comparison.add(RangeQuery::new(table, series, time_ms), &mut self.client, howdah).await?;
            }
        }
        Ok(())
    }

    /// Copies the raw points that AMS has stored since [`Self::copied_until_ms`], and moves that time on if none failed.
    /// If AMS fails, the points that have come are committed too.
    pub async fn copy_new_points(&mut self) -> Result<ImportStats, Error> {
        let now_ms = self.clock.now_ms();
        let time_ms = catch_up::time_range(self.copied_until_ms, now_ms)?;
        self.pass_start_ms = now_ms;
        let copied = self.copy_raw_points(time_ms).await;
        if copied.as_ref().err().is_none_or(Error::is_caused_by_ams) {
            self.writer.commit_raw_points().await?;
        }
        let stats = copied?;
        if stats.failures.is_empty() {
            self.copied_until_ms = now_ms;
        }
        Ok(stats)
    }

    /// The time at which the last complete pass over the raw points began. Every point that AMS had stored by then is
    /// in the archive.
    pub fn copied_until_ms(&self) -> i64 {
        self.copied_until_ms
    }

    /// Takes the word of an earlier run that it has copied the raw points up to `time_ms`.
    pub fn set_copied_until_ms(&mut self, time_ms: i64) {
        self.copied_until_ms = time_ms;
    }

    /// From this call on, a refused connection ends a pass with [`Error::AmsStopped`], and is not retried.
    pub fn expect_stop(&mut self) {
        self.client.expect_stop();
    }

    async fn copy_groups(
        &mut self,
        table: AmsTable,
        stats: &mut ImportStats,
        on_progress: &mut dyn FnMut(&ImportStats),
    ) -> Result<(), Error> {
        let groups = self.inventory.groups(table);
        stats.metrics = groups.iter().map(|group| group.metrics.len()).sum();
        let earliest_ms = lookback::earliest_ms(table, self.horizon_ms(table));
        let regular: Vec<&MetricGroup> = groups.iter().filter(|group| !group.is_transient()).collect();
        let regular_start_ms =
            lookback::start_ms(&mut self.client, table, &regular, earliest_ms, self.pass_start_ms).await?;

        let mut commit_interval = FIRST_COMMIT_INTERVAL;
        let mut last_commit = Instant::now();
        for group in &groups {
            // AMS keeps transient metrics in a table of their own, which has a longer TTL.
            let start_ms = if group.is_transient() { earliest_ms } else { regular_start_ms };
            self.copy_group(table, group, start_ms, stats, on_progress).await?;
            if last_commit.elapsed() > commit_interval {
                self.commit(table).await?;
                commit_interval = MAX_COMMIT_INTERVAL.min(2 * commit_interval);
                last_commit = Instant::now();
            }
        }
        Ok(())
    }

    /// Copies a group's rows from `start_ms` on, or from its checkpoints, and moves those on.
    async fn copy_group(
        &mut self,
        table: AmsTable,
        group: &MetricGroup,
        start_ms: i64,
        stats: &mut ImportStats,
        on_progress: &mut dyn FnMut(&ImportStats),
    ) -> Result<(), Error> {
        let step = table.row_step();
        let end_ms = step.ceil(self.pass_start_ms + SETTLING_MS);
        let settled_until_ms = step.floor(self.pass_start_ms - SETTLING_MS - 2 * step.ms());
        // `None` is the least value, so one metric without a checkpoint makes the whole group start over.
        let checkpoint = |listed: &ListedMetric| self.checkpoints.resume_from_ms(table, &listed.metric, start_ms);
        let resume_from_ms = group.metrics.iter().map(checkpoint).min().flatten();

        let too_old_before = stats.too_old_rows;
        let query = RangeQuery::new(table, group, resume_from_ms.unwrap_or(start_ms)..end_ms);
        let result = self.copy_range(query, stats, on_progress).await?;
        for ListedMetric { metric, .. } in &group.metrics {
            match result.failures.get(metric) {
                Some(cause) => stats.add_failure(metric, cause),
                // Without a checkpoint, a run with a longer retention asks for the dropped rows again.
                None if stats.too_old_rows > too_old_before => {}
                None => self.checkpoints.set(table, metric, start_ms..settled_until_ms),
            }
        }
        stats.series += result.series.len();
        stats.finished_metrics += group.metrics.len();
        if resume_from_ms.is_some() {
            stats.resumed_metrics += group.metrics.len();
        }
        Ok(())
    }

    async fn copy_raw_points(&mut self, time_ms: Range<i64>) -> Result<ImportStats, Error> {
        // Metrics and hosts may have appeared since the last pass.
        self.inventory = self.client.inventory(Retry::Yes).await?;
        let mut stats = ImportStats::default();
        for group in &self.inventory.groups(AmsTable::RAW) {
            let query = RangeQuery::new(AmsTable::RAW, group, time_ms.clone());
            for (metric, cause) in &self.copy_range(query, &mut stats, &mut |_| {}).await?.failures {
                stats.add_failure(metric, cause);
            }
        }
        Ok(stats)
    }

    /// Copies every row that `whole` asks for, splitting it as often as AMS needs.
    async fn copy_range<'g>(
        &mut self,
        whole: RangeQuery<'g>,
        stats: &mut ImportStats,
        on_progress: &mut dyn FnMut(&ImportStats),
    ) -> Result<GroupResult<'g>, Error> {
        let mut queries = vec![(whole, Retry::Yes)];
        let mut result = GroupResult::default();
        while let Some((query, retry)) = queries.pop() {
            if query.metrics.iter().all(|listed| result.failures.contains_key(&listed.metric)) {
                continue;
            }
            let retry = if self.failures_in_a_row < MAX_RETRIED_FAILURES { retry } else { Retry::No };
            let answer = if query.fits(self.client.row_limit()) {
                self.client.query(&query, retry).await
            } else {
                Err(QueryError::TooLarge)
            };
            let cause = match (answer, query.split()) {
                (Ok(reply), _) => {
                    self.failures_in_a_row = 0;
                    self.store_rows(query.table, reply.into_rows(&query), stats, &mut result).await?;
                    on_progress(stats);
                    continue;
                }
                (Err(QueryError::Fatal(error)), _) => return Err(error),
                (Err(QueryError::TooLarge), Some(halves)) => {
                    queries.extend(halves.map(|half| (half, retry)));
                    continue;
                }
                // One metric may be the cause, and the others should still come.
                (Err(QueryError::Failed(_)), Some(halves)) if query.metrics.len() > 1 => {
                    queries.extend(halves.map(|half| (half, Retry::No)));
                    continue;
                }
                (Err(QueryError::Failed(cause)), _) => cause.to_string(),
                (Err(QueryError::TooLarge), None) => "AMS refuses or may cut even one step of it".to_owned(),
            };
            self.failures_in_a_row += 1;
            result.failures.insert(&query.metrics[0].metric, cause);
        }
        Ok(result)
    }

    /// Counts the rows of one reply, and writes those that are within the archive's retention.
    async fn store_rows(
        &mut self,
        table: AmsTable,
        mut rows: Rows<'_>,
        stats: &mut ImportStats,
        result: &mut GroupResult<'_>,
    ) -> Result<(), Error> {
        let horizon_ms = self.horizon_ms(table);
        stats.empty_values += rows.empty_values;
        for (series, _) in &mut rows.series {
            stats.too_old_rows += series.points.extract_if(.., |row| row.start_ms < horizon_ms).count();
            let Some(first) = series.points.first() else { continue };
            stats.first_ms = Some(stats.first_ms.unwrap_or(i64::MAX).min(first.start_ms));
            stats.rows += series.points.len();
            result.series.insert((series.metric.clone(), series.host.clone()));
        }
        rows.series.retain(|(series, _)| !series.points.is_empty());
        self.writer.write(table, rows.series, &self.inventory).await?;
        if self.writer.is_full() {
            self.commit(table).await?;
        }
        Ok(())
    }

    /// The rows go first, so that a checkpoint never covers a row that is not in the archive.
    async fn commit(&mut self, table: AmsTable) -> Result<(), Error> {
        self.writer.commit(table).await?;
        self.checkpoints.save().await
    }

    /// The time from which the archive keeps the rows of `table`.
    fn horizon_ms(&self, table: AmsTable) -> i64 {
        self.store.querier().horizon_ms(table.level.step, self.pass_start_ms)
    }
}
