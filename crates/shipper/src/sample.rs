//! Showing that a source can be read. A listing alone proves nothing of DataNodes or of a file's rights.

use archive::{Access, Error, ErrorKind};

use crate::Route;
use crate::source::Scan;

const SAMPLE_LEN: u64 = 64 * 1024;
const FILES_TRIED: usize = 20;

/// Lists the source. One that does not exist yet is no fault.
pub async fn try_listing(route: &Route, access: &Access) -> Result<(), Error> {
    let source = route.origin.source(access, &route.destination, None)?;
    source.list(Scan::Quick).await.err().filter(|error| error.kind != ErrorKind::NotFound).map_or(Ok(()), Err)
}

/// Reads the start of the newest file that has any bytes, and returns its path.
pub async fn read_a_sample(route: &Route, access: &Access) -> Result<Option<String>, Error> {
    let source = route.origin.source(access, &route.destination, None)?;
    let mut listing = source.list(Scan::Full).await?;
    if let Some((_, problem)) = listing.problems.into_iter().next() {
        return Err(problem);
    }
    listing.entries.sort_by_key(|entry| std::cmp::Reverse(entry.stamp.changed_ns));
    for entry in listing.entries.into_iter().take(FILES_TRIED) {
        // An open file of HDFS is listed as empty.
        let file = source.open(&entry).await?;
        if file.stamp().len > 0 {
            return file.read(0..file.stamp().len.min(SAMPLE_LEN)).await.map(|_| Some(entry.path));
        }
    }
    Ok(None)
}
