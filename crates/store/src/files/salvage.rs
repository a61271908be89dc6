//! The row groups of a damaged file that are still sound, as a new file.

use std::sync::Arc;

use bytes::Bytes;
use series::LAST_TIME_MS;

use super::series_file::Stats;
use super::sums::Footer;
use super::{Encoded, Fetched, FileWriter, Merge, Packing, Row, SeriesFile};
use crate::Error;

/// Returns how many rows were lost too. The new file may have none. Blocks.
pub(crate) fn salvage<R: Row>(file: &Arc<SeriesFile>, bytes: &Bytes) -> Result<(Encoded, usize), Error> {
    let (old, failed) = (file.stats().ok_or_else(|| file.failed(&super::foreign()))?, |error| file.failed(&error));
    let (mut writer, mut kept) = (FileWriter::<R>::new(Packing::Quick).map_err(failed)?, 0);
    writer.start_from(Stats { num_records: 0, ..old.clone() });
    let sound = Footer::of(bytes, true).map(|footer| Fetched::sound_part(file.clone(), footer));
    let mut merge = Merge::<R>::new(sound.into_iter().collect(), Vec::new(), 0..LAST_TIME_MS)?;
    while let Some(series) = merge.next()? {
        // That of points comes from the footer, and is worked out again.
        if !(series.metric.is_presence() && R::PRESENT_AT.is_some()) {
            kept += series.points.len();
            writer.push(&series, &series.points).map_err(failed)?;
        }
    }
    let encoded = writer.finish().and_then(|encoded| encoded.ok_or_else(super::foreign)).map_err(failed)?;
    Ok((encoded, old.num_records.saturating_sub(kept)))
}
