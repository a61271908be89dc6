//! Keeps a query within its time and its memory.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::{Error, Result};

/// What one query may use.
pub struct Limits<'a> {
    max_bytes: usize,
    used_bytes: AtomicUsize,
    is_out_of_time: &'a (dyn Fn() -> bool + Sync),
}

/// Memory that counts against a query's limit until this is dropped.
pub(crate) struct Charge<'a> {
    limits: &'a Limits<'a>,
    bytes: usize,
}

impl<'a> Limits<'a> {
    /// `is_out_of_time` is asked for each series, so it must be quick.
    pub fn new(max_bytes: usize, is_out_of_time: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Self { max_bytes, used_bytes: AtomicUsize::new(0), is_out_of_time }
    }

    pub fn check_time(&self) -> Result<()> {
        if (self.is_out_of_time)() { Err(Error::Time) } else { Ok(()) }
    }

    pub fn unused_bytes(&self) -> usize {
        self.max_bytes.saturating_sub(self.used_bytes.load(Ordering::Relaxed))
    }

    pub(crate) fn no_charge(&'a self) -> Charge<'a> {
        Charge { limits: self, bytes: 0 }
    }
}

impl Charge<'_> {
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.limits.unused_bytes() {
            return Err(Error::Memory);
        }
        self.limits.used_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.bytes += bytes;
        Ok(())
    }

    pub fn release(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes);
        self.limits.used_bytes.fetch_sub(bytes, Ordering::Relaxed);
        self.bytes -= bytes;
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.release(self.bytes);
    }
}
