//! The write buffer tracks each acknowledged record on its way from the head to the archive.
//!
//! All stages are under one lock, and a record enters its next stage before it leaves the last. So a query that holds
//! the lock finds every record in at least one stage, and the merge drops any row that it finds twice.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::Notify;

use crate::engine::batch::Batch;
use crate::engine::files::SeriesFile;
use crate::engine::head::{Head, Heads};
use crate::engine::manifest::Manifest;
use crate::error::Error;

/// How many committed batches stay readable for other collectors whose manifest is behind. They refresh about as
/// often as this collector flushes, so a few are enough.
const KEPT_COMMITTED_BATCHES: usize = 8;
/// Hadoop's sinks wait 10 s for a reply and never retry, so an append waits this long for room before it is refused.
const ROOM_TIMEOUT: Duration = Duration::from_secs(8);
const ROOM_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct WriteBuffer<H, M> {
    stages: RwLock<Stages<H, M>>,
    /// A head of this many bytes is flushed at once, without waiting for the interval.
    max_head_bytes: usize,
    flush_wanted: Notify,
}

/// The stages, in the order in which a record passes through them.
#[derive(Default)]
pub(crate) struct Stages<H, M> {
    pub heads: Heads<H>,
    /// The batches that wait in the outbox for their commit, oldest first.
    pub persisted: VecDeque<Arc<Batch>>,
    /// The last few committed batches, oldest first. Each comes with a version of the table that includes it.
    committed: VecDeque<(u64, Arc<Batch>)>,
    /// This version of the table includes every row of this collector that is in none of the stages above.
    pub settled_version: u64,
    pub manifest: Arc<M>,
}

impl<H: Head, M: Manifest> WriteBuffer<H, M> {
    pub fn new(max_head_bytes: usize) -> Self {
        Self { stages: RwLock::default(), max_head_bytes, flush_wanted: Notify::new() }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Stages<H, M>> {
        self.stages.read()
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, Stages<H, M>> {
        self.stages.write()
    }

    pub fn manifest(&self) -> Arc<M> {
        self.read().manifest.clone()
    }

    pub fn request_flush_if_full(&self) {
        if self.read().heads.active.size() >= self.max_head_bytes {
            self.flush_wanted.notify_waiters();
        }
    }

    /// Returns when a full head asks to be flushed.
    pub async fn flush_requested(&self) {
        self.flush_wanted.notified().await;
    }

    /// Holds back an append while the heads take more than twice the memory of a full one.
    pub async fn wait_for_room(&self) -> Result<(), Error> {
        let room = async {
            while self.read().heads.iter().map(H::size).sum::<usize>() > 2 * self.max_head_bytes {
                self.flush_wanted.notify_waiters();
                tokio::time::sleep(ROOM_POLL_INTERVAL).await;
            }
        };
        tokio::time::timeout(ROOM_TIMEOUT, room).await.map_err(|_| Error::Busy)
    }
}

impl<H: Head, M: Manifest> Stages<H, M> {
    /// The number of sealed parts of the WAL that are not in the archive.
    pub fn unflushed_batches(&self) -> usize {
        self.heads.frozen.len() + self.persisted.len()
    }

    /// The batches that this `version` of the table may lack.
    pub fn batches_after(&self, version: u64) -> impl Iterator<Item = &Arc<Batch>> {
        let newer = self.committed.iter().filter(move |(included_in, _)| *included_in > version);
        newer.map(|(_, batch)| batch).chain(&self.persisted)
    }

    /// The files of series that wait in the outbox.
    pub fn persisted_files(&self) -> impl Iterator<Item = &Arc<SeriesFile>> {
        self.persisted.iter().flat_map(|batch| batch.series_files())
    }

    /// The committed files of series, followed by those in the outbox.
    pub fn all_files(&self) -> impl Iterator<Item = &Arc<SeriesFile>> {
        self.manifest.files().chain(self.persisted_files())
    }

    /// Moves the oldest persisted batch to the committed ones. The manifest must already include it.
    pub fn mark_oldest_as_committed(&mut self) {
        if let Some(batch) = self.persisted.pop_front() {
            self.committed.push_back((self.manifest.version(), batch));
        }
        if self.committed.len() > KEPT_COMMITTED_BATCHES {
            self.settled_version = self.committed.pop_front().map_or(0, |(version, _)| version);
        }
    }
}
