//! The store's read operations.

use std::sync::Arc;

use control::peer::{Heartbeat, heartbeats};
use series::{Container, LAST_TIME_MS, Retention, Selection, Series, SeriesIndex, Step};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::Sender;
use tokio::task::block_in_place;

use crate::engine::files::QueryStats;
use crate::engine::limits::MemoryLimits;
use crate::error::Error;
use crate::points::containers;
use crate::points::db::Db;
use crate::points::level::Level;
use crate::points::query::{LastCache, Scan, ScanRequest, select_range};

/// `MemoryLimits::read_ahead_bytes` is based on this number.
const PARALLEL_QUERIES: usize = 4;

/// Reads from a [`Store`](crate::Store).
///
/// An answer includes every point that this collector or another has acknowledged. Methods that take `now_ms` apply
/// retention as of that time, so that all reads of one request agree.
#[derive(Clone, Copy)]
pub struct Querier<'a> {
    pub(crate) db: &'a Db,
    pub(crate) state: &'a QuerierState,
}

pub(crate) struct QuerierState {
    last_cache: LastCache,
    permits: Semaphore,
}

impl QuerierState {
    pub fn new(limits: &MemoryLimits) -> Self {
        Self { last_cache: LastCache::new(limits.last_cache_bytes()), permits: Semaphore::new(PARALLEL_QUERIES) }
    }
}

impl Querier<'_> {
    /// Returns the selected series that have points, each in time order.
    ///
    /// This fails if a collector that may hold some of the points does not answer.
    pub async fn select(self, selection: Selection, now_ms: i64) -> Result<Vec<Series>, Error> {
        let end_ms = selection.time_ms.as_ref().map_or(LAST_TIME_MS, |time_ms| time_ms.end);
        let step = selection.step;
        self.require_all_points(step, end_ms)?;
        let found = self.select_reachable(selection, now_ms).await?;
        // A collector may have gone silent during the read, and was then left out.
        self.require_all_points(step, end_ms)?;
        Ok(found)
    }

    /// Like [`Self::select`], but leaves out the points of collectors that do not answer. It is meant for howdah's
    /// own monitoring, which must go on during such an outage.
    pub async fn select_reachable(self, selection: Selection, now_ms: i64) -> Result<Vec<Series>, Error> {
        let _permit = self.state.permits.acquire().await;
        self.read(|| match &selection.time_ms {
            Some(time_ms) => select_range(&self.db.shared, &selection, time_ms, now_ms),
            None => self.state.last_cache.select(&self.db.shared, &selection, now_ms),
        })
        .await
    }

    /// Takes a snapshot of one level's rows, to be read in parts. The work of reading them is added to `stats`.
    pub async fn scan(self, request: ScanRequest, stats: Arc<QueryStats>, now_ms: i64) -> Result<Scan, Error> {
        // A scan cannot start over once it has yielded rows, so damage that an earlier one has found is repaired here.
        self.db.repair_if_needed().await?;
        self.require_all_points(request.level.step, request.time_ms.end)?;
        let scan = self.read(|| Scan::new(&self.db.shared, &request, stats.clone(), now_ms)).await?;
        self.require_all_points(request.level.step, request.time_ms.end)?;
        Ok(scan)
    }

    /// Sends the last report of each container that is within its retention, an hour at a time and in no order.
    ///
    /// This uses about `memory` bytes at most, and as much again to read ahead. If the ids of all containers need more,
    /// it reads the files several times, each time for a share of the containers.
    pub async fn scan_containers(self, memory: usize, now_ms: i64, to: &Sender<Vec<Container>>) -> Result<(), Error> {
        containers::scan(self.db, memory, now_ms, to).await
    }

    /// Fails if a collector that does not answer may hold points that affect the rows at `step` before `end_ms`.
    pub fn require_all_points(self, step: Step, end_ms: i64) -> Result<(), Error> {
        self.db.shared.require_all_points(step, end_ms)
    }

    /// Learns the series that other collectors have been sent, and which collectors are gone or back. Call this
    /// before planning a query with [`Self::with_index`].
    pub async fn sync_with_peers(self) {
        if let Some(peers) = self.db.shared.peers.get() {
            peers.sync(self.db).await;
        }
    }

    /// The collectors whose unflushed points are missing from answers. A read-only store asks no collector, and a
    /// writable one asks all.
    pub async fn unqueried_collectors(self) -> Result<Vec<Heartbeat>, Error> {
        if self.db.is_read_only() { Ok(heartbeats(&*self.db.storage).await?) } else { Ok(Vec::new()) }
    }

    /// Calls `look` with the index of all metrics and hosts. An append with a new series waits until it returns.
    pub fn with_index<T>(self, look: impl FnOnce(&SeriesIndex) -> T) -> T {
        look(self.db.shared.catalog.read().index())
    }

    /// The retention that is stored in the archive.
    pub fn retention(self) -> Retention {
        self.db.shared.retention()
    }

    /// The oldest time for which points are kept at `step`.
    pub fn horizon_ms(self, step: Step, now_ms: i64) -> i64 {
        self.db.shared.horizon_ms(step, now_ms)
    }

    /// The time before which `level` has no rows while a coarser level has imported ones, or zero if there is none.
    pub fn coarser_until_ms(self, level: Level) -> i64 {
        self.db.shared.buffer.read().manifest.coarser_until_ms(level)
    }

    /// When points last reached the archive, in Unix milliseconds.
    pub fn last_upload_ms(self) -> Option<i64> {
        self.db.shared.manifest().last_upload_ms()
    }

    /// The time of the newest point or sample, in Unix milliseconds.
    pub fn newest_point_ms(self) -> Option<i64> {
        let stages = self.db.shared.buffer.read();
        let tables = [&stages.manifest.hours, &stages.manifest.samples];
        let newest_hour = tables.into_iter().filter_map(|hours| hours.values().next_back()).flatten();
        let in_files = stages.persisted_files().chain(newest_hour).filter_map(|file| file.last_ms());
        let in_heads = stages
            .heads
            .iter()
            .filter_map(|head| head.newest_ms().max(head.samples.time_ms().map(|time_ms| time_ms.end - 1)));
        in_files.chain(in_heads).max()
    }

    /// Runs the blocking `read`, and runs it again after a repair, or if a peer has left or moved on meanwhile.
    ///
    /// It blocks in place, because a hand-over to another thread and back would take as long as a small query.
    async fn read<T>(self, read: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
        let attempt = || async {
            match block_in_place(&read) {
                Err(Error::Peer { .. } | Error::SilentCollector { .. }) => {}
                outcome => return outcome,
            }
            self.sync_with_peers().await;
            block_in_place(&read)
        };
        self.db.with_repair(attempt).await
    }
}
