//! The outbox is a local directory of Parquet files: those that wait for their upload, and copies of recent ones.
//!
//! The WAL or the archive has all of their rows too. So the outbox is never synced, and each start empties it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use archive::{Access, Location, Storage, disk};
use clock::Clock;
use delta::{DataFile, EncodedFile, unique_path};
use tempfile::TempPath;

use crate::engine::disk_usage::DiskUsage;
use crate::engine::files::{LocalFile, Row, SeriesFile};
use crate::error::Error;

pub(crate) struct Outbox {
    dir: PathBuf,
    /// The same directory, so that its files are read just as the archive's are.
    storage: Arc<dyn Storage>,
    pub(super) clock: Clock,
}

impl Outbox {
    /// Creates the directory, and deletes whatever an earlier process has left in it.
    pub fn create_empty(dir: PathBuf, clock: Clock) -> Result<Self, Error> {
        let emptied = if dir.exists() { std::fs::remove_dir_all(&dir) } else { Ok(()) };
        emptied.and_then(|()| disk::create_dir(&dir)).map_err(|cause| Error::io("use", &dir, &cause))?;
        let storage = Access::default().storage(&Location::Local(dir.clone()))?;
        Ok(Self { dir, storage, clock })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Whether there is room for a file that only speeds up queries. Such files must leave most of the disk to the
    /// WAL. This blocks.
    pub fn has_room_for_copy(&self, len: u64) -> bool {
        DiskUsage::of(&self.dir).is_ok_and(|disk| disk.fillable() / 4 > disk.files_len + len)
    }

    /// Stores a new file, whose path in its table will be `path`. This blocks.
    pub fn add<R: Row>(&self, path: String, encoded: &EncodedFile) -> Result<Arc<SeriesFile>, Error> {
        let listed = DataFile::new(path, encoded, self.clock.now_ms());
        Ok(SeriesFile::in_outbox::<R>(self.write(&encoded.bytes)?, listed))
    }

    /// Writes `bytes` to a file that is deleted when its last user drops it. This blocks.
    pub(super) fn write(&self, bytes: &[u8]) -> Result<LocalFile, Error> {
        let key = unique_path("", "");
        let write = || {
            let path = TempPath::try_from_path(self.dir.join(&key))?;
            disk::private_file().open(&path)?.write_all(bytes).map(|()| path)
        };
        let path = write().map_err(|cause| Error::io("write in", &self.dir, &cause))?;
        Ok(LocalFile { storage: self.storage.clone(), key, path: Arc::new(path) })
    }
}
