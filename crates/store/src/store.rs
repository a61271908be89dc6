//! Opening, running and closing the store of one cluster.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use archive::layout::metrics::POINTS;
use archive::{Location, Storage};
use clock::Clock;
use control::Backlog;
use delta::Table;
use samples::Sample;
use series::Point;

use crate::appender::Appender;
use crate::collectors::Collectors;
use crate::compactor::{Compactor, CompactorState};
use crate::data_dir::DataDir;
use crate::engine::compaction::fill_merge_cache;
use crate::engine::disk_usage::DiskUsage;
use crate::engine::limits::MemoryLimits;
use crate::engine::manifest::Manifest;
use crate::engine::peers::PeerSet;
use crate::error::Error;
use crate::points::compaction::unrolled_hours;
use crate::points::db::{ClusterStorage, Db, OpenOptions};
use crate::querier::{Querier, QuerierState};
use crate::sample_reader::SampleReader;

/// How often a read-only store looks for new commits.
const FOLLOW_INTERVAL: Duration = Duration::from_secs(10);
const FORGET_INTERVAL: Duration = Duration::from_mins(1);
/// Roughly the bytes of memory that the open tables take without their files.
const EMPTY_STORE_SIZE: usize = 300_000;
/// Roughly the bytes of memory that a file takes in its table's state and in the manifest.
const LISTED_FILE_SIZE: usize = 1500;

/// One cluster's metrics.
///
/// A writable store needs [`Self::run`] in a task of its own, and [`Self::close`] at the end. Dropping it without
/// that is like a crash: the next start replays the WAL.
pub struct Store {
    pub(crate) db: Db,
    querier: QuerierState,
    compactor: CompactorState,
}

impl Store {
    /// Opens the tables of `cluster`, creates those that are missing, and replays the WAL in `data_dir`.
    pub async fn open_writable(
        data_dir: DataDir,
        cluster: ClusterStorage,
        options: OpenOptions,
    ) -> Result<Self, Error> {
        Box::pin(Db::open_writable(data_dir, cluster, options)).await.map(Self::new)
    }

    /// Opens the tables in `storage` for queries. Such a store writes nothing, neither there nor on this machine.
    pub async fn open_read_only(storage: Arc<dyn Storage>, limits: MemoryLimits, clock: Clock) -> Result<Self, Error> {
        Db::open_read_only(storage, limits, clock).await.map(Self::new)
    }

    /// Whether a writable store was ever opened on `storage`.
    pub async fn exists_in(storage: &dyn Storage) -> Result<bool, Error> {
        Ok(Table::exists(storage, POINTS).await?)
    }

    fn new(db: Db) -> Self {
        Self {
            querier: QuerierState::new(&db.shared.limits),
            compactor: CompactorState::new(db.shared.clock.clone()),
            db,
        }
    }

    /// Writes points. In a read-only store, every write fails.
    pub fn appender(&self) -> Appender<'_> {
        Appender { db: &self.db }
    }

    /// Reads points and the index of series.
    pub fn querier(&self) -> Querier<'_> {
        Querier { db: &self.db, state: &self.querier }
    }

    /// Reads series as PromQL sees them. Call this on a runtime, which the reader then uses from any thread.
    pub fn sample_reader(&self, now_ms: i64) -> SampleReader<'_> {
        SampleReader::new(&self.db, now_ms)
    }

    /// Merges, rolls up and expires what is in the archive.
    pub fn compactor(&self) -> Compactor<'_> {
        Compactor { db: &self.db, state: &self.compactor }
    }

    /// Deals with the other collectors of the archive.
    pub fn peers(&self) -> Collectors<'_> {
        Collectors { db: &self.db }
    }

    /// Does the store's background work for ever.
    ///
    /// A writable store flushes and compacts about every minute, and keeps in touch with the other collectors. A
    /// read-only store only follows their commits.
    pub async fn run(&self) -> Infallible {
        let Ok(writer) = self.db.writer() else { return self.follow_commits().await };
        let shared = &self.db.shared;
        let outbox = &writer.ingester.outbox;
        self.db.tables.lock().await.keep_local_copies_in(outbox.clone());
        let files_of_hour = |hour_ms| shared.manifest().hours.get(&hour_ms).cloned().unwrap_or_default();
        let samples_of_hour = |hour_ms| shared.manifest().samples.get(&hour_ms).cloned().unwrap_or_default();
        tokio::select! {
            never = fill_merge_cache::<Sample>(&shared.sample_merge_cache, samples_of_hour, outbox, &shared.limits) => never,
            never = self.forget_silent_series() => never,
            never = writer.ingester.flush_periodically(|| self.db.commit()) => never,
            never = self.compactor().run_periodically() => never,
            never = fill_merge_cache::<Point>(&shared.merge_cache, files_of_hour, outbox, &shared.limits) => never,
            never = self.peers().run() => never,
        }
    }

    /// Refuses further points, flushes, and deletes this collector's heartbeat.
    ///
    /// If there is nothing to flush, this succeeds even while the archive is unreachable.
    pub async fn close(&self) -> Result<(), Error> {
        let Ok(writer) = self.db.writer() else { return Ok(()) };
        writer.ingester.close().await?;
        let has_batches = !self.db.shared.buffer.read().persisted.is_empty();
        if has_batches {
            self.db.commit().await?;
        }
        writer.ingester.losses.record().await?;
        self.peers().leave().await;
        Ok(())
    }

    /// Reads what other processes have committed.
    pub async fn refresh(&self) -> Result<(), Error> {
        self.db.refresh().await
    }

    /// Whether the store was opened with [`Self::open_read_only`].
    pub fn is_read_only(&self) -> bool {
        self.db.is_read_only()
    }

    /// The limits that the store was opened with.
    pub fn limits(&self) -> &MemoryLimits {
        &self.db.shared.limits
    }

    /// An estimate of the memory that a read-only store keeps for itself, in bytes.
    pub fn memory_size(&self) -> usize {
        let names = self.querier().with_index(|index| index.metrics.memory_size() + index.host_apps.memory_size());
        EMPTY_STORE_SIZE + names + self.db.shared.manifest().files().count() * LISTED_FILE_SIZE
    }

    /// The address of the folder of the tables.
    pub fn location(&self) -> &Location {
        self.db.storage.location()
    }

    /// The storage of the folder of the tables.
    pub fn storage(&self) -> Arc<dyn Storage> {
        self.db.storage.clone()
    }

    /// How full the WAL and its disk are. A read-only store has no WAL.
    pub fn wal_disk(&self) -> Option<DiskUsage> {
        DiskUsage::of(&self.db.writer().ok()?.data_dir.wal_dir()).ok()
    }

    /// The work that the store has yet to do, for `howdah status`.
    pub fn backlog(&self, now_ms: i64) -> Backlog {
        let shared = &self.db.shared;
        let unflushed_batches = shared.buffer.read().unflushed_batches();
        let compaction = self.compactor.status();
        Backlog {
            unflushed_batches,
            unrolled_hours: unrolled_hours(&shared.manifest(), now_ms),
            upkeep_failure: compaction.failure,
            held_expiry: compaction.held_expiry,
            losses: self.db.writer().map(|writer| writer.ingester.losses.unrecorded()).unwrap_or_default(),
            silent_collectors: shared.peers.get().map(PeerSet::silent_urls).unwrap_or_default(),
        }
    }

    async fn forget_silent_series(&self) -> Infallible {
        loop {
            tokio::time::sleep(FORGET_INTERVAL).await;
            let shared = self.db.shared.clone();
            let forget = move || {
                shared.active_series.forget_silent(shared.clock.now_ms());
                shared.count_active_series();
            };
            tokio::task::spawn_blocking(forget).await.ok();
        }
    }

    async fn follow_commits(&self) -> Infallible {
        let mut has_warned = false;
        loop {
            tokio::time::sleep(FOLLOW_INTERVAL).await;
            let outcome = self.refresh().await;
            if !has_warned && let Err(error) = &outcome {
                tracing::warn!("{error}; newer points are not shown meanwhile");
            }
            has_warned = outcome.is_err();
        }
    }
}
