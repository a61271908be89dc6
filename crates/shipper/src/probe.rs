//! Checks that a source can be listed and read, for `doctor` and for a reload of the settings.

use archive::{Access, Error};

use crate::route::Route;
use crate::source::Scan;

const SAMPLE_LEN: u64 = 64 * 1024;
const FILES_TRIED: usize = 20;

/// Lists the source. A source that does not exist yet is not an error.
pub async fn try_listing(route: &Route, access: &Access) -> Result<(), Error> {
    let source = route.open_source(access, None)?;
    source.list_if_exists(Scan::Quick).await.map(drop)
}

/// Reads the start of the newest file that has any bytes, and returns its path. A listing alone would not show that the
/// DataNodes can be reached, or that the files may be read.
pub async fn try_reading(route: &Route, access: &Access) -> Result<Option<String>, Error> {
    let source = route.open_source(access, None)?;
    let mut listing = source.list(Scan::Full).await?;
    if let Some((_, problem)) = listing.problems.into_iter().next() {
        return Err(problem);
    }
    listing.entries.sort_by_key(|entry| std::cmp::Reverse(entry.stat.changed_ns));
    for entry in listing.entries.into_iter().take(FILES_TRIED) {
        // The file is opened to learn its length, because HDFS lists an open file as empty.
        let file = source.open(&entry).await?;
        if file.stat().len > 0 {
            return file.read(0..file.stat().len.min(SAMPLE_LEN)).await.map(|_| Some(entry.path));
        }
    }
    Ok(None)
}
