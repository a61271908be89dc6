//! How full a local directory and its volume are.

use std::io;
use std::path::Path;

/// The usage of a directory and of the volume that it is on, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct DiskUsage {
    /// The volume's free space for a user who is not root.
    pub free: u64,
    /// The volume's total size.
    pub size: u64,
    /// The total length of the files directly in the directory.
    pub files_len: u64,
}

impl DiskUsage {
    pub(crate) fn of(dir: &Path) -> io::Result<Self> {
        let volume = rustix::fs::statvfs(dir)?;
        let lens = dir.read_dir()?.filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len()));
        Ok(Self {
            free: volume.f_bavail * volume.f_frsize,
            size: volume.f_blocks * volume.f_frsize,
            files_len: lens.sum(),
        })
    }

    /// The free space that howdah may fill, which leaves a reserve.
    pub(crate) fn fillable(&self) -> u64 {
        archive::disk::fillable_len(self.free, self.size)
    }
}
