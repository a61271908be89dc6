//! The state in memory that appends, queries and background jobs share. Using it never waits for the archive.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use clock::Clock;
use parking_lot::RwLock;
use series::{LAST_TIME_MS, Report, Retention, SLICE_MARGIN_MS, Step};

use super::catalog::Catalog;
use super::head::PointsHead;
use super::manifest::PointsManifest;
use super::record::WalRecord;
use crate::engine::buffer::WriteBuffer;
use crate::engine::files::FileReader;
use crate::engine::head::Head;
use crate::engine::limits::MemoryLimits;
use crate::engine::peers::PeerSet;
use crate::engine::query::MergeCache;
use crate::engine::wal::{Applier, SealedSegments};
use crate::error::Error;
use crate::labelled::active::ActiveSeries;

const NAMES_PACKED_AT_ONCE: usize = 10_000;

pub(crate) struct Shared {
    pub buffer: Arc<WriteBuffer<PointsHead, PointsManifest>>,
    pub catalog: RwLock<Catalog>,
    /// The memory of the catalog that the requests in progress have reserved for new series.
    pub reserved_index_bytes: AtomicUsize,
    pub merge_cache: MergeCache,
    pub active_series: Arc<ActiveSeries>,
    pub sample_merge_cache: MergeCache,
    /// Is set once the store has joined the archive's collectors.
    pub peers: OnceLock<PeerSet>,
    pub limits: MemoryLimits,
    pub clock: Clock,
}

impl Shared {
    pub fn new(limits: MemoryLimits, clock: Clock) -> Self {
        Self {
            buffer: Arc::new(WriteBuffer::new(limits.buffer_bytes())),
            catalog: RwLock::new(Catalog::new(limits.name_limits())),
            reserved_index_bytes: AtomicUsize::new(0),
            merge_cache: MergeCache::default(),
            active_series: Arc::default(),
            sample_merge_cache: MergeCache::default(),
            peers: OnceLock::new(),
            limits,
            clock,
        }
    }

    pub fn manifest(&self) -> Arc<PointsManifest> {
        self.buffer.manifest()
    }

    pub fn retention(&self) -> Retention {
        self.buffer.read().manifest.settings.retention
    }

    /// The oldest time for which points are kept at `step`.
    pub fn horizon_ms(&self, step: Step, now_ms: i64) -> i64 {
        self.buffer.read().manifest.settings.horizon_ms(step, now_ms)
    }

    pub fn bulk_reader(&self) -> FileReader {
        FileReader::bulk(self.limits.cache.clone())
    }

    /// The most memory for active labelled series. They share that of AMS's metrics, and leave those a quarter of it.
    pub fn max_active_bytes(&self) -> usize {
        let limit = self.limits.name_limits().metrics;
        limit.saturating_sub(self.catalog.read().index().metrics.memory_size().max(limit / 4))
    }

    /// Tells the catalog how much of its memory the active labelled series take.
    pub fn count_active_series(&self) {
        let bytes = self.active_series.size();
        if self.catalog.read().lent_bytes != bytes {
            self.catalog.write().lent_bytes = bytes;
        }
    }

    /// Adds the metrics and hosts of `reports` to the catalog.
    pub fn register(&self, reports: &[Report]) {
        if !reports.is_empty() {
            let now_ms = self.clock.now_ms();
            let mut catalog = self.catalog.write();
            reports.iter().for_each(|report| catalog.register(report, now_ms));
        }
    }

    /// Gives back the memory of the names that have gone silent. Posts get their turn between its steps.
    pub async fn pack_silent_names(&self) {
        let is_crowded = self.catalog.read().is_crowded();
        while self.catalog.write().pack_silent_names(is_crowded, NAMES_PACKED_AT_ONCE, self.clock.now_ms()) > 0 {
            tokio::task::yield_now().await;
        }
        self.catalog.write().shrink_to_fit();
    }

    /// Fails if a collector that does not answer may hold points that affect the rows at `step` before `end_ms`.
    pub fn require_all_points(&self, step: Step, end_ms: i64) -> Result<(), Error> {
        let Some(peers) = self.peers.get() else { return Ok(()) };
        // A row covers its whole step, and a gap at its end is filled from the points that follow.
        let needed_until_ms = step.ceil(end_ms.clamp(0, LAST_TIME_MS)) + SLICE_MARGIN_MS;
        let retention = self.retention();
        // A collector accepts late points for as long as raw points are kept, so only older times are safe. No later
        // time is safe either, since a collector that is merely cut off from this one may still be taking posts.
        peers.require_live(|heartbeat_ms| {
            // It may have accepted its oldest unflushed point as early as the day before its last heartbeat.
            let accepted_ms = heartbeat_ms - Step::Day.ms();
            needed_until_ms > retention.horizon_ms(Step::Raw, accepted_ms)
        })
    }
}

impl Applier<WalRecord> for Arc<Shared> {
    fn apply(&self, record: WalRecord) {
        let possibly_new = self.buffer.write().heads.active.insert(record);
        self.register(&possibly_new);
    }

    fn end_group(&self) {
        self.buffer.request_flush_if_full();
    }

    fn seal(&self, sealed: SealedSegments) {
        self.buffer.write().heads.freeze(sealed);
    }
}
