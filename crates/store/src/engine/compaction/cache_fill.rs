//! The background task that writes the merges that queries request from a [`MergeCache`].

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use delta::unique_path;

use crate::engine::blocking::run_blocking;
use crate::engine::files::{
    FileReader, FileWriter, Files, FooterSummary, HOUR_MS, KeyFilter, Row, SeriesFile, Tuning, hour_dir,
};
use crate::engine::flush::Outbox;
use crate::engine::limits::MemoryLimits;
use crate::engine::query::{MergeCache, merge_files, sort_oldest_first};
use crate::error::Error;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_mins(1);

/// Serves the requests of `cache` for ever. `files_of_hour` returns the table's committed files of one hour.
///
/// A failure is not reported, because queries then simply go on reading the original files.
pub(crate) async fn fill_merge_cache<R: Row>(
    cache: &MergeCache,
    files_of_hour: impl Fn(i64) -> Files,
    outbox: &Arc<Outbox>,
    limits: &MemoryLimits,
) -> Infallible {
    loop {
        for hour_ms in cache.requested_hours().await {
            // The merged file is built in memory.
            let Some(inputs) = cache.choose_inputs(&files_of_hour(hour_ms), limits.buffer_bytes() / 2) else {
                continue;
            };
            let input_ids = inputs.iter().map(|file| file.id).collect();
            let reader = FileReader::bulk(limits.cache.clone());
            let outbox = outbox.clone();
            match run_blocking("merge metrics", move || merge_locally::<R>(&reader, &outbox, hour_ms, inputs)).await {
                Ok(Some(file)) => cache.insert(file, input_ids),
                Ok(None) | Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
            }
        }
    }
}

/// Returns `None` if the disk has no room for the merged file. This blocks.
fn merge_locally<R: Row>(
    reader: &FileReader,
    outbox: &Outbox,
    hour_ms: i64,
    mut inputs: Files,
) -> Result<Option<Arc<SeriesFile>>, Error> {
    if !outbox.has_room_for_copy(inputs.iter().map(|file| file.listed.len).sum()) {
        return Ok(None);
    }
    let failed = |error| Error::library(hour_dir(hour_ms), &error);
    let mut writer = FileWriter::<R>::new(Tuning::Speed).map_err(failed)?;
    sort_oldest_first(&mut inputs);
    merge_files::<R>(reader, inputs, &KeyFilter::all(hour_ms..hour_ms + HOUR_MS))?.try_for_each(|series| {
        if R::Summary::is_derived(&series) { Ok(()) } else { writer.push_series(&series).map_err(failed) }
    })?;
    let Some(encoded) = writer.finish().map_err(failed)? else { return Ok(None) };
    let path = unique_path(&format!("{}/cached-", hour_dir(hour_ms)), "");
    outbox.add::<R>(path, &encoded).map(Some)
}
