//! Checksummed copies of a table's Delta log.
//!
//! Delta's log has no checksums. S3 and HDFS check their own bytes, but a plain disk does not, and one flipped bit in
//! the log could drop a file from the table. So on a plain disk each file of the log has a copy that ends in a
//! checksum, and a valid copy is preferred to the original. On other storage this module passes every call through.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use archive::layout::DAMAGED;
use archive::layout::metrics::LOG_COPIES;
use archive::{Error, ErrorKind, Expect, Object, Storage};
use bytes::Bytes;
use parking_lot::Mutex;

use crate::log::{LAST_CHECKPOINT, LOG_DIR, Mode};

const SUFFIX: &str = ".copy";
const CHECKSUM_LEN: usize = 4;

/// The copies of one table's log.
pub(crate) struct LogCopies {
    storage: Arc<dyn Storage>,
    mode: Mode,
    /// The keys of the files that were read and turned out to have no valid copy.
    uncopied: Mutex<BTreeSet<String>>,
}

impl LogCopies {
    pub fn new(storage: Arc<dyn Storage>, mode: Mode) -> Self {
        Self { storage, mode, uncopied: Mutex::default() }
    }

    /// Writes the copy of a file. Call this after writing the original, whose conditional write decides which of two
    /// racing commits wins.
    pub async fn write(&self, key: &str, bytes: &Bytes) -> Result<(), Error> {
        let Some(copy_key) = self.key_of_copy(key) else { return Ok(()) };
        let copy = [bytes, &checksum(bytes)[..]].concat();
        self.storage.put(&copy_key, Expect::Anything, copy.into()).await.map(drop)
    }

    /// Deletes the copy of a file. Call this before deleting the original, or a reader would restore that.
    pub async fn delete(&self, key: &str) -> Result<(), Error> {
        let Some(copy_key) = self.key_of_copy(key) else { return Ok(()) };
        self.storage.delete(&copy_key).await
    }

    /// Returns a file as it was written, if it has a valid copy. In [`Mode::ReadWrite`], an original that differs
    /// from the copy is restored.
    pub async fn read(&self, key: &str) -> Result<Option<(Object, Bytes)>, Error> {
        // This file is overwritten, so a copy could be out of date. Without it Delta lists the log, which is quick on
        // a disk.
        if self.storage.is_on_plain_disk() && key.ends_with(LAST_CHECKPOINT) {
            return Err(Error::new(ErrorKind::NotFound, "the hint is not used"));
        }
        let Some(copy_key) = self.key_of_copy(key) else { return Ok(None) };
        // The original is read first, so that a file that a vacuum is deleting is not taken for lost.
        let original = self.storage.get(key).await?;
        let copy = self.storage.get(&copy_key).await?;
        let Some((copy, content)) = copy.and_then(|(object, bytes)| Some((object, verified_content(&bytes)?))) else {
            self.uncopied.lock().insert(key.to_owned());
            return Ok(None);
        };
        if original.as_ref().is_none_or(|(_, bytes)| *bytes != content) {
            let state = if original.is_some() { "damaged" } else { "missing" };
            tracing::warn!("{} is {state}; its copy is used", self.storage.location().join(key));
            if self.mode == Mode::ReadWrite
                && let Err(error) = self.restore(key, original, content.clone()).await
            {
                tracing::warn!("{error}");
            }
        }
        Ok(Some((Object { key: key.to_owned(), len: content.len() as u64, ..copy }, content)))
    }

    /// Lists like [`Storage::list`], but describes the files of a log as they were written. Delta relies on the
    /// lengths in a listing, and would overlook a commit whose original is missing.
    pub async fn list(&self, dir: &str, after: &str) -> Result<Vec<Object>, Error> {
        let Some(table) = dir.strip_suffix(LOG_DIR).filter(|_| self.storage.is_on_plain_disk()) else {
            return self.storage.list(dir, after).await;
        };
        let copies_dir = format!("{table}{LOG_COPIES}");
        let copies = self.storage.list(&copies_dir, &self.key_of_copy(after).unwrap_or_default()).await?;
        let originals = self.storage.list(dir, after).await?;
        let mut by_key: BTreeMap<_, _> = originals.into_iter().map(|object| (object.key.clone(), object)).collect();
        for copy in copies {
            let Some(key) = copy.key.strip_suffix(SUFFIX).map(|key| key.replacen(&copies_dir, dir, 1)) else {
                continue;
            };
            let differs = by_key.get(&key).is_none_or(|original| original.len + CHECKSUM_LEN as u64 != copy.len);
            if differs
                && *key > *after
                && let Some((object, _)) = self.read(&key).await?
            {
                by_key.insert(key, object);
            }
        }
        Ok(by_key.into_values().collect())
    }

    /// Writes the copies that reads have found missing or invalid. Call this only once the table has loaded and is
    /// known to have this version's format, so that damage is never copied.
    pub async fn write_missing(&self) {
        let keys = std::mem::take(&mut *self.uncopied.lock());
        if self.mode == Mode::ReadOnly {
            return;
        }
        for key in keys {
            // A full disk must not prevent a start, so a failed write only waits for the next call.
            if let Ok(Some((_, bytes))) = self.storage.get(&key).await
                && self.write(&key, &bytes).await.is_err()
            {
                self.uncopied.lock().insert(key);
            }
        }
    }

    async fn restore(&self, key: &str, original: Option<(Object, Bytes)>, content: Bytes) -> Result<(), Error> {
        if let Some((_, damaged)) = original {
            self.storage.put(&format!("{DAMAGED}/{key}"), Expect::Anything, damaged).await?;
        }
        self.storage.put(key, Expect::Anything, content).await.map(drop)
    }

    /// Returns `None` for a file that gets no copy.
    fn key_of_copy(&self, key: &str) -> Option<String> {
        let (table, name) = key.split_once(&format!("/{LOG_DIR}/"))?;
        let gets_copy = self.storage.is_on_plain_disk() && name != LAST_CHECKPOINT;
        gets_copy.then(|| format!("{table}/{LOG_COPIES}/{name}{SUFFIX}"))
    }
}

fn verified_content(copy: &Bytes) -> Option<Bytes> {
    let (content, stored_checksum) = copy.split_last_chunk()?;
    (!content.is_empty() && checksum(content) == *stored_checksum).then(|| copy.slice(..content.len()))
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_LEN] {
    crc_fast::crc32_iscsi(bytes).to_le_bytes()
}
