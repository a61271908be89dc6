//! Keeps the archive's recent files in the outbox too, so that queries of the last hours work while the archive is
//! unreachable.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;

use super::outbox::Outbox;
use crate::engine::blocking::run_blocking;
use crate::engine::files::{Files, HOUR_MS, SeriesFile};

const RECENT_MS: i64 = 3 * HOUR_MS;
const MAX_TOTAL_LEN: u64 = 2 * 1024 * 1024 * 1024;
const PARALLEL_DOWNLOADS: usize = 4;

/// Replaces the newest of `files` by local copies. Returns false if a copy could not be made.
///
/// A file is downloaded unless it is local among the `known` files. `end_ms` tells up to what time a file has data.
pub(crate) async fn use_local_copies(
    files: &mut [Arc<SeriesFile>],
    known: Files,
    outbox: &Arc<Outbox>,
    end_ms: fn(&SeriesFile) -> i64,
) -> bool {
    let known: HashMap<u64, Arc<SeriesFile>> = known.into_iter().map(|file| (file.id, file)).collect();
    let oldest_ms = outbox.clock.now_ms() - RECENT_MS;
    let mut recent: Vec<_> = files.iter_mut().filter(|file| end_ms(file) > oldest_ms).collect();
    recent.sort_by_key(|file| Reverse(end_ms(file)));

    let mut total_len = 0;
    let mut downloads = Vec::new();
    for file in recent {
        total_len += file.listed.len;
        if total_len > MAX_TOTAL_LEN {
            break;
        }
        match known.get(&file.id).and_then(|known| known.intact_local_file()) {
            Some(local) => *file = file.read_from(local),
            None => downloads.push(download(file, outbox.clone())),
        }
    }
    let copied: Vec<_> = futures::stream::iter(downloads).buffer_unordered(PARALLEL_DOWNLOADS).collect().await;
    copied.iter().all(Option::is_some)
}

async fn download(file: &mut Arc<SeriesFile>, outbox: Arc<Outbox>) -> Option<()> {
    let bytes = file.read_verified().await.ok()?;
    let len = file.listed.len;
    let write = move || outbox.has_room_for_copy(len).then(|| outbox.write(&bytes)).transpose();
    let local = run_blocking("copy metrics", write).await.ok()??;
    *file = file.read_from(local);
    Some(())
}
