//! Copies of the archive's recent files on local disk, so that recent queries go on while it is away.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use archive::disk::blocking;
use chrono::Utc;
use futures::StreamExt;
use series::Step;

use crate::files::SeriesFile;
use crate::layout::{Level, period_of};
use crate::outbox::Outbox;
use crate::stages::Shared;

const RECENT_MS: i64 = 3 * Step::Hour.ms();
const MAX_LEN: u64 = 2 * 1024 * 1024 * 1024;
const PARALLEL_READS: usize = 4;

/// Puts local copies in the place of the newest of `files`. False if one could not be made.
pub(crate) async fn localize(files: &mut [Arc<SeriesFile>], outbox: &Arc<Outbox>, shared: &Shared) -> bool {
    let known: HashMap<u64, Arc<SeriesFile>> = {
        let stages = shared.read();
        let parcels = stages.packed.iter().flat_map(|batch| &batch.parcels).map(|parcel| &parcel.file);
        stages.archived.files().chain(parcels).map(|file| (file.id, file.clone())).collect()
    };
    let (oldest_ms, mut len) = (Utc::now().timestamp_millis() - RECENT_MS, 0);
    let mut recent: Vec<_> = files.iter_mut().filter(|file| end_ms(file) > oldest_ms).collect();
    recent.sort_by_key(|file| Reverse(end_ms(file)));
    let mut downloads = Vec::new();
    for file in recent {
        len += file.listed.len;
        if len > MAX_LEN {
            break;
        }
        match known.get(&file.id).and_then(|known| known.local_copy(&file.listed)) {
            Some(copy) => *file = copy,
            None => downloads.push(download(file, outbox.clone())),
        }
    }
    let copied: Vec<_> = futures::stream::iter(downloads).buffer_unordered(PARALLEL_READS).collect().await;
    copied.iter().all(Option::is_some)
}

async fn download(file: &mut Arc<SeriesFile>, outbox: Arc<Outbox>) -> Option<()> {
    let (listed, bytes) = (file.listed.clone(), file.read_sound().await.ok()?);
    let keep = move || outbox.has_room_for(listed.len).then(|| outbox.keep(listed, &bytes));
    *file = blocking(move || Ok(keep())).await.ok()??.ok()?;
    Some(())
}

/// A roll-up's rows are stamped at their starts, so its period tells how far it reaches.
fn end_ms(file: &SeriesFile) -> i64 {
    let period = Level::of(&file.listed).zip(period_of(&file.listed));
    period.map(|(level, start_ms)| start_ms + level.period().ms()).or(file.last_ms()).unwrap_or_default()
}
