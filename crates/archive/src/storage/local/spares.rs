//! The file that an append has replaced, kept to be the draft of the next one.
//!
//! After a power cut, ext4 may show zeros in an append that was under way, so no file grows under its own name.
//! Copying all of a long log for each append would cost too much, so two files take turns.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempPath};

use super::version_of;
use crate::disk;
use crate::storage::{Object, Version, temporary_prefix};

/// A shorter file is simply copied.
pub(super) const MIN_LEN: u64 = 1024 * 1024;
const KEPT_FOR: Duration = Duration::from_mins(15);

/// By key. They are deleted with it.
pub(super) struct Spares {
    root: Arc<Path>,
    by_key: Mutex<HashMap<String, Spare>>,
    expiry: Once,
}

pub(super) struct Spare {
    path: TempPath,
    /// Its own, so that a change to it is noticed.
    version: Version,
    /// That of the object which it is the start of.
    leads_to: Version,
    since: Instant,
}

impl Spares {
    pub fn new(root: Arc<Path>) -> Arc<Self> {
        Arc::new(Self { root, by_key: Mutex::default(), expiry: Once::new() })
    }

    /// Gives `old` a second name before `new` replaces it. A file system without links has no spares.
    pub fn link(&self, old: &Object, new: &Object) -> Option<Spare> {
        let path = self.path_of(&old.key);
        fs::hard_link(self.root.join(&old.key), &path).ok()?;
        let (version, leads_to) = (old.version.clone(), new.version.clone());
        Some(Spare { path: TempPath::try_from_path(path).ok()?, version, leads_to, since: Instant::now() })
    }

    /// Only once its replacement is durable.
    pub fn keep(self: &Arc<Self>, key: String, spare: Spare) {
        self.by_key().insert(key, spare);
        let spares = Arc::downgrade(self);
        self.expiry.call_once(|| {
            tokio::spawn(async move {
                while spares.upgrade().map(|all| all.by_key().retain(|_, it| it.since.elapsed() < KEPT_FOR)).is_some() {
                    tokio::time::sleep(KEPT_FOR / 10).await;
                }
            });
        });
    }

    /// A draft for `key`, open at its end, that holds a leading part of `base` or nothing.
    pub fn draft(&self, key: &str, base: Option<&Object>) -> io::Result<NamedTempFile> {
        let (path, prefix) = (self.root.join(key), temporary_prefix(key));
        let (mut builder, dir) = (tempfile::Builder::new(), disk::parent(&path));
        disk::create_dir(dir)?;
        builder.prefix(&prefix);
        let spare = base.and_then(|base| self.remove(&base.key).filter(|spare| spare.leads_to == base.version));
        let reused = spare.and_then(|spare| {
            let open =
                |name: &Path| fs::rename(&spare.path, name).and_then(|()| File::options().write(true).open(name));
            let mut draft = builder.make_in(dir, open).ok()?;
            io::Seek::seek(&mut draft, io::SeekFrom::End(0)).ok()?;
            (version_of(&draft.as_file().metadata().ok()?) == spare.version).then_some(draft)
        });
        reused.map_or_else(|| builder.tempfile_in(dir), Ok)
    }

    /// One that a killed process has left is deleted.
    pub fn remove(&self, key: &str) -> Option<Spare> {
        let known = self.by_key().remove(key);
        if known.is_none() {
            fs::remove_file(self.path_of(key)).ok();
        }
        known
    }

    fn path_of(&self, key: &str) -> PathBuf {
        self.root.join(key).with_file_name(temporary_prefix(key) + "spare")
    }

    fn by_key(&self) -> MutexGuard<'_, HashMap<String, Spare>> {
        self.by_key.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use bytes::Bytes;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::storage::LocalStorage;
    use crate::{Expect, Storage, Write};

    async fn append(storage: &LocalStorage, base: &Object, bytes: &[u8]) -> Object {
        let write = Write { key: "log", expect: Expect::Version(&base.version), base: Some(base) };
        storage.write(write, &mut Bytes::copy_from_slice(bytes)).await.unwrap()
    }

    #[tokio::test]
    async fn two_files_take_turns_and_none_grows_under_the_name() {
        let dir = tempfile::tempdir().unwrap();
        let (storage, path) = (LocalStorage::new(dir.path()), dir.path().join("log"));
        let mut object = storage.put("log", Expect::Absent, vec![1; MIN_LEN as usize].into()).await.unwrap();
        let mut files = Vec::new();
        for _ in 0..4 {
            let (before, len) = (File::open(&path).unwrap(), object.len);
            object = append(&storage, &object, b"more").await;
            assert_eq!((before.metadata().unwrap().len(), object.len), (len, len + 4));
            files.push(before);
        }
        let ids: Vec<_> = files.iter().map(|file| file.metadata().unwrap().ino()).collect();
        assert_eq!(ids[..2], ids[2..]);
        drop(storage);
        assert_eq!(dir.path().read_dir().unwrap().count(), 1);
    }

    #[tokio::test]
    async fn appends_are_right_through_other_writers_kills_and_harm_to_the_spare() {
        let (dir, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1));
        let (mut storage, mut model) = (LocalStorage::new(dir.path()), vec![0; MIN_LEN as usize]);
        let (mut object, spare) =
            (storage.put("log", Expect::Absent, model.clone().into()).await.unwrap(), storage.spares.path_of("log"));
        for step in 1..100 {
            match random.random_range(0..8) {
                0 => std::mem::forget(std::mem::replace(&mut storage, LocalStorage::new(dir.path()))),
                1 => fs::write(&spare, "harmed").unwrap(),
                2 => drop(fs::remove_file(&spare)),
                3 => {
                    model[0] = step;
                    let other = LocalStorage::new(dir.path());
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
