//! Limits how many transfers run at once, and how much memory and bandwidth they use.
//!
//! There are two queues, one for logs that are being continued and one for first copies, so that no backlog can delay a
//! live log. Each queue runs up to 16 units of work and, apart from those, one large transfer.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

const SLOTS_PER_QUEUE: u32 = 16;
/// A transfer above this length is large. A storage holds a body in pieces of this size, so the memory of a large
/// transfer does not grow with its length.
const LARGE_LEN: u64 = 5 * 1024 * 1024;
/// The bytes that all small transfers together may hold in memory.
const SMALL_BUDGET: usize = 10 * 1024 * 1024;
/// Under a bandwidth cap, transfers take turns in slices of this size.
const SLICE_LEN: u64 = 64 * 1024;

/// The limits that all mirrors of a process share.
pub struct Throttle {
    live: Queue,
    backlog: Queue,
    small_bytes: Arc<Semaphore>,
    /// 0 means that there is no cap.
    bytes_per_second: AtomicU64,
    /// The time until which the bandwidth is used up.
    next_slice: Mutex<Instant>,
    is_draining: AtomicBool,
    announced: AtomicU64,
    sent: AtomicU64,
}

struct Queue {
    slots: Arc<Semaphore>,
    large_slot: Arc<Semaphore>,
}

/// Totals in bytes, for a progress bar.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Traffic {
    /// The bytes that listings have found waiting so far.
    pub announced: u64,
    /// The bytes that have been handed to a destination so far.
    pub sent: u64,
}

/// The right of one unit of work to run. Its place in the queue is freed when this is dropped.
pub(crate) struct Permit {
    throttle: Arc<Throttle>,
    large_slot: Arc<Semaphore>,
    slot: Option<OwnedSemaphorePermit>,
    is_large: bool,
}

impl Default for Throttle {
    fn default() -> Self {
        let queue = || Queue {
            slots: Arc::new(Semaphore::new(SLOTS_PER_QUEUE as usize)),
            large_slot: Arc::new(Semaphore::new(1)),
        };
        Self {
            live: queue(),
            backlog: queue(),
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

    /// Lifts the bandwidth cap for good, and makes large transfers give way to small ones.
    pub fn begin_drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub fn traffic(&self) -> Traffic {
        Traffic { announced: self.announced.load(Ordering::Relaxed), sent: self.sent.load(Ordering::Relaxed) }
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    pub(crate) fn announce(&self, len: u64) {
        self.announced.fetch_add(len, Ordering::Relaxed);
    }

    /// Waits for a slot in the queue of live logs, or in that of the backlog.
    pub(crate) async fn acquire(self: Arc<Self>, is_live: bool) -> Permit {
        let queue = if is_live { &self.live } else { &self.backlog };
        let slot = queue.slots.clone().acquire_owned().await.ok();
        let large_slot = queue.large_slot.clone();
        Permit { throttle: self, large_slot, slot, is_large: false }
    }
}

impl Permit {
    /// Waits for the memory to send `len` bytes, which stays reserved while the result is held. A large transfer waits
    /// for its queue's slot for large transfers instead, and keeps that slot.
    pub async fn reserve_memory(&mut self, len: u64) -> Option<OwnedSemaphorePermit> {
        if len > LARGE_LEN && !self.is_large {
            // The ordinary slot is given up first, so that waiting large files keep no small one out.
            self.slot = None;
            self.slot = self.large_slot.clone().acquire_owned().await.ok();
            self.is_large = true;
        }
        let len = u32::try_from(len).ok().filter(|_| !self.is_large)?;
        self.throttle.small_bytes.clone().acquire_many_owned(len).await.ok()
    }

    /// Waits until `len` more bytes may be sent.
    pub async fn wait_for_bandwidth(&self, len: u64) {
        let throttle = &self.throttle;
        if self.is_large && throttle.is_draining() {
            // Taking every slot waits until all small transfers have finished.
            for queue in [&throttle.live, &throttle.backlog] {
                drop(queue.slots.acquire_many(SLOTS_PER_QUEUE).await);
            }
        }
        for start in (0..len).step_by(SLICE_LEN as usize) {
            let rate = throttle.bytes_per_second.load(Ordering::Relaxed);
            let slice_len = SLICE_LEN.min(len - start);
            throttle.sent.fetch_add(slice_len, Ordering::Relaxed);
            if rate == 0 || throttle.is_draining() {
                continue;
            }
            let mut next_slice = throttle.next_slice.lock().await;
            let cost = Duration::from_nanos(slice_len * 1_000_000_000 / rate);
            // Up to 50 ms of unused time carry over, or the timer's rounding would lower the rate.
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
        let throttle = Arc::new(Throttle::default());
        throttle.limit_bandwidth(NonZeroU64::new(1_000_000));
        let a = throttle.clone().acquire(true).await;
        let b = throttle.clone().acquire(false).await;
        let start = Instant::now();
        tokio::join!(a.wait_for_bandwidth(6_000_000), b.wait_for_bandwidth(4_000_000));
        assert_eq!(start.elapsed().as_secs_f64().round().to_string(), "10");
    }

    #[tokio::test]
    async fn large_files_keep_no_small_one_out() {
        let throttle = Arc::new(Throttle::default());
        for _ in 0..2 * SLOTS_PER_QUEUE {
            let mut permit = throttle.clone().acquire(false).await;
            tokio::spawn(async move {
                permit.reserve_memory(5 << 30).await;
                std::future::pending::<()>().await;
            });
        }
        let mut small = throttle.clone().acquire(false).await;
        assert!(small.reserve_memory(100_000).now_or_never().is_some());
    }

    #[tokio::test]
    async fn in_a_drain_a_large_transfer_waits_for_the_small_ones() {
        let throttle = Arc::new(Throttle::default());
        let mut large = throttle.clone().acquire(false).await;
        large.reserve_memory(2 << 30).await;
        let small = throttle.clone().acquire(true).await;
        assert!(large.wait_for_bandwidth(1).now_or_never().is_some());
        throttle.begin_drain();
        assert!(large.wait_for_bandwidth(1).now_or_never().is_none());
        drop(small);
        assert!(large.wait_for_bandwidth(1).now_or_never().is_some());
    }
}
