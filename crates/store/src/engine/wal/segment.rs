//! Naming, listing and deleting the WAL's segment files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use control::data_dir::{WAL_EXTENSION, segment_number};

use super::mark::mark_path;
use crate::engine::local_files::{paths_in, remove_if_present};
use crate::error::Error;

/// Identifies a segment among those of all collectors. A flush stores it in its commit, so that a replay can tell
/// that the segment is already in the archive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct SegmentId {
    /// Random for each start, so that two copies of one data directory never share it.
    pub writer: u128,
    pub number: u64,
}

/// Segments that take no more records, and are flushed together. There are several only after a failed write.
#[derive(Debug)]
pub(crate) struct SealedSegments {
    /// The id of the last segment.
    pub id: SegmentId,
    /// Oldest first.
    pub paths: Vec<PathBuf>,
    /// Whether an earlier process wrote them, and may therefore have committed them too.
    pub is_replayed: bool,
}

impl SealedSegments {
    /// Deletes the segments. Call this only once their records are committed to the archive.
    pub fn trim(&self) -> Result<(), Error> {
        self.paths.iter().try_for_each(|path| remove_segment(path))
    }
}

/// The numbers of the segments in `dir`, in order. A mark without its segment counts, because that segment is lost.
pub(crate) fn segment_numbers(dir: &Path) -> Result<Vec<u64>, Error> {
    let numbers: BTreeSet<u64> = paths_in(dir)?.iter().filter_map(|path| segment_number(path)).collect();
    Ok(numbers.into_iter().collect())
}

pub(super) fn segment_path(dir: &Path, number: u64) -> PathBuf {
    dir.join(format!("{number:012}.{WAL_EXTENSION}"))
}

/// The mark goes first, so that a crash in between does not look like the loss of the segment.
pub(super) fn remove_segment(segment: &Path) -> Result<(), Error> {
    remove_if_present(&mark_path(segment))?;
    remove_if_present(segment)
}
