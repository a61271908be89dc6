//! Delta's log has no checksums, and a plain disk has none either. So there each file of a log has a copy that has one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use archive::{Error, ErrorKind, Expect, Object, Storage};
use bytes::Bytes;

use super::{HINT, LOG_DIR, Mode};
use crate::mending::DAMAGED_DIR;

/// Delta passes over a directory that starts with an underscore. The number is the version of the copies' format.
const COPIES_DIR: &str = "_log_copies/1";
const SUFFIX: &str = ".copy";
const CHECKSUM_LEN: usize = 4;

/// Those of one table.
pub(super) struct LogCopies {
    storage: Arc<dyn Storage>,
    mode: Mode,
    /// Files that were read and had no sound copy.
    uncopied: Mutex<BTreeSet<String>>,
}

impl LogCopies {
    pub fn new(storage: Arc<dyn Storage>, mode: Mode) -> Self {
        Self { storage, mode, uncopied: Mutex::default() }
    }

    /// After the file itself is written, since only that decides whose commit holds.
    pub async fn keep(&self, key: &str, bytes: &Bytes) -> Result<(), Error> {
        let Some(copy_key) = self.key_of_copy(key) else { return Ok(()) };
        let copy = [bytes, &checksum(bytes)[..]].concat();
        self.storage.put(&copy_key, Expect::Anything, copy.into()).await.map(drop)
    }

    /// Before the file itself is deleted.
    pub async fn delete(&self, key: &str) -> Result<(), Error> {
        let Some(copy_key) = self.key_of_copy(key) else { return Ok(()) };
        self.storage.delete(&copy_key).await
    }

    /// The file as it was written, if it has a sound copy. A collector restores one that differs.
    pub async fn sound(&self, key: &str) -> Result<Option<(Object, Bytes)>, Error> {
        // The hint changes, so a copy could not vouch for it. Listing a disk is quick, and finds the same.
        if self.storage.is_on_plain_disk() && key.ends_with(HINT) {
            return Err(Error::new(ErrorKind::NotFound, "the hint is not used"));
        }
        let Some(copy_key) = self.key_of_copy(key) else { return Ok(None) };
        // In this order, a file that is being deleted does not pass for lost.
        let (found, copy) = (self.storage.get(key).await?, self.storage.get(&copy_key).await?);
        let Some((copy, sound)) = copy.and_then(|(object, bytes)| Some((object, content_of(&bytes)?))) else {
            self.uncopied().insert(key.to_owned());
            return Ok(None);
        };
        if found.as_ref().is_none_or(|(_, bytes)| *bytes != sound) {
            let state = if found.is_some() { "damaged" } else { "missing" };
            tracing::warn!("{} is {state}; its copy is used", self.storage.location().join(key));
            if self.mode == Mode::Record {
                self.restore(key, found, sound.clone()).await.unwrap_or_else(|error| tracing::warn!("{error}"));
            }
        }
        Ok(Some((Object { key: key.to_owned(), len: sound.len() as u64, ..copy }, sound)))
    }

    /// As [`Storage::list`], with a log's files as they were written. Delta relies on their lengths.
    pub async fn list(&self, dir: &str, after: &str) -> Result<Vec<Object>, Error> {
        let Some(table) = dir.strip_suffix(LOG_DIR).filter(|_| self.storage.is_on_plain_disk()) else {
            return self.storage.list(dir, after).await;
        };
        let copies_dir = format!("{table}{COPIES_DIR}");
        let copies = self.storage.list(&copies_dir, &self.key_of_copy(after).unwrap_or_default()).await?;
        let listed = self.storage.list(dir, after).await?;
        let mut by_key: BTreeMap<_, _> = listed.into_iter().map(|object| (object.key.clone(), object)).collect();
        for copy in copies {
            let Some(key) = copy.key.strip_suffix(SUFFIX).map(|key| key.replacen(&copies_dir, dir, 1)) else {
                continue;
            };
            let is_odd = by_key.get(&key).is_none_or(|object| object.len + CHECKSUM_LEN as u64 != copy.len);
            if is_odd && *key > *after {
                by_key.extend(self.sound(&key).await?.map(|(object, _)| (key, object)));
            }
        }
        Ok(by_key.into_values().collect())
    }

    /// Makes the copies that reads have missed. The table must have been found sound, and of this version.
    pub async fn complete(&self) {
        let keys = std::mem::take(&mut *self.uncopied());
        for key in keys.into_iter().filter(|_| self.mode == Mode::Record) {
            // A full disk must not stop a start.
            if let Ok(Some((_, bytes))) = self.storage.get(&key).await
                && self.keep(&key, &bytes).await.is_err()
            {
                self.uncopied().insert(key);
            }
        }
    }

    async fn restore(&self, key: &str, found: Option<(Object, Bytes)>, sound: Bytes) -> Result<(), Error> {
        if let Some((_, damaged)) = found {
            self.storage.put(&format!("{DAMAGED_DIR}/{key}"), Expect::Anything, damaged).await?;
        }
        self.storage.put(key, Expect::Anything, sound).await.map(drop)
    }

    fn key_of_copy(&self, key: &str) -> Option<String> {
        let (table, name) = key.split_once(&format!("/{LOG_DIR}/"))?;
        (self.storage.is_on_plain_disk() && name != HINT).then(|| format!("{table}/{COPIES_DIR}/{name}{SUFFIX}"))
    }

    fn uncopied(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.uncopied.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn content_of(copy: &Bytes) -> Option<Bytes> {
    let (content, stated) = copy.split_last_chunk()?;
    (!content.is_empty() && checksum(content) == *stated).then(|| copy.slice(..content.len()))
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_LEN] {
    crc_fast::crc32_iscsi(bytes).to_le_bytes()
}
