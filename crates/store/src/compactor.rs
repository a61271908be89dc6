//! When compaction runs, and by what time it expires data. `points/compaction/` has what a round does.
//!
//! Messages and the manual call compaction "upkeep".

use std::convert::Infallible;
use std::time::Duration;

use clock::Clock;
use control::{CompactOptions, CompactionStats};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::engine::compaction::ClockJumpDetector;
use crate::engine::peers::PeerSet;
use crate::error::Error;
use crate::points::compaction::{Round, Trigger, run_round};
use crate::points::db::Db;

const ROUND_INTERVAL: Duration = Duration::from_mins(1);
/// A lasting failure would otherwise cost a whole merge every minute.
const RETRY_INTERVAL: Duration = Duration::from_mins(10);
/// A vacuum lists every table, so only some rounds include one.
const VACUUM_INTERVAL: Duration = Duration::from_hours(1);

/// Compacts a [`Store`](crate::Store).
#[derive(Clone, Copy)]
pub struct Compactor<'a> {
    pub(crate) db: &'a Db,
    pub(crate) state: &'a CompactorState,
}

pub(crate) struct CompactorState {
    /// Is held for the length of a round.
    running: tokio::sync::Mutex<()>,
    status: Mutex<Status>,
    clock_jumps: ClockJumpDetector,
}

/// What the last rounds have left for `howdah status` to report.
#[derive(Clone, Default)]
pub(crate) struct Status {
    pub failure: Option<String>,
    pub held_expiry: Option<String>,
}

impl CompactorState {
    pub fn new(clock: Clock) -> Self {
        Self {
            running: tokio::sync::Mutex::default(),
            status: Mutex::default(),
            clock_jumps: ClockJumpDetector::new(clock),
        }
    }

    pub fn status(&self) -> Status {
        self.status.lock().clone()
    }
}

impl Compactor<'_> {
    /// Flushes, and then merges, rolls up, expires and vacuums everything in the archive.
    pub async fn compact(self, options: &CompactOptions) -> Result<CompactionStats, Error> {
        self.compact_at(options, self.db.shared.clock.now_ms()).await
    }

    pub(crate) async fn compact_at(self, options: &CompactOptions, now_ms: i64) -> Result<CompactionStats, Error> {
        if options.drop_apps.is_empty() && options.drop_hosts.is_empty() {
            self.db.flush().await?;
        } else {
            // A collector that still held points of a dropped sender would bring its names back.
            self.db.flush_all().await?;
        }
        self.round(Trigger::Operator, options, now_ms, true).await
    }

    /// Runs a round every minute, unless another collector is the leader.
    pub(crate) async fn run_periodically(self) -> Infallible {
        let mut pause = ROUND_INTERVAL;
        let mut next_vacuum = Instant::now();
        loop {
            sleep(pause).await;
            // The detector needs regular readings even while another collector leads, since this one may take over.
            self.state.clock_jumps.has_jumped_ahead();
            self.db.repair_if_needed().await.ok();
            if !self.db.shared.peers.get().is_none_or(PeerSet::is_leader) {
                *self.state.status.lock() = Status::default();
                continue;
            }
            let vacuums = Instant::now() >= next_vacuum;
            if vacuums {
                next_vacuum = Instant::now() + VACUUM_INTERVAL;
            }
            let has_warned = self.state.status.lock().failure.is_some();
            let now_ms = self.db.shared.clock.now_ms();
            let outcome = self.round(Trigger::Timer, &CompactOptions::default(), now_ms, vacuums).await;
            if !has_warned && let Err(error) = &outcome {
                tracing::warn!("upkeep failed, and will be tried again: {error}");
            }
            pause = if outcome.is_ok() { ROUND_INTERVAL } else { RETRY_INTERVAL };
        }
    }

    /// Runs one round, and updates the status.
    pub(crate) async fn round(
        self,
        trigger: Trigger,
        options: &CompactOptions,
        now_ms: i64,
        vacuums: bool,
    ) -> Result<CompactionStats, Error> {
        let writer = self.db.writer()?;
        let _running = self.state.running.lock().await;
        let outcome = async {
            let storage = &*self.db.storage;
            if options.trust_clock {
                self.state.clock_jumps.reset();
                writer.trusted_time.set(storage, now_ms).await?;
            }
            let may_delete = !self.state.clock_jumps.has_jumped_ahead();
            if vacuums && may_delete {
                writer.trusted_time.sync(storage, now_ms).await?;
                if trigger == Trigger::Timer {
                    writer.trusted_time.rewind_to(storage, now_ms).await?;
                }
            }
            let expiry_ms = writer.trusted_time.read(now_ms).min(now_ms);
            let round = Round { db: self.db, writer, options, trigger, now_ms, expiry_ms, may_delete, vacuums };
            self.db.with_repair(|| Box::pin(run_round(&round))).await
        }
        .await;
        self.state.status.lock().update(&outcome, trigger, vacuums);
        outcome
    }
}

impl Status {
    fn update(&mut self, outcome: &Result<CompactionStats, Error>, trigger: Trigger, vacuumed: bool) {
        match outcome {
            Ok(stats) => {
                self.failure = None;
                // Only a round with a vacuum counts the files that are held back.
                if vacuumed {
                    // An operator who asked for the round sees the text in the reply.
                    let should_warn = self.held_expiry.is_none() && trigger == Trigger::Timer;
                    if should_warn && let Some(held_expiry) = &stats.held_expiry {
                        tracing::warn!("{held_expiry}");
                    }
                    self.held_expiry.clone_from(&stats.held_expiry);
                }
            }
            // This is a mistake in the operator's request, and not a failure of compaction.
            Err(Error::UnknownSender { .. }) => {}
            Err(error) => self.failure = Some(error.to_string()),
        }
    }
}
