//! How much more the WAL may take: within its own limit, and never the last of the disk.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use super::failed;
use crate::Error;

const FRESH_FOR: Duration = Duration::from_secs(1);

/// The volume of a directory, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Disk {
    /// What a user who is not root may still fill.
    pub free: u64,
    /// All of it.
    pub size: u64,
    /// What the files of one directory take.
    pub files_len: u64,
}

pub(super) struct Room {
    dir: PathBuf,
    max_len: u64,
    /// What was left at the last look, less what has been written since.
    left: u64,
    looked_at: Instant,
}

impl Disk {
    pub(crate) fn of(dir: &Path) -> io::Result<Self> {
        let volume = rustix::fs::statvfs(dir)?;
        let lens = dir.read_dir()?.filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len()));
        Ok(Self {
            free: volume.f_bavail * volume.f_frsize,
            size: volume.f_blocks * volume.f_frsize,
            files_len: lens.sum(),
        })
    }

    /// What may be filled.
    pub(crate) fn spare(&self) -> u64 {
        archive::disk::fillable_len(self.free, self.size)
    }
}

impl Room {
    pub fn new(dir: &Path, max_len: u64) -> Self {
        Self { dir: dir.to_owned(), max_len, left: 0, looked_at: Instant::now() }
    }

    pub fn take(&mut self, len: u64) -> Result<(), Error> {
        if len > self.left || self.looked_at.elapsed() > FRESH_FOR {
            let disk = Disk::of(&self.dir).map_err(|cause| failed("use", &self.dir, &cause))?;
            (self.left, self.looked_at) =
                (disk.spare().min(self.max_len.saturating_sub(disk.files_len)), Instant::now());
            if len > self.left {
                let (dir, [free, held]) = (self.dir.display(), [disk.free, disk.files_len].map(ByteSize));
                return Err(Error::NoRoom(if len > disk.spare() {
                    format!("the disk of {dir} is full, with {free} left for flushing; free some space")
                } else {
                    format!(
                        "{dir} is full, with {held} that are not in the archive; mend the archive or raise --wal-limit"
                    )
                }));
            }
        }
        self.left -= len;
        Ok(())
    }
}
