//! Rescues the intact row groups of a damaged file into a new file.

use std::sync::Arc;

use bytes::Bytes;
use delta::EncodedFile;
use delta::checksums::Footer;
use series::LAST_TIME_MS;

use super::merge::Merge;
use super::open_file::OpenFile;
use super::schema::{FooterSummary, Key, Row, foreign_file};
use super::series_file::SeriesFile;
use super::stats::FileStats;
use super::writer::{FileWriter, Tuning};
use crate::error::Error;

/// Returns the new file, which may have no rows, and the number of rows that are lost. This blocks.
///
/// `bytes` is the whole content of `file`. If its footer is damaged, all rows are lost.
pub(crate) fn salvage<R: Row>(file: &Arc<SeriesFile>, bytes: &Bytes) -> Result<(EncodedFile, usize), Error> {
    let failed = |error| file.failed(&error);
    let old_stats = file.stats().ok_or_else(foreign_file).map_err(failed)?;
    let mut writer = FileWriter::<R>::new(Tuning::Speed).map_err(failed)?;
    writer.inherit_stats(FileStats { rows: 0, ..old_stats.clone() });

    let intact = Footer::parse(bytes, true).ok().map(|footer| OpenFile::intact_part(file.clone(), footer));
    let mut saved_rows = 0;
    Merge::<R>::new(Vec::from_iter(intact), Vec::new(), 0..LAST_TIME_MS)?.try_for_each(|series| {
        if !R::Summary::is_derived(&series) {
            saved_rows += R::Key::rows_of::<R>(&series).len();
            writer.push_series(&series).map_err(failed)?;
        }
        Ok(())
    })?;
    let encoded = writer.finish().and_then(|encoded| encoded.ok_or_else(foreign_file)).map_err(failed)?;
    Ok((encoded, old_stats.rows.saturating_sub(saved_rows)))
}
