//! A local record of the multipart uploads that this machine has started and not finished.
//!
//! S3 does not say which program started an upload, and an open upload may hold a running job's output. So howdah
//! aborts only the uploads that it finds here. Each has a file, which its writer keeps locked. A file that is not
//! locked belongs to a write that was cut off, or to a process that was killed.
//!
//! The files are not synced, and a failure to write one does not stop the upload. At worst an upload stays open.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::disk::{self, blocking};
use crate::state_file::{self, Loaded};

const DIR: &str = "uploads";

/// The content of an upload's file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct UploadRecord {
    pub bucket: String,
    /// The whole key in the bucket.
    pub key: String,
    /// When S3 was asked to start the upload.
    pub asked_at: SystemTime,
    /// `None` until S3 has answered.
    pub upload_id: Option<String>,
}

/// The journal of one data directory, which several processes may share.
pub(super) struct Journal {
    data_dir: Option<PathBuf>,
}

/// An upload's file, locked. If this is dropped without [`Self::remove`], the upload counts as abandoned.
pub(super) struct Entry {
    pub record: UploadRecord,
    path: PathBuf,
    file: File,
}

impl Journal {
    /// Without a data directory, nothing is recorded.
    pub fn new(data_dir: Option<PathBuf>) -> Self {
        Self { data_dir }
    }

    /// Records an upload that is about to start.
    pub async fn add(&self, record: UploadRecord) -> Option<Entry> {
        let data_dir = self.data_dir.clone()?;
        blocking(move || Entry::create(&data_dir, record)).await.inspect_err(log_failure).ok()
    }

    /// Locks and returns the entries of abandoned uploads whose keys begin with `prefix`.
    pub async fn abandoned(&self, bucket: &str, prefix: &str) -> Vec<Entry> {
        let Some(data_dir) = &self.data_dir else { return Vec::new() };
        let dir = data_dir.join(DIR);
        let bucket = bucket.to_owned();
        let prefix = prefix.to_owned();
        let is_wanted = move |record: &UploadRecord| record.bucket == bucket && record.key.starts_with(&prefix);
        let claim = move || {
            let files = dir.read_dir()?.flatten();
            Ok(files.filter_map(|file| Entry::claim(file.path(), &is_wanted)).collect())
        };
        blocking(claim).await.unwrap_or_default()
    }
}

impl Entry {
    /// Adds the id that S3 has given to the upload.
    pub async fn with_id(mut self, upload_id: &str) -> Option<Self> {
        self.record.upload_id = Some(upload_id.to_owned());
        blocking(move || self.save().map(|()| self)).await.inspect_err(log_failure).ok()
    }

    /// Forgets an upload that is no longer open.
    pub async fn remove(self) {
        blocking(move || std::fs::remove_file(&self.path).map(|()| drop(self))).await.inspect_err(log_failure).ok();
    }

    fn create(data_dir: &Path, record: UploadRecord) -> io::Result<Self> {
        // A command that keeps no state, such as `doctor`, must not be the one to create the data directory.
        data_dir.metadata()?;
        let dir = data_dir.join(DIR);
        disk::create_dir(&dir)?;
        let path = dir.join(format!("{:016x}.json", rand::random::<u64>()));
        let file = disk::private_file().open(&path)?;
        // The lock comes before the content, so that nobody takes the upload for an abandoned one.
        file.lock()?;
        let entry = Self { record, path, file };
        entry.save()?;
        Ok(entry)
    }

    fn claim(path: PathBuf, is_wanted: &impl Fn(&UploadRecord) -> bool) -> Option<Self> {
        // The file is first read without the lock. Locking the entry of another storage, even briefly, could hide it
        // from that storage.
        if !matches!(state_file::read(&path), Ok(Loaded::Valid(record)) if is_wanted(&record)) {
            return None;
        }
        let mut file = File::open(&path).ok()?;
        file.try_lock().ok()?;
        // The writer may have added the id meanwhile, or finished and removed the file.
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let Ok(Loaded::Valid(record)) = state_file::decode(&bytes, &path.display()) else { return None };
        path.exists().then_some(Self { record, path, file })
    }

    /// Writes in place, because the lock belongs to this file and would be lost in a rename.
    fn save(&self) -> io::Result<()> {
        let bytes = state_file::encode(&self.record)?;
        self.file.write_all_at(&bytes, 0)?;
        self.file.set_len(bytes.len() as u64)
    }
}

fn log_failure(cause: &io::Error) {
    tracing::debug!("cannot keep the record of a multipart upload in the data directory: {cause}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_upload_is_abandoned_only_once_its_writer_has_let_go_of_it() {
        let dir = tempfile::tempdir().unwrap();
        let journal = Journal::new(Some(dir.path().to_owned()));
        let record =
            UploadRecord { bucket: "b".into(), key: "logs/a".into(), asked_at: SystemTime::now(), upload_id: None };
        let entry = journal.add(record.clone()).await.unwrap().with_id("id").await.unwrap();
        assert!(journal.abandoned("b", "logs/").await.is_empty());

        drop(entry);
        assert!(journal.abandoned("other", "logs/").await.is_empty());
        assert!(journal.abandoned("b", "other/").await.is_empty());
        let entry = journal.abandoned("b", "logs/").await.pop().unwrap();
        assert_eq!(entry.record, UploadRecord { upload_id: Some("id".into()), ..record });

        entry.remove().await;
        assert!(journal.abandoned("b", "").await.is_empty());
    }
}
