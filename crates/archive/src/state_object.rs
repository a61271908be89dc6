//! A [state file](crate::state_file) in an archive, which several processes may change at once.
//!
//! Writers use conditional writes and start again when they lose a race. S3 and HDFS guard against flipped bits, but a
//! plain disk does not, so there each file has a second copy that readers fall back on.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backoff::Backoff;
use crate::error::{Error, ErrorKind};
use crate::layout::{COPIES, DAMAGED};
use crate::state_file::{self, Loaded};
use crate::storage::{Expect, Storage, Version};

/// One of the racing writers wins each round, so this many can update a file at the same moment.
const ROUNDS: u32 = 20;
const BACKOFF: Backoff = Backoff { first: Duration::from_millis(5), longest: Duration::from_secs(1) };

/// Reads the file at `key`, or its copy if only the copy is valid. A file of a newer version is an error.
pub async fn read<T: DeserializeOwned>(storage: &dyn Storage, key: &str) -> Result<Loaded<T>, Error> {
    let loaded = RawFile::read(storage, key.to_owned()).await?.decode(storage)?;
    if matches!(loaded, Loaded::Valid(_)) || !storage.is_on_plain_disk() {
        return Ok(loaded);
    }
    // The original is read again, because a writer may have created both files since the first read.
    let (state, _) = Replicas::read(storage, key).await?.decode(storage)?;
    Ok(state)
}

/// Reads the file at `key`, passes it to `change` and stores the result, unless that is what the file holds already.
///
/// `change` is called again whenever another writer came first. A damaged original or copy is repaired on the way.
pub async fn update<T: Serialize + DeserializeOwned, E: From<Error>>(
    storage: &dyn Storage,
    key: &str,
    change: impl Fn(Loaded<T>) -> Result<T, E>,
) -> Result<(), E> {
    for round in 1..=ROUNDS {
        let replicas = Replicas::read(storage, key).await?;
        let (state, is_original_damaged) = replicas.decode(storage)?;
        let bytes = state_file::encode(&change(state)?).map_err(|cause| Error::io("encode a state file", &cause))?;
        if is_original_damaged && let Some((_, damaged)) = &replicas.original.content {
            storage.put(&format!("{DAMAGED}/{key}"), Expect::Anything, damaged.clone()).await?;
        }
        match replicas.replace(storage, &bytes.into()).await {
            Err(error) if error.kind == ErrorKind::Conflict => tokio::time::sleep(BACKOFF.after(round)).await,
            written => return Ok(written?),
        }
    }
    let message = format!(
        "cannot write {}: {ROUNDS} conditional writes in a row were refused; \
         either another writer keeps changing it, or the store's If-Match is faulty",
        storage.location().join(key)
    );
    Err(Error::new(ErrorKind::Transient, message).into())
}

/// A state file and, on a plain disk, its copy.
struct Replicas {
    original: RawFile,
    copy: Option<RawFile>,
}

/// One file as it was read. `content` is `None` if the file does not exist.
struct RawFile {
    key: String,
    content: Option<(Version, Bytes)>,
}

impl Replicas {
    /// Reads the copy before the original. The copy is then no newer than the state that the caller starts from, so a
    /// write that expects the copy's version cannot put an older state over a newer one.
    async fn read(storage: &dyn Storage, key: &str) -> Result<Self, Error> {
        let copy = if storage.is_on_plain_disk() {
            Some(RawFile::read(storage, format!("{COPIES}/{key}")).await?)
        } else {
            None
        };
        let original = RawFile::read(storage, key.to_owned()).await?;
        Ok(Self { original, copy })
    }

    /// Returns the state, from the copy if need be, and whether the original is damaged.
    fn decode<T: DeserializeOwned>(&self, storage: &dyn Storage) -> Result<(Loaded<T>, bool), Error> {
        let original = self.original.decode(storage)?;
        let is_damaged = matches!(original, Loaded::Damaged);
        if !matches!(original, Loaded::Valid(_))
            && let Some(copy) = &self.copy
            && let copy @ Loaded::Valid(_) = copy.decode(storage)?
        {
            let condition = if is_damaged { "damaged" } else { "missing" };
            tracing::warn!("{} is {condition}; its copy is used", storage.location().join(&self.original.key));
            return Ok((copy, is_damaged));
        }
        Ok((original, is_damaged))
    }

    async fn replace(&self, storage: &dyn Storage, bytes: &Bytes) -> Result<(), Error> {
        self.original.replace(storage, bytes).await?;
        if let Some(copy) = &self.copy {
            copy.replace(storage, bytes).await?;
        }
        Ok(())
    }
}

impl RawFile {
    async fn read(storage: &dyn Storage, key: String) -> Result<Self, Error> {
        let content = storage.get(&key).await?.map(|(object, bytes)| (object.version, bytes));
        Ok(Self { key, content })
    }

    fn decode<T: DeserializeOwned>(&self, storage: &dyn Storage) -> Result<Loaded<T>, Error> {
        match &self.content {
            Some((_, bytes)) => state_file::decode(bytes, &storage.location().join(&self.key)),
            None => Ok(Loaded::Missing),
        }
    }

    /// Writes `new`, on the condition that the file has not changed since it was read.
    async fn replace(&self, storage: &dyn Storage, new: &Bytes) -> Result<(), Error> {
        let expect = match &self.content {
            Some((_, old)) if old == new => return Ok(()),
            Some((version, _)) => Expect::Version(version),
            None => Expect::Absent,
        };
        storage.put(&self.key, expect, new.clone()).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::local::LocalStorage;

    async fn add(storage: &dyn Storage, number: u32) -> Result<(), Error> {
        update(storage, "n.json", |loaded| match loaded {
            Loaded::Valid(numbers) => Ok(&numbers | &BTreeSet::from([number])),
            Loaded::Missing => Ok(BTreeSet::from([number])),
            Loaded::Damaged => Err(Error::new(ErrorKind::Refused, "damaged")),
        })
        .await
    }

    #[tokio::test]
    async fn racing_writers_and_damage_to_one_of_the_two_files_lose_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let storage = LocalStorage::new(dir.path(), clock::Clock::system());
        futures::future::try_join_all((0..5).map(|number| add(&storage, number))).await.unwrap();
        let files = ["n.json", "copies/n.json"].map(|name| dir.path().join(name));
        let valid = std::fs::read(&files[0]).unwrap();
        for (file, at) in files.iter().flat_map(|file| (0..valid.len()).map(move |at| (file, at))) {
            let mut flipped = valid.clone();
            flipped[at] ^= 1 << (at % 8);
            for damaged in [&valid[..at], &flipped] {
                std::fs::write(file, damaged).unwrap();
                let loaded = read::<Vec<u32>>(&storage, "n.json").await.unwrap();
                assert!(matches!(loaded, Loaded::Valid(numbers) if numbers == [0, 1, 2, 3, 4]), "{at}");
                add(&storage, 0).await.unwrap();
                assert!(files.iter().all(|file| std::fs::read(file).unwrap() == valid), "{at}");
            }
        }
        assert!(dir.path().join("damaged/n.json").exists());
        files.iter().for_each(|file| std::fs::write(file, "{").unwrap());
        assert_eq!(add(&storage, 0).await.unwrap_err().kind, ErrorKind::Refused);
    }
}
