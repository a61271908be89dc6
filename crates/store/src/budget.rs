//! How a process's memory is shared out, and how much disk its WAL may take.

use std::sync::Arc;

use series::MAX_POINTS;

use crate::files::FileCache;

const MIB: usize = 1024 * 1024;
/// No buffer gains from more.
const LARGEST_SHARE: usize = 256 * MIB;
/// A point of an answer is copied and spelt out, four answers are made at once, and they get an eighth.
const MEMORY_PER_POINT: usize = 2048;

/// The limits of all stores of one process, and the cache that they share.
#[derive(Clone)]
pub struct MemoryLimits {
    memory: usize,
    pub(crate) wal_len: u64,
    pub(crate) cache: Arc<FileCache>,
}

impl MemoryLimits {
    /// Both are in bytes.
    pub fn new(memory: usize, wal_len: u64) -> Self {
        Self { memory, wal_len, cache: Arc::new(FileCache::new(share_of(memory))) }
    }

    /// What each of these gets: the head, the one before it, the cache, the posts under way, and applications.
    pub fn share(&self) -> usize {
        share_of(self.memory)
    }

    /// All that the process may use, in bytes.
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// The most points in one answer.
    pub fn max_points(&self) -> usize {
        MAX_POINTS.min(self.memory / MEMORY_PER_POINT)
    }

    /// Names stay in memory for as long as they have data, so they are bounded apart from points.
    pub(crate) fn names_size(&self) -> usize {
        self.memory / 4
    }
}

impl Default for MemoryLimits {
    fn default() -> Self {
        Self::new(4096 * MIB, u64::MAX)
    }
}

fn share_of(memory: usize) -> usize {
    LARGEST_SHARE.min(memory / 16)
}
