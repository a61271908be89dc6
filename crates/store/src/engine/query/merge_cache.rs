//! Local merges of an hour's flushed files, which spare a query from opening dozens of them.
//!
//! The current hour gains a file with every flush, and is not compacted until it has ended. When a query meets many
//! such files, it asks this cache for a merge, which `compaction::fill_merge_cache` writes to the outbox. A cached
//! merge has exactly the rows of its inputs, so using it never changes an answer.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::engine::files::{Files, SeriesFile, hour_of, is_flushed, start_of_hour};
use crate::engine::manifest::FilesByHour;

/// Fewer files are not worth merging. A file goes into one merge at most, so an hour of 72 flushes ends as nine.
const MIN_INPUTS: usize = 8;
const MAX_INPUTS: usize = 200;

/// The cached merges of one table.
#[derive(Default)]
pub(crate) struct MergeCache {
    state: Mutex<State>,
    has_requests: Notify,
}

#[derive(Default)]
struct State {
    merges: Vec<CachedMerge>,
    requested_hours: BTreeSet<i64>,
}

struct CachedMerge {
    file: Arc<SeriesFile>,
    input_ids: HashSet<u64>,
}

impl MergeCache {
    /// Replaces some of `files` by cached merges, and requests more merges if many flushed files are left.
    pub fn substitute(&self, files: &mut Files) {
        if files.len() < MIN_INPUTS {
            return;
        }
        let mut state = self.state.lock();
        for merge in state.merges.iter().filter(|merge| !merge.file.is_damaged()) {
            let len_before = files.len();
            files.retain(|file| !merge.input_ids.contains(&file.id));
            if files.len() < len_before {
                files.push(merge.file.clone());
            }
        }
        let flushed = || files.iter().filter(|file| is_flushed(&file.listed));
        if flushed().count() >= MIN_INPUTS {
            state.requested_hours.extend(flushed().filter_map(|file| file.last_ms()).map(start_of_hour));
            self.has_requests.notify_one();
        }
    }

    /// Drops the merges that are damaged, or whose inputs have all left the table.
    pub fn evict_obsolete(&self, committed: &FilesByHour) {
        self.state.lock().merges.retain(|merge| {
            let files = hour_of(&merge.file.listed).and_then(|hour_ms| committed.get(&hour_ms));
            !merge.file.is_damaged() && files.into_iter().flatten().any(|file| merge.input_ids.contains(&file.id))
        });
    }

    /// Waits until queries have requested merges, and returns their hours.
    pub async fn requested_hours(&self) -> BTreeSet<i64> {
        self.has_requests.notified().await;
        std::mem::take(&mut self.state.lock().requested_hours)
    }

    /// Chooses the inputs of a new merge among the files of one hour, or returns `None` if too few are left.
    pub fn choose_inputs(&self, files: &Files, max_len: usize) -> Option<Files> {
        let state = self.state.lock();
        let is_cached = |file: &SeriesFile| state.merges.iter().any(|merge| merge.input_ids.contains(&file.id));
        let candidates = files.iter().filter(|file| is_flushed(&file.listed) && !is_cached(file));
        let mut total_len = 0;
        let fitting = candidates.take(MAX_INPUTS).take_while(|file| {
            total_len += file.listed.len as usize;
            total_len < max_len
        });
        let inputs: Files = fitting.cloned().collect();
        (inputs.len() >= MIN_INPUTS).then_some(inputs)
    }

    pub fn insert(&self, file: Arc<SeriesFile>, input_ids: HashSet<u64>) {
        self.state.lock().merges.push(CachedMerge { file, input_ids });
    }
}
