//! The footers and row groups of recently read files.

use std::sync::Arc;

use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::group::Group;
use super::series_file::Footer;

const FOOTERS_SIZE: u64 = 96 * 1024 * 1024;
const GROUPS_SIZE: u64 = 96 * 1024 * 1024;

/// By the id of the file. Files never change, so nothing here goes stale.
pub(crate) struct FileCache {
    pub(super) footers: Cache<u64, Arc<Footer>, BySize>,
    pub(super) groups: Cache<(u64, usize), Arc<Group>, BySize>,
}

#[derive(Clone)]
pub(super) struct BySize;

impl Default for FileCache {
    fn default() -> Self {
        Self {
            footers: Cache::with_weighter(1024, FOOTERS_SIZE, BySize),
            groups: Cache::with_weighter(1024, GROUPS_SIZE, BySize),
        }
    }
}

impl Weighter<u64, Arc<Footer>> for BySize {
    fn weight(&self, _: &u64, footer: &Arc<Footer>) -> u64 {
        (footer.metadata.metadata().memory_size() + footer.whole_file.as_ref().map_or(0, Bytes::len)) as u64
    }
}

impl Weighter<(u64, usize), Arc<Group>> for BySize {
    fn weight(&self, _: &(u64, usize), group: &Arc<Group>) -> u64 {
        group.size() as u64
    }
}
