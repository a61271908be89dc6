//! The footers, row groups and values of recently read files.

use std::sync::Arc;

use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::group::Group;
use super::row::Columns;
use super::sums::Footer;

/// By the id of the file. Files never change, so nothing here goes stale.
pub(crate) struct FileCache {
    pub(super) footers: Cache<u64, Arc<Footer>, BySize>,
    pub(super) groups: Cache<(u64, usize), Arc<Group>, BySize>,
    /// By the group, and the first row in it.
    pub(super) blocks: Cache<(u64, usize, usize), Arc<Columns>, BySize>,
}

#[derive(Clone)]
pub(super) struct BySize;

impl FileCache {
    /// `size` is that of all three, in bytes.
    pub fn new(size: usize) -> Self {
        let eighth = size as u64 / 8;
        Self {
            footers: Cache::with_weighter(1024, 3 * eighth, BySize),
            groups: Cache::with_weighter(1024, 2 * eighth, BySize),
            blocks: Cache::with_weighter(4096, 3 * eighth, BySize),
        }
    }

    /// Has the next read start from the file's bytes.
    pub fn forget(&self, id: u64) {
        self.footers.remove(&id);
    }
}

impl Weighter<u64, Arc<Footer>> for BySize {
    fn weight(&self, _: &u64, footer: &Arc<Footer>) -> u64 {
        (footer.metadata.memory_size() + footer.whole_file.as_ref().map_or(0, Bytes::len)) as u64
    }
}

impl Weighter<(u64, usize), Arc<Group>> for BySize {
    fn weight(&self, _: &(u64, usize), group: &Arc<Group>) -> u64 {
        group.size() as u64
    }
}

impl Weighter<(u64, usize, usize), Arc<Columns>> for BySize {
    fn weight(&self, _: &(u64, usize, usize), block: &Arc<Columns>) -> u64 {
        let lens = block.longs.iter().map(Vec::len).chain(block.doubles.iter().map(Vec::len));
        lens.map(|len| size_of::<Vec<u64>>() + len * size_of::<u64>()).sum::<usize>() as u64
    }
}
