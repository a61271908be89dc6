//! Keeps the WAL within `--wal-limit`, and keeps it from filling its disk, since a flush needs room there too.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use crate::engine::disk_usage::DiskUsage;
use crate::error::Error;

/// Measuring the disk lists a directory, which is too slow to do for every write.
const MEASURE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Quota {
    dir: PathBuf,
    max_bytes: u64,
    /// The room at the last measurement, less what has been written since.
    remaining: u64,
    measured_at: Instant,
}

impl Quota {
    pub fn new(dir: &Path, max_bytes: u64) -> Self {
        Self { dir: dir.to_owned(), max_bytes, remaining: 0, measured_at: Instant::now() }
    }

    /// Accounts for a write of `len` bytes, or fails if there is no room for it.
    pub fn reserve(&mut self, len: u64) -> Result<(), Error> {
        if len > self.remaining || self.measured_at.elapsed() > MEASURE_INTERVAL {
            let disk = DiskUsage::of(&self.dir).map_err(|cause| Error::io("use", &self.dir, &cause))?;
            self.remaining = disk.fillable().min(self.max_bytes.saturating_sub(disk.files_len));
            self.measured_at = Instant::now();
            if len > self.remaining {
                return Err(self.no_room_for(len, disk));
            }
        }
        self.remaining -= len;
        Ok(())
    }

    fn no_room_for(&self, len: u64, disk: DiskUsage) -> Error {
        let dir = self.dir.display();
        Error::NoRoom(if len > disk.fillable() {
            let free = ByteSize(disk.free);
            format!("the disk of {dir} is full, with {free} left for flushing; free some space")
        } else {
            let held = ByteSize(disk.files_len);
            let remedy = "restore access to the archive or raise --wal-limit";
            format!("{dir} is full, with {held} that are not in the archive; {remedy}")
        })
    }
}
