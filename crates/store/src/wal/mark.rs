//! A file beside each segment that says how much of it was acknowledged. Without it, a segment that
//! has lost its end looks like one that a crash has cut short.
//!
//! It is written after each sync and never synced itself, so it may be behind, and is never ahead.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use archive::disk;

use super::format::checksum;

pub(super) const EXTENSION: &str = "mark";

pub(super) struct Mark(File);

impl Mark {
    pub fn create(segment: &Path) -> io::Result<Self> {
        disk::private_file().create(true).truncate(true).open(path_of(segment)).map(Self)
    }

    pub fn set(&self, len: u64) -> io::Result<()> {
        let len = len.to_le_bytes();
        self.0.write_all_at(&[&len[..], &checksum(&len)].concat(), 0)
    }

    /// Zero if it is missing or damaged.
    pub fn read(segment: &Path) -> usize {
        let bytes = std::fs::read(path_of(segment)).unwrap_or_default();
        let sound = bytes.split_first_chunk().filter(|(len, sum)| checksum(*len) == **sum);
        sound.map_or(0, |(len, _)| u64::from_le_bytes(*len) as usize)
    }
}

pub(super) fn path_of(segment: &Path) -> PathBuf {
    segment.with_extension(EXTENSION)
}
