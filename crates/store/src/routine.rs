//! What the store does unasked: flushes and upkeep.

use std::convert::Infallible;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use archive::disk::blocking;
use chrono::Utc;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use crate::digests::keep_digesting;
use crate::peers::Peers;
use crate::upkeep::{Tending, Upkeep};
use crate::{CompactOptions, CompactionStats, Error, Store};

/// Leaves time for the upload within the promised minute.
const FLUSH_INTERVAL: Duration = Duration::from_secs(50);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
const FOLLOWING_INTERVAL: Duration = Duration::from_secs(10);
const UPKEEP_INTERVAL: Duration = Duration::from_mins(1);
/// A failure that lasts would otherwise cost a whole merge every minute.
const UPKEEP_RETRY_INTERVAL: Duration = Duration::from_mins(10);
const SWEEP_INTERVAL: Duration = Duration::from_hours(1);

/// What the last rounds of upkeep have left for `status` to tell.
#[derive(Clone, Default)]
pub(crate) struct UpkeepState {
    pub failure: Option<String>,
    pub held_expiry: Option<String>,
}

impl Store {
    /// Returns once every point that was acknowledged before the call is committed to the archive, and every
    /// loss that has been noticed is recorded there.
    pub async fn flush(&self) -> Result<(), Error> {
        self.seal_and_pack().await?;
        self.upload().await
    }

    /// Refuses further points, flushes and signs off. With nothing to flush it does not need the archive.
    pub async fn close(&self) -> Result<(), Error> {
        let Ok(recorder) = self.recorder() else { return Ok(()) };
        recorder.wal.close().await?;
        self.pack().await?;
        if !self.shared.read().packed.is_empty() {
            self.upload().await?;
        }
        recorder.losses.record().await?;
        self.leave().await;
        Ok(())
    }

    /// Flushes, and then merges, rolls up, expires and sweeps all that is in the archive.
    pub async fn compact(&self, options: &CompactOptions, now_ms: i64) -> Result<CompactionStats, Error> {
        if options.drop_apps.is_empty() && options.drop_hosts.is_empty() {
            self.flush().await?;
        } else {
            // A collector that still held points of a dropped sender would bring its names back.
            self.flush_all().await?;
        }
        self.round_of_upkeep(Tending::Everything, options, now_ms, true).await
    }

    /// Flushes and tends about every minute, for ever. While the archive is away, batches wait on disk.
    /// A view only follows what others commit.
    pub async fn run(&self) -> Infallible {
        let Ok(recorder) = self.recorder() else { return self.follow().await };
        let outbox = recorder.outbox.lock().await.clone();
        self.tables.lock().await.copy_recent_files_to(outbox.clone());
        let packed = Notify::new();
        let packer = async {
            let mut due = Instant::now();
            loop {
                timeout_at(due + FLUSH_INTERVAL, self.shared.head_is_full.notified()).await.ok();
                due = Instant::now();
                persist(|| self.seal_and_pack()).await;
                packed.notify_one();
            }
        };
        let uploader = async {
            loop {
                persist(|| self.upload()).await;
                packed.notified().await;
            }
        };
        tokio::select! {
            never = packer => never,
            never = uploader => never,
            never = self.keep_tending() => never,
            never = keep_digesting(&self.shared, outbox) => never,
            never = self.keep_in_touch() => never,
        }
    }

    /// Picks up what others have committed.
    pub async fn refresh(&self) -> Result<(), Error> {
        Box::pin(self.tables.lock().await.refresh(&self.shared)).await
    }

    async fn follow(&self) -> Infallible {
        let mut has_failed = false;
        loop {
            sleep(FOLLOWING_INTERVAL).await;
            let outcome = self.refresh().await;
            if let Some(error) = outcome.as_ref().err().filter(|_| !has_failed) {
                tracing::warn!("{error}; newer points are not shown meanwhile");
            }
            has_failed = outcome.is_err();
        }
    }

    async fn seal_and_pack(&self) -> Result<(), Error> {
        self.recorder()?.wal.seal().await.and(self.pack().await)
    }

    pub(crate) async fn pack(&self) -> Result<(), Error> {
        let outbox = self.recorder()?.outbox.lock().await;
        loop {
            let Some((sealed, head)) = self.shared.read().frozen.front().cloned() else { return Ok(()) };
            let outbox = outbox.clone();
            let packed = blocking(move || Ok(outbox.pack(sealed, &head))).await;
            let batch = Arc::new(packed.map_err(|cause| archive::Error::io("encode points", &cause))??);
            let head = {
                let mut stages = self.shared.write();
                stages.packed.push_back(batch);
                stages.frozen.pop_front()
            };
            // Freeing a full head takes too long to do under the lock.
            tokio::task::spawn_blocking(|| drop(head));
        }
    }

    async fn upload(&self) -> Result<(), Error> {
        let losses = &self.recorder()?.losses;
        let upload = || async { Box::pin(self.tables.lock().await.upload(&self.shared, losses)).await };
        let uploaded = self.with_mending(upload).await;
        // Neither waits for the other, since only one of their folders may be closed to us.
        uploaded.and(losses.record().await)
    }

    async fn keep_tending(&self) -> Infallible {
        let (mut pause, mut next_sweep) = (UPKEEP_INTERVAL, Instant::now());
        loop {
            sleep(pause).await;
            // Also while another does the upkeep, so that the clock has a past when it is our turn.
            self.clock.has_leapt_ahead();
            self.mend_if_needed().await.ok();
            if !self.shared.peers.get().is_none_or(Peers::is_first) {
                *self.upkeep_state() = UpkeepState::default();
                continue;
            }
            let sweeps = Instant::now() >= next_sweep;
            if sweeps {
                next_sweep = Instant::now() + SWEEP_INTERVAL;
            }
            let has_failed = self.upkeep_state().failure.is_some();
            let outcome = self
                .round_of_upkeep(Tending::Settled, &CompactOptions::default(), Utc::now().timestamp_millis(), sweeps)
                .await;
            if let Some(error) = outcome.as_ref().err().filter(|_| !has_failed) {
                tracing::warn!("upkeep failed, and will be tried again: {error}");
            }
            pause = if outcome.is_ok() { UPKEEP_INTERVAL } else { UPKEEP_RETRY_INTERVAL };
        }
    }

    pub(crate) async fn round_of_upkeep(
        &self,
        tending: Tending,
        options: &CompactOptions,
        now_ms: i64,
        sweeps: bool,
    ) -> Result<CompactionStats, Error> {
        let recorder = self.recorder()?;
        let _alone = self.tending.lock().await;
        let round = async {
            let storage = self.storage().await;
            if options.trust_clock {
                self.clock.trust();
                recorder.trusted_time.set(&*storage, now_ms).await?;
            }
            let may_delete = !self.clock.has_leapt_ahead();
            if sweeps && may_delete {
                recorder.trusted_time.share(&*storage, now_ms).await?;
                if tending == Tending::Settled {
                    recorder.trusted_time.go_back_to(&*storage, now_ms).await?;
                }
            }
            let expiry_ms = recorder.trusted_time.read(now_ms).min(now_ms);
            let upkeep = Upkeep {
                shared: &self.shared,
                tables: &self.tables,
                recorder,
                options,
                tending,
                now_ms,
                expiry_ms,
                may_delete,
            };
            self.with_mending(|| Box::pin(upkeep.run(sweeps))).await
        };
        let outcome = round.await;
        let mut state = self.upkeep_state();
        match &outcome {
            Ok(tended) => {
                state.failure = None;
                if sweeps {
                    let is_new = state.held_expiry.is_none() && tending == Tending::Settled;
                    tended.held_expiry.iter().filter(|_| is_new).for_each(|hold| tracing::warn!("{hold}"));
                    state.held_expiry.clone_from(&tended.held_expiry);
                }
            }
            // The operator has been told, and nothing is wrong with the upkeep.
            Err(Error::UnknownSender { .. }) => {}
            Err(error) => state.failure = Some(error.to_string()),
        }
        outcome
    }

    pub(crate) fn upkeep_state(&self) -> MutexGuard<'_, UpkeepState> {
        self.upkeep_state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Tries until it works, and warns once.
async fn persist<F: Future<Output = Result<(), Error>>>(attempt: impl Fn() -> F) {
    let Err(error) = attempt().await else { return };
    tracing::warn!("{error}; points wait in the data directory");
    loop {
        sleep(RETRY_INTERVAL).await;
        if attempt().await.is_ok() {
            return tracing::info!("points are flushed again");
        }
    }
}
