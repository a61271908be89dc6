//! Counting what the threads of one query allocate.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::time::Duration;

use datafusion::common::resources_err;
use datafusion::error::Result;

/// A thread reports in steps of this size, so that threads seldom meet at the counter.
const REPORTED_LEN: usize = 64 * 1024;
const WATCH_INTERVAL: Duration = Duration::from_millis(2);

/// The bytes that one query holds.
#[derive(Debug)]
pub(crate) struct Meter {
    pub limit: usize,
    used: AtomicIsize,
    is_passed: AtomicBool,
}

struct Metered;

#[global_allocator]
static ALLOCATOR: Metered = Metered;

thread_local! {
    // With no destructor and no lazy start, these never allocate.
    static METER: Cell<ManuallyDrop<Option<Arc<Meter>>>> = const { Cell::new(ManuallyDrop::new(None)) };
    static UNREPORTED: Cell<isize> = const { Cell::new(0) };
}

impl Meter {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicIsize::new(0), is_passed: AtomicBool::new(false) })
    }

    /// From now on `meter`, or none, counts what this thread allocates.
    pub fn attach(meter: Option<Arc<Self>>) {
        drop(ManuallyDrop::into_inner(METER.replace(ManuallyDrop::new(meter))));
    }

    /// Whether the query has ever held more than its limit.
    pub fn is_passed(&self) -> bool {
        self.is_passed.load(Ordering::Relaxed)
    }

    /// Returns once it has. An allocator must not wake a task, so this polls.
    pub async fn passed(&self) {
        while !self.is_passed() {
            tokio::time::sleep(WATCH_INTERVAL).await;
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
            self.is_passed.store(true, Ordering::Relaxed);
        }
    }
}

#[inline]
fn count(len: isize) {
    let unreported = UNREPORTED.get().wrapping_add(len);
    if unreported.unsigned_abs() < REPORTED_LEN {
        return UNREPORTED.set(unreported);
    }
    UNREPORTED.set(0);
    let meter = METER.take();
    meter.iter().for_each(|meter| meter.add(unreported));
    METER.set(meter);
}

#[expect(unsafe_code, reason = "only the allocator sees all that a library allocates")]
// SAFETY: each call goes to the system's allocator unchanged, and counting neither allocates nor panics.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size().cast_signed());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size().cast_signed());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size.cast_signed() - layout.size().cast_signed());
        unsafe { System.realloc(old, layout, new_size) }
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        count(-layout.size().cast_signed());
        unsafe { System.dealloc(old, layout) }
    }
}
