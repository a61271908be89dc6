//! Who may transfer when: bounds on memory and bandwidth, and small files ahead of large ones.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

const TURNS_PER_LANE: u32 = 16;
/// A storage holds a body in pieces of this size, so the memory of a larger transfer does not grow with it.
const LARGE_LEN: u64 = 5 * 1024 * 1024;
const SMALL_BUDGET: usize = 10 * 1024 * 1024;
/// Under a bandwidth cap, transfers take turns in slices of this size.
const SLICE_LEN: u64 = 64 * 1024;

/// Shared by all mirrors of a process. Live logs have a lane of their own, so that no backlog can
/// delay them.
pub struct Throttle {
    live: Lane,
    backlog: Lane,
    small_bytes: Arc<Semaphore>,
    bytes_per_second: AtomicU64,
    next_slice: Mutex<Instant>,
    is_draining: AtomicBool,
    announced: AtomicU64,
    sent: AtomicU64,
}

struct Lane {
    turns: Arc<Semaphore>,
    large_slot: Arc<Semaphore>,
}

/// Bytes to send, for a progress bar.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Found waiting by listings so far.
    pub announced: u64,
    /// Handed to a destination so far.
    pub sent: u64,
}

/// A unit's right to work.
pub(crate) struct Turn {
    lanes: Arc<Throttle>,
    large_slot: Arc<Semaphore>,
    permit: Option<OwnedSemaphorePermit>,
    is_large: bool,
}

impl Default for Throttle {
    fn default() -> Self {
        let lane = || Lane {
            turns: Arc::new(Semaphore::new(TURNS_PER_LANE as usize)),
            large_slot: Arc::new(Semaphore::new(1)),
        };
        Self {
            live: lane(),
            backlog: lane(),
            small_bytes: Arc::new(Semaphore::new(SMALL_BUDGET)),
            bytes_per_second: AtomicU64::new(0),
            next_slice: Mutex::new(Instant::now()),
            is_draining: AtomicBool::new(false),
            announced: AtomicU64::new(0),
            sent: AtomicU64::new(0),
        }
    }
}

impl Throttle {
    /// Caps the average rate of all transfers together, or lifts the cap.
    pub fn limit_bandwidth(&self, bytes_per_second: Option<NonZeroU64>) {
        self.bytes_per_second.store(bytes_per_second.map_or(0, NonZeroU64::get), Ordering::Relaxed);
    }

    /// From now on there is no cap, and large transfers give way to small ones.
    pub fn begin_drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    /// What has been found and sent.
    pub fn traffic(&self) -> Traffic {
        Traffic { announced: self.announced.load(Ordering::Relaxed), sent: self.sent.load(Ordering::Relaxed) }
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    pub(crate) fn announce(&self, len: u64) {
        self.announced.fetch_add(len, Ordering::Relaxed);
    }

    pub(crate) async fn turn(self: Arc<Self>, is_live: bool) -> Turn {
        let lane = if is_live { &self.live } else { &self.backlog };
        let (permit, large_slot) = (lane.turns.clone().acquire_owned().await.ok(), lane.large_slot.clone());
        Turn { lanes: self, large_slot, permit, is_large: false }
    }
}

impl Turn {
    /// Waits for the memory to send `len` bytes. It is reserved while the result is held.
    pub async fn reserve(&mut self, len: u64) -> Option<OwnedSemaphorePermit> {
        if len > LARGE_LEN && !self.is_large {
            // Given up first, so that large files in the queue keep no small one out.
            self.permit = None;
            self.permit = self.large_slot.clone().acquire_owned().await.ok();
            self.is_large = true;
        }
        let len = u32::try_from(len).ok().filter(|_| !self.is_large)?;
        self.lanes.small_bytes.clone().acquire_many_owned(len).await.ok()
    }

    /// Waits until `len` more bytes may be sent.
    pub async fn admit(&self, len: u64) {
        let lanes = &self.lanes;
        if self.is_large && lanes.is_draining() {
            for lane in [&lanes.live, &lanes.backlog] {
                drop(lane.turns.acquire_many(TURNS_PER_LANE).await);
            }
        }
        for start in (0..len).step_by(SLICE_LEN as usize) {
            let (rate, slice_len) = (lanes.bytes_per_second.load(Ordering::Relaxed), SLICE_LEN.min(len - start));
            lanes.sent.fetch_add(slice_len, Ordering::Relaxed);
            if rate == 0 || lanes.is_draining() {
                continue;
            }
            let mut next_slice = lanes.next_slice.lock().await;
            let cost = Duration::from_nanos(slice_len * 1_000_000_000 / rate);
            // A little credit, or the timer's rounding would lower the rate.
            let credit = Instant::now().checked_sub(Duration::from_millis(50)).unwrap_or(*next_slice);
            *next_slice = credit.max(*next_slice) + cost;
            tokio::time::sleep_until(*next_slice).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_cap_holds_for_all_transfers_together() {
        let lanes = Arc::new(Throttle::default());
        lanes.limit_bandwidth(NonZeroU64::new(1_000_000));
        let (a, b) = (lanes.clone().turn(true).await, lanes.clone().turn(false).await);
        let start = Instant::now();
        tokio::join!(a.admit(6_000_000), b.admit(4_000_000));
        assert_eq!(start.elapsed().as_secs_f64().round().to_string(), "10");
    }

    #[tokio::test]
    async fn large_files_keep_no_small_one_out() {
        let lanes = Arc::new(Throttle::default());
        for _ in 0..2 * TURNS_PER_LANE {
            let mut turn = lanes.clone().turn(false).await;
            tokio::spawn(async move {
                turn.reserve(5 << 30).await;
                std::future::pending::<()>().await;
            });
        }
        let mut small = lanes.clone().turn(false).await;
        assert!(small.reserve(100_000).now_or_never().is_some());
    }

    #[tokio::test]
    async fn in_a_drain_a_large_transfer_waits_for_the_small_ones() {
        let lanes = Arc::new(Throttle::default());
        let mut large = lanes.clone().turn(false).await;
        large.reserve(2 << 30).await;
        let small = lanes.clone().turn(true).await;
        assert!(large.admit(1).now_or_never().is_some());
        lanes.begin_drain();
        assert!(large.admit(1).now_or_never().is_none());
        drop(small);
        assert!(large.admit(1).now_or_never().is_some());
    }
}
