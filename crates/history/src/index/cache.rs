//! Keeps recently used indexes in memory, and decides when one is updated, loaded from disk or saved.

use std::path::PathBuf;
use std::sync::Arc;

use archive::{ErrorKind, Storage};
use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use quick_cache::{DefaultHashBuilder, Lifecycle, Weighter};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::disk;
use super::loaded::LoadedApplication;
use super::log_index::LogIndex;
use crate::cache_files::file_stem;
use crate::error::Error;
use crate::log::Log;

/// No index weighs less than this fraction of the memory, which bounds their number.
const MAX_INDEXES: u64 = 200;
/// One update already parses on several threads, so more at once would only take more memory.
const PARALLEL_UPDATES: usize = 2;
/// Reading a shorter log again is quicker than saving its index.
const MIN_SAVED_LOG_LEN: u64 = 16 * 1024;

/// The indexes of the logs that have been opened.
pub(crate) struct IndexCache {
    /// Where indexes are saved, if anywhere.
    dir: Option<PathBuf>,
    /// The key is the [`file_stem`] of the log's location.
    entries: Mutex<Cache<String, Entry, BySize, DefaultHashBuilder, PinWhileInUse>>,
    min_weight: u64,
    update_permits: Semaphore,
}

struct Entry {
    slot: SharedSlot,
    weight: u64,
}

/// Requests for the same log queue for this lock, so the log is read once for all of them.
type SharedSlot = Arc<tokio::sync::Mutex<Slot>>;

#[derive(Default)]
struct Slot {
    /// `None` until the log has been read for the first time.
    index: Option<Arc<LogIndex>>,
    /// The length of the index's encoding, which stands in for the memory that it takes.
    index_bytes: u64,
    /// How long the log was when its index was last saved.
    saved_log_len: u64,
}

#[derive(Clone)]
struct BySize;

/// Keeps an index in the cache, whatever its size, while a request updates it or holds a snapshot of it. Evicting it
/// would free no memory, and the next request would build a second copy.
#[derive(Clone)]
struct PinWhileInUse;

impl IndexCache {
    pub fn new(dir: Option<PathBuf>, memory_bytes: usize) -> Self {
        let capacity = memory_bytes as u64;
        Self {
            dir,
            entries: Mutex::new(Cache::with(capacity, BySize, DefaultHashBuilder::default(), PinWhileInUse)),
            // The cache never evicts an entry that weighs nothing.
            min_weight: (capacity / MAX_INDEXES).max(1),
            update_permits: Semaphore::new(PARALLEL_UPDATES),
        }
    }

    /// Returns the application in the event log that was listed as `listed`, with all that the log holds by now.
    pub async fn load(&self, storage: &Arc<dyn Storage>, listed: &Log) -> Result<LoadedApplication, Error> {
        let key = file_stem(&storage.location().join(&listed.name));
        let shared_slot = self.slot(&key);
        let mut slot = shared_slot.lock().await;
        let loaded = match self.update(&key, &mut slot, storage, listed).await {
            // Spark has closed the log, and thereby renamed it, while it was being read.
            Err(Error::Storage(error)) if error.kind == ErrorKind::NotFound => {
                self.update(&key, &mut slot, storage, listed).await
            }
            loaded => loaded,
        };
        self.set_weight(key, &shared_slot, slot.index_bytes);
        loaded
    }

    /// Returns the slot with this key, and adds an empty one if there is none. It is pinned until it is dropped.
    fn slot(&self, key: &str) -> SharedSlot {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get(key) {
            return entry.slot.clone();
        }
        let slot = SharedSlot::default();
        entries.insert(key.to_owned(), Entry { slot: slot.clone(), weight: self.min_weight });
        slot
    }

    /// Records the size of a slot's index, which may evict others.
    fn set_weight(&self, key: String, slot: &SharedSlot, index_bytes: u64) {
        self.entries.lock().insert(key, Entry { slot: slot.clone(), weight: index_bytes.max(self.min_weight) });
    }

    async fn update(
        &self,
        key: &str,
        slot: &mut Slot,
        storage: &Arc<dyn Storage>,
        listed: &Log,
    ) -> Result<LoadedApplication, Error> {
        let log = listed.refreshed(&**storage).await?;
        if let Some(index) = slot.index.clone().filter(|index| index.is_current(&log)) {
            return Ok(LoadedApplication { index, log });
        }
        let _permit = self.update_permits.acquire().await;
        let file = self.dir.as_ref().map(|dir| disk::path(dir, key));
        let updating = spawn_blocking({
            // The slot gives its reference up, so that the index can be changed without being copied.
            let in_memory = slot.index.take();
            let file = file.clone();
            let storage = storage.clone();
            let log = log.clone();
            move || {
                let mut index = in_memory.or_else(|| disk::load(&file?).map(Arc::new)).unwrap_or_default();
                let has_read_log = if index.is_current(&log) {
                    Ok(false)
                } else {
                    Arc::make_mut(&mut index).update(&storage, &log).map(|()| true)
                };
                let index_bytes = postcard::experimental::serialized_size(&*index).unwrap_or(0);
                (index, index_bytes, has_read_log)
            }
        });
        let (index, index_bytes, has_read_log) = updating.await?;
        // The index is kept even after an error, so that the next request resumes where this one stopped.
        slot.index = Some(index.clone());
        slot.index_bytes = index_bytes as u64;
        if !has_read_log? {
            // The index came from disk and was up to date.
            slot.saved_log_len = log.len();
        } else if is_worth_saving(&log, slot.saved_log_len) {
            slot.saved_log_len = log.len();
            if let Some(file) = file {
                save_in_background(index.clone(), file);
            }
        }
        Ok(LoadedApplication { index, log })
    }
}

/// The index of a growing log is saved each time that the log has grown by a quarter. That keeps the total of all
/// writes proportional to the log's final length.
fn is_worth_saving(log: &Log, saved_log_len: u64) -> bool {
    let has_changed_much = log.len().abs_diff(saved_log_len) > saved_log_len / 4;
    log.len() >= MIN_SAVED_LOG_LEN && (!log.is_open || has_changed_much)
}

fn save_in_background(index: Arc<LogIndex>, file: PathBuf) {
    spawn_blocking(move || {
        if let Err(cause) = disk::save(&index, &file) {
            tracing::debug!("cannot keep {}: {cause}", file.display());
        }
    });
}

impl Weighter<String, Entry> for BySize {
    fn weight(&self, _key: &String, entry: &Entry) -> u64 {
        entry.weight
    }
}

impl Lifecycle<String, Entry> for PinWhileInUse {
    type RequestState = ();

    fn is_pinned(&self, _key: &String, entry: &Entry) -> bool {
        let has_snapshot = |slot: &Slot| slot.index.as_ref().is_some_and(|index| Arc::strong_count(index) > 1);
        Arc::strong_count(&entry.slot) > 1 || entry.slot.try_lock().is_ok_and(|slot| has_snapshot(&slot))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds an index of `index_bytes` as a request would, and returns what pins it.
    fn add(cache: &IndexCache, key: &str, index_bytes: u64) -> SharedSlot {
        let slot = cache.slot(key);
        cache.set_weight(key.to_owned(), &slot, index_bytes);
        slot
    }

    fn add_many(cache: &IndexCache, index_bytes: u64) {
        for number in 0..1000 {
            add(cache, &number.to_string(), index_bytes);
        }
    }

    #[test]
    fn an_index_larger_than_the_memory_stays_exactly_while_it_is_in_use() {
        let cache = IndexCache::new(None, 10_000);
        let slot = add(&cache, "large", 50_000);
        add_many(&cache, 1000);
        assert!(Arc::ptr_eq(&slot, &cache.slot("large")));

        let snapshot = Arc::new(LogIndex::default());
        slot.try_lock().unwrap().index = Some(snapshot.clone());
        drop(slot);
        add_many(&cache, 1000);
        assert!(cache.entries.lock().contains_key("large"));

        drop(snapshot);
        add(&cache, "next", 1000);
        assert!(!cache.entries.lock().contains_key("large"));
    }

    #[test]
    fn indexes_that_are_not_in_use_are_bounded_in_size_and_in_number() {
        let cache = IndexCache::new(None, 10_000);
        add_many(&cache, 1000);
        assert!((1..=10).contains(&cache.entries.lock().len()));
        add_many(&cache, 1);
        assert!((11..=MAX_INDEXES as usize).contains(&cache.entries.lock().len()));
    }

    #[test]
    fn the_index_that_was_loaded_last_stays_whatever_its_size() {
        let cache = IndexCache::new(None, 10_000);
        add_many(&cache, 1000);
        add(&cache, "large", 50_000);
        let entries = cache.entries.lock();
        assert!(entries.contains_key("large"));
        assert_eq!(entries.len(), 1);
    }
}
