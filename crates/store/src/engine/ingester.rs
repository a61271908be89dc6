//! The write path, from an append to the commit in the archive. Start reading the engine here.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use clock::Clock;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, timeout_at};

use crate::data_dir::DataDir;
use crate::engine::blocking::run_blocking;
use crate::engine::buffer::WriteBuffer;
use crate::engine::flush::{Committer, Destination, Outbox, Persist, persist};
use crate::engine::losses::Losses;
use crate::engine::manifest::Manifest;
use crate::engine::wal::{self, Applier};
use crate::error::Error;

/// A point is promised to be in the archive within about a minute, and this leaves 10 s for the upload.
const FLUSH_INTERVAL: Duration = Duration::from_secs(50);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// Owns the WAL and the outbox of a writable store, and moves records through the stages of its write buffer.
pub(crate) struct Ingester<H: Persist, M> {
    pub buffer: Arc<WriteBuffer<H, M>>,
    pub outbox: Arc<Outbox>,
    pub losses: Losses,
    wal: wal::Writer<H::Record>,
    /// Is held while frozen heads are encoded, so that each is encoded once and in order.
    persisting: Mutex<()>,
    committer: Committer,
}

impl<H: Persist, M: Manifest> Ingester<H, M> {
    /// Starts the WAL, and replays the segments that an earlier process has left into the outbox.
    ///
    /// `applier` must insert each record into the active head of `buffer`, and freeze that head at each seal.
    pub async fn start(
        data_dir: &DataDir,
        buffer: Arc<WriteBuffer<H, M>>,
        applier: impl Applier<H::Record> + Clone,
        losses: Losses,
        max_wal_bytes: u64,
        clock: Clock,
    ) -> Result<Self, Error> {
        let wal_dir = data_dir.wal_dir();
        let segments = wal::segment_numbers(&wal_dir)?;
        let last_segment = segments.last().copied().unwrap_or(0);
        let ingester = Self {
            buffer,
            wal: wal::Writer::start(&wal_dir, last_segment, max_wal_bytes, applier.clone())?,
            outbox: Arc::new(Outbox::create_empty(data_dir.outbox_dir(), clock)?),
            losses,
            persisting: Mutex::default(),
            committer: Committer::default(),
        };
        // Each segment is persisted before the next is read, so a long outage's backlog never has to fit in memory.
        for number in segments {
            let (sealed, records) = wal::replay(&wal_dir, number, &ingester.losses)?;
            records.into_iter().for_each(|record| applier.apply(record));
            applier.seal(sealed);
            ingester.persist_frozen_heads().await?;
        }
        // If this fails, the first flush tries again and reports why.
        ingester.losses.record().await.ok();
        Ok(ingester)
    }

    /// Returns once the record is durable in the WAL and visible in the head.
    pub async fn append(&self, record: H::Record) -> Result<(), Error> {
        self.buffer.wait_for_room().await?;
        self.wal.append(record).await
    }

    /// The first half of a flush: writes all acknowledged records to the outbox as Parquet. It needs no archive.
    pub async fn seal_and_persist(&self) -> Result<(), Error> {
        // Earlier heads are persisted even if the WAL is already closed.
        let sealed = self.wal.seal().await;
        sealed.and(self.persist_frozen_heads().await)
    }

    /// The second half of a flush: commits the batches in the outbox, and trims the WAL behind each.
    pub async fn commit(&self, tables: &mut impl Destination) -> Result<(), Error> {
        self.committer.commit_persisted(&self.buffer, tables, &self.losses).await
    }

    /// Refuses all further appends, and writes the acknowledged records to the outbox.
    pub async fn close(&self) -> Result<(), Error> {
        self.wal.close().await?;
        self.persist_frozen_heads().await
    }

    /// Flushes at the flush interval, and whenever the head is full. `commit` must call [`Self::commit`].
    ///
    /// The two halves run independently, so while the archive is unreachable, batches wait on disk and not in memory.
    pub async fn flush_periodically<F: Future<Output = Result<(), Error>>>(
        &self,
        commit: impl Fn() -> F,
    ) -> Infallible {
        let persisted = Notify::new();
        let keep_persisting = async {
            let mut last_start = Instant::now();
            loop {
                timeout_at(last_start + FLUSH_INTERVAL, self.buffer.flush_requested()).await.ok();
                last_start = Instant::now();
                retry_until_ok(|| self.seal_and_persist()).await;
                persisted.notify_one();
            }
        };
        let keep_committing = async {
            loop {
                retry_until_ok(&commit).await;
                persisted.notified().await;
            }
        };
        tokio::select! {
            never = keep_persisting => never,
            never = keep_committing => never,
        }
    }

    async fn persist_frozen_heads(&self) -> Result<(), Error> {
        let _persisting = self.persisting.lock().await;
        loop {
            let Some((sealed, head)) = self.buffer.read().heads.frozen.front().cloned() else { return Ok(()) };
            let outbox = self.outbox.clone();
            let batch = run_blocking("encode points", move || persist(&*head, sealed, &outbox)).await?;
            let head = {
                let mut stages = self.buffer.write();
                stages.persisted.push_back(Arc::new(batch));
                stages.heads.frozen.pop_front()
            };
            // Freeing a full head takes too long to do under the lock.
            tokio::task::spawn_blocking(|| drop(head));
        }
    }
}

/// Warns only of the first failure, and says when the trouble is over.
async fn retry_until_ok<F: Future<Output = Result<(), Error>>>(attempt: impl Fn() -> F) {
    let Err(error) = attempt().await else { return };
    tracing::warn!("{error}; points wait in the data directory");
    loop {
        sleep(RETRY_INTERVAL).await;
        if attempt().await.is_ok() {
            return tracing::info!("points are flushed again");
        }
    }
}
