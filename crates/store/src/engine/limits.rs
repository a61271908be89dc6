//! How a process's memory is divided among its buffers, and how much disk its WAL may take.

use std::sync::Arc;

use series::MAX_POINTS;

use crate::engine::files::FileCache;

const MIB: usize = 1024 * 1024;
/// No buffer gets faster by being larger than this.
const MAX_BUFFER_BYTES: usize = 256 * MIB;
/// A point in a reply takes about 64 bytes. Four queries run at once and may use an eighth of the memory, which
/// gives 64 × 4 × 8.
const MEMORY_PER_REPLY_POINT: usize = 2048;

/// The limits of all stores in one process. Clones share one cache of file contents.
#[derive(Clone)]
pub struct MemoryLimits {
    memory: usize,
    pub(crate) max_wal_bytes: u64,
    pub(crate) cache: Arc<FileCache>,
}

impl MemoryLimits {
    /// Takes the values of `--memory` and `--wal-limit`, in bytes.
    pub fn new(memory: usize, max_wal_bytes: u64) -> Self {
        Self { memory, max_wal_bytes, cache: Arc::new(FileCache::new(buffer_bytes(memory))) }
    }

    /// The size of each large buffer: the active head, the head that is being flushed, the file cache, the requests
    /// in progress, and the cache of applications.
    pub fn buffer_bytes(&self) -> usize {
        buffer_bytes(self.memory)
    }

    /// The bytes that the whole process may use.
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// The largest number of points in one answer.
    pub fn max_points(&self) -> usize {
        MAX_POINTS.min(self.memory / MEMORY_PER_REPLY_POINT)
    }

    /// The memory for the index of series names. Names stay in memory for as long as they have data in the archive,
    /// so they need a limit of their own.
    pub(crate) fn index_bytes(&self) -> usize {
        self.memory / 4
    }
}

impl Default for MemoryLimits {
    fn default() -> Self {
        Self::new(4096 * MIB, u64::MAX)
    }
}

fn buffer_bytes(memory: usize) -> usize {
    MAX_BUFFER_BYTES.min(memory / 16)
}
