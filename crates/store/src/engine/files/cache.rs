//! Caches what reads have decoded of recent files, at three levels: footers, row groups, and blocks of values.

use std::sync::Arc;

use delta::checksums::Footer;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::row_group::RowGroup;
use super::schema::Columns;

/// Files never change, so no entry can become stale.
pub(crate) struct FileCache {
    /// By the id of the file.
    pub(super) footers: Cache<u64, Arc<Footer>, BySize>,
    /// By the id of the file and the index of the row group.
    pub(super) row_groups: Cache<(u64, usize), Arc<RowGroup>, BySize>,
    /// By the id of the file, the index of the row group, and the block's first row.
    pub(super) blocks: Cache<(u64, usize, usize), Arc<Columns>, BySize>,
}

#[derive(Clone)]
pub(super) struct BySize;

impl FileCache {
    /// Makes a cache whose three levels take `size` bytes together.
    pub fn new(size: usize) -> Self {
        let eighth = size as u64 / 8;
        Self {
            footers: Cache::with_weighter(1024, 3 * eighth, BySize),
            row_groups: Cache::with_weighter(1024, 2 * eighth, BySize),
            blocks: Cache::with_weighter(4096, 3 * eighth, BySize),
        }
    }

    /// Drops a file's footer. For a small file the footer holds all bytes, including any that are not verified yet.
    pub fn evict_footer(&self, file_id: u64) {
        self.footers.remove(&file_id);
    }
}

impl Weighter<u64, Arc<Footer>> for BySize {
    fn weight(&self, _: &u64, footer: &Arc<Footer>) -> u64 {
        footer.memory_size() as u64
    }
}

impl Weighter<(u64, usize), Arc<RowGroup>> for BySize {
    fn weight(&self, _: &(u64, usize), group: &Arc<RowGroup>) -> u64 {
        group.memory_size() as u64
    }
}

impl Weighter<(u64, usize, usize), Arc<Columns>> for BySize {
    fn weight(&self, _: &(u64, usize, usize), block: &Arc<Columns>) -> u64 {
        let lens = block.longs.iter().map(Vec::len).chain(block.doubles.iter().map(Vec::len));
        lens.map(|len| size_of::<Vec<u64>>() + len * size_of::<u64>()).sum::<usize>() as u64
    }
}
