//! The mark is a small file beside each segment that says how many of the segment's bytes were acknowledged.
//!
//! Without it, a segment that has lost its end would look like one whose last write was torn by a crash. The mark is
//! written after each sync of the segment and is never synced itself, so it may be behind but is never ahead.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use archive::disk;
use control::data_dir::MARK_EXTENSION;

use super::format::checksum;

pub(super) struct Mark(File);

impl Mark {
    pub fn create(segment: &Path) -> io::Result<Self> {
        disk::private_file().create(true).truncate(true).open(mark_path(segment)).map(Self)
    }

    pub fn set(&self, acknowledged_len: u64) -> io::Result<()> {
        let len = acknowledged_len.to_le_bytes();
        self.0.write_all_at(&[&len[..], &checksum(&len)].concat(), 0)
    }

    /// Reads the acknowledged length of a segment, which is zero if its mark is missing or damaged.
    pub fn read(segment: &Path) -> usize {
        let bytes = std::fs::read(mark_path(segment)).unwrap_or_default();
        let verified = bytes.split_first_chunk().filter(|(len, stored_checksum)| checksum(*len) == **stored_checksum);
        verified.map_or(0, |(len, _)| u64::from_le_bytes(*len) as usize)
    }
}

pub(super) fn mark_path(segment: &Path) -> PathBuf {
    segment.with_extension(MARK_EXTENSION)
}
