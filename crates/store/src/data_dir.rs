//! The directory on local disk in which a collector keeps its WAL and its outbox.

use std::path::{Path, PathBuf};

use archive::disk::Lock;
use control::data_dir::{COLLECTOR_LOCK, wal_dir};

use crate::error::Error;

/// A data directory that no other store can use until this value is dropped.
pub struct DataDir {
    _lock: Lock,
    path: PathBuf,
}

impl DataDir {
    /// Locks the directory, and fails if another collector is running on it.
    pub fn lock(path: &Path) -> Result<Self, Error> {
        Ok(Self { _lock: Lock::acquire(path, COLLECTOR_LOCK, "collect metrics")?, path: path.to_owned() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn wal_dir(&self) -> PathBuf {
        wal_dir(&self.path)
    }

    pub(crate) fn outbox_dir(&self) -> PathBuf {
        self.path.join("outbox")
    }
}
