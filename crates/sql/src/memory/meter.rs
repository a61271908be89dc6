//! Counts what the threads of one query allocate.
//!
//! This file sets the global allocator of every program that links this crate. It passes each call on to the system's
//! allocator, and adds the size to the meter that is attached to the calling thread, if there is one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::time::Duration;

use datafusion::common::resources_err;
use datafusion::error::Result;

/// A thread adds to the shared counter only in steps of this many bytes, so that threads seldom contend for it.
const REPORT_STEP: usize = 64 * 1024;
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Counts the bytes that one query holds.
#[derive(Debug)]
pub(crate) struct MemoryMeter {
    pub limit: usize,
    /// This can be negative, because a query may free memory that another thread has allocated.
    used: AtomicIsize,
    is_exceeded: AtomicBool,
}

struct MeteredAllocator;

#[global_allocator]
static ALLOCATOR: MeteredAllocator = MeteredAllocator;

thread_local! {
    // The allocator uses these, so they must not allocate. A destructor or a lazy initializer could.
    static METER: Cell<ManuallyDrop<Option<Arc<MemoryMeter>>>> = const { Cell::new(ManuallyDrop::new(None)) };
    static UNREPORTED: Cell<isize> = const { Cell::new(0) };
}

impl MemoryMeter {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicIsize::new(0), is_exceeded: AtomicBool::new(false) })
    }

    /// Makes `meter` count what this thread allocates from now on. `None` stops the counting.
    pub fn attach(meter: Option<Arc<Self>>) {
        drop(ManuallyDrop::into_inner(METER.replace(ManuallyDrop::new(meter))));
    }

    /// Whether the query has ever held more than its limit.
    pub fn is_exceeded(&self) -> bool {
        self.is_exceeded.load(Ordering::Relaxed)
    }

    /// Returns once the limit has been exceeded. This polls, because an allocator must not wake a task.
    pub async fn wait_until_exceeded(&self) {
        while !self.is_exceeded() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Fails unless `len` more bytes are within the limit.
    pub fn check_room(&self, len: usize) -> Result<()> {
        let used = self.used.load(Ordering::Relaxed).max(0).cast_unsigned();
        if used.saturating_add(len) > self.limit { resources_err!("the text is too large") } else { Ok(()) }
    }

    fn add(&self, len: isize) {
        let used = self.used.fetch_add(len, Ordering::Relaxed).saturating_add(len);
        if used.max(0).cast_unsigned() > self.limit {
            self.is_exceeded.store(true, Ordering::Relaxed);
        }
    }
}

/// Records that this thread has allocated `len` bytes, or has freed them if `len` is negative.
#[inline]
fn record(len: isize) {
    let unreported = UNREPORTED.get().wrapping_add(len);
    if unreported.unsigned_abs() < REPORT_STEP {
        return UNREPORTED.set(unreported);
    }
    UNREPORTED.set(0);
    let meter = METER.take();
    meter.iter().for_each(|meter| meter.add(unreported));
    METER.set(meter);
}

#[expect(unsafe_code, reason = "only the allocator sees all that a library allocates")]
// SAFETY: each call goes to the system's allocator unchanged, and counting neither allocates nor panics.
unsafe impl GlobalAlloc for MeteredAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(layout.size().cast_signed());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record(layout.size().cast_signed());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        record(new_size.cast_signed() - layout.size().cast_signed());
        unsafe { System.realloc(old, layout, new_size) }
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        record(-layout.size().cast_signed());
        unsafe { System.dealloc(old, layout) }
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    const MIB: usize = 1024 * 1024;

    fn hold(len: usize) -> Vec<u8> {
        black_box(Vec::with_capacity(len))
    }

    #[test]
    fn only_what_an_attached_thread_holds_at_once_counts() {
        let meter = MemoryMeter::new(10 * MIB);
        drop(hold(20 * MIB));
        MemoryMeter::attach(Some(meter.clone()));
        drop(hold(6 * MIB));
        let held = hold(6 * MIB);
        assert!(!meter.is_exceeded());
        assert!(meter.check_room(3 * MIB).is_ok());
        assert!(meter.check_room(5 * MIB).is_err());

        drop((hold(6 * MIB), held));
        assert!(meter.is_exceeded());
        MemoryMeter::attach(None);
    }
}
