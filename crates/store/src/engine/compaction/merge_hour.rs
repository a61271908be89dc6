//! Merges the files of one hour into few large ones, in which each row appears once.

use super::output::{Job, Output};
use crate::engine::files::{
    FLUSHED, Files, FooterSummary, HOUR_MS, Key, KeyFilter, MERGED, PointCounts, Row, SeriesOf, Tuning, hour_dir,
    is_flushed, kind_of,
};
use crate::engine::query::{merge_files, sort_oldest_first};
use crate::error::Error;

/// Bounds the memory of a merge. An hour has about 72 flushed files from each collector.
const MAX_FLUSHED_INPUTS: usize = 200;

/// Whether all of an hour's files come from the same merge, so that there is nothing to do.
pub(crate) fn is_merged(files: &Files) -> bool {
    let mut kinds = files.iter().map(|file| kind_of(&file.listed));
    kinds.next().is_none_or(|first| first != FLUSHED && kinds.all(|kind| kind == first))
}

/// Drops the flushed files that do not fit in one merge. Returns whether there were any.
pub(crate) fn limit_inputs(files: &mut Files) -> bool {
    let mut flushed = 0;
    files.retain(|file| {
        if !is_flushed(&file.listed) {
            return true;
        }
        flushed += 1;
        flushed <= MAX_FLUSHED_INPUTS
    });
    flushed > MAX_FLUSHED_INPUTS
}

/// Merges `inputs` and uploads the result, which the caller then commits. This blocks.
///
/// Series for which `is_kept_apart` holds share no file with the others, so that they can expire at another time.
pub(crate) fn merge_hour<R: Row>(
    job: &Job,
    hour_ms: i64,
    mut inputs: Files,
    is_kept_apart: impl Fn(&SeriesOf<R>) -> bool,
) -> Result<Vec<delta::DataFile>, Error> {
    let counts = inputs.iter().map(|file| file.counts).sum();
    let uploaded_ms = inputs.iter().map(|file| file.uploaded_ms()).max().unwrap_or_default();
    // The random part tells the files of this merge from those of any other.
    let kind = format!("{MERGED}{uploaded_ms}_{:08x}", rand::random::<u32>());
    let mut output = Output::<R>::new(job, hour_dir(hour_ms), &kind, counts, Tuning::Size);

    sort_oldest_first(&mut inputs);
    let merge = merge_files::<R>(&job.reader, inputs, &KeyFilter::all(hour_ms..hour_ms + HOUR_MS))?;
    let mut previous_was_apart = false;
    merge.try_for_each(|series| {
        let is_apart = is_kept_apart(&series);
        if is_apart != previous_was_apart {
            previous_was_apart = is_apart;
            output.end_file()?;
        }
        // The first file carries the counts of all, so that the hour's total stays the same.
        if output.has_files() {
            output.counts = PointCounts::default();
        }
        if R::Summary::is_derived(&series) {
            return Ok(());
        }
        output.push(R::Key::key_of::<R>(&series).as_ref(), R::Key::rows_of(&series))
    })?;
    output.finish()
}
