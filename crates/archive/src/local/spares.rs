//! Keeps the file that an append has replaced, as the start of the next append's draft.
//!
//! After a power cut, ext4 may show zeros where an append was under way, so no file may grow under its own name.
//! Copying a long log for each append would cost too much. So two files take turns: the replaced one, called the spare,
//! only has to catch up on the last append.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempPath};
use tokio::time::Instant;

use super::version::version_of;
use crate::disk;
use crate::storage::{Object, Version};
use crate::temporary::temporary_prefix;

/// A shorter file has no spare, and is simply copied.
pub(super) const MIN_LEN: u64 = 1024 * 1024;
const KEPT_FOR: Duration = Duration::from_mins(15);

/// The spares of one storage, by key. Their files are deleted when this is dropped.
pub(super) struct Spares {
    root: Arc<Path>,
    by_key: Mutex<HashMap<String, Spare>>,
    /// Starts the task that deletes old spares.
    expiry: Once,
}

pub(super) struct Spare {
    path: TempPath,
    /// The spare's own version, so that a change to it is noticed.
    version: Version,
    /// The version of the object that begins with the spare's bytes.
    prefix_of: Version,
    created_at: Instant,
}

impl Spares {
    pub fn new(root: Arc<Path>) -> Arc<Self> {
        Arc::new(Self { root, by_key: Mutex::default(), expiry: Once::new() })
    }

    /// Gives `old` a second name before `new` replaces it. A file system without links has no spares.
    pub fn link(&self, old: &Object, new: &Object) -> Option<Spare> {
        let path = self.path_of(&old.key);
        fs::hard_link(self.root.join(&old.key), &path).ok()?;
        let version = old.version.clone();
        let prefix_of = new.version.clone();
        Some(Spare { path: TempPath::try_from_path(path).ok()?, version, prefix_of, created_at: Instant::now() })
    }

    /// Keeps `spare` for the next append to `key`. Call this only once the file that replaces it is durable.
    pub fn keep(self: &Arc<Self>, key: String, spare: Spare) {
        self.by_key.lock().insert(key, spare);
        let weak = Arc::downgrade(self);
        self.expiry.call_once(|| {
            tokio::spawn(async move {
                while let Some(spares) = weak.upgrade() {
                    spares.by_key.lock().retain(|_, spare| spare.created_at.elapsed() < KEPT_FOR);
                    // The task must not keep the spares alive while it sleeps.
                    drop(spares);
                    tokio::time::sleep(KEPT_FOR / 10).await;
                }
            });
        });
    }

    /// Returns a draft for `key`, open at its end. It is the spare of `base` if there is a usable one, and otherwise
    /// empty.
    pub fn draft(&self, key: &str, base: Option<&Object>) -> io::Result<NamedTempFile> {
        let path = self.root.join(key);
        let prefix = temporary_prefix(key);
        let mut builder = tempfile::Builder::new();
        let dir = disk::parent(&path);
        disk::create_dir(dir)?;
        builder.prefix(&prefix);
        let spare = base.and_then(|base| self.remove(&base.key).filter(|spare| spare.prefix_of == base.version));
        let reused = spare.and_then(|spare| {
            let rename_and_open = |name: &Path| {
                fs::rename(&spare.path, name)?;
                File::options().write(true).open(name)
            };
            let mut draft = builder.make_in(dir, rename_and_open).ok()?;
            io::Seek::seek(&mut draft, io::SeekFrom::End(0)).ok()?;
            let is_unchanged = version_of(&draft.as_file().metadata().ok()?) == spare.version;
            is_unchanged.then_some(draft)
        });
        reused.map_or_else(|| builder.tempfile_in(dir), Ok)
    }

    /// Takes the spare of `key` out of the set. If there is none, any spare file that a killed process left is deleted.
    pub fn remove(&self, key: &str) -> Option<Spare> {
        let known = self.by_key.lock().remove(key);
        if known.is_none() {
            fs::remove_file(self.path_of(key)).ok();
        }
        known
    }

    fn path_of(&self, key: &str) -> PathBuf {
        self.root.join(key).with_file_name(temporary_prefix(key) + "spare")
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use bytes::Bytes;
    use clock::Clock;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::local::LocalStorage;
    use crate::storage::{Expect, Storage, Write};

    async fn append(storage: &LocalStorage, base: &Object, bytes: &[u8]) -> Object {
        let write = Write { key: "log", expect: Expect::Version(&base.version), base: Some(base) };
        storage.write(write, &mut Bytes::copy_from_slice(bytes)).await.unwrap()
    }

    #[tokio::test]
    async fn two_files_take_turns_and_none_grows_under_the_name() {
        let dir = tempfile::tempdir().unwrap();
        let storage = LocalStorage::new(dir.path(), Clock::system());
        let path = dir.path().join("log");
        let mut object = storage.put("log", Expect::Absent, vec![1; MIN_LEN as usize].into()).await.unwrap();
        let mut files = Vec::new();
        for _ in 0..4 {
            let before = File::open(&path).unwrap();
            let len = object.len;
            object = append(&storage, &object, b"more").await;
            assert_eq!((before.metadata().unwrap().len(), object.len), (len, len + 4));
            files.push(before);
        }
        let ids: Vec<_> = files.iter().map(|file| file.metadata().unwrap().ino()).collect();
        assert_eq!(ids[..2], ids[2..]);
        drop(storage);
        assert_eq!(dir.path().read_dir().unwrap().count(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_spare_is_deleted_after_fifteen_minutes_without_an_append() {
        let dir = tempfile::tempdir().unwrap();
        let storage = LocalStorage::new(dir.path(), Clock::system());
        let object = storage.put("log", Expect::Absent, vec![1; MIN_LEN as usize].into()).await.unwrap();
        append(&storage, &object, b"more").await;
        for (minutes, is_kept) in [(14, true), (3, false)] {
            tokio::time::sleep(Duration::from_mins(minutes)).await;
            assert_eq!(storage.spares.path_of("log").exists(), is_kept);
        }
    }

    #[tokio::test]
    async fn appends_are_right_through_other_writers_kills_and_damage_to_the_spare() {
        let dir = tempfile::tempdir().unwrap();
        let mut random = StdRng::seed_from_u64(1);
        let mut storage = LocalStorage::new(dir.path(), Clock::system());
        let mut model = vec![0; MIN_LEN as usize];
        let mut object = storage.put("log", Expect::Absent, model.clone().into()).await.unwrap();
        let spare = storage.spares.path_of("log");
        for step in 1..100 {
            match random.random_range(0..8) {
                0 => std::mem::forget(std::mem::replace(&mut storage, LocalStorage::new(dir.path(), Clock::system()))),
                1 => fs::write(&spare, "harmed").unwrap(),
                2 => drop(fs::remove_file(&spare)),
                3 => {
                    model[0] = step;
                    let other = LocalStorage::new(dir.path(), Clock::system());
                    object = other.put("log", Expect::Anything, model.clone().into()).await.unwrap();
                }
                _ => {}
            }
            model.extend([step; 9]);
            object = append(&storage, &object, &[step; 9]).await;
            assert!(fs::read(dir.path().join("log")).unwrap() == model, "step {step}");
            assert_eq!(dir.path().read_dir().unwrap().count(), 2, "step {step}");
        }
        storage.delete("log").await.unwrap();
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}
