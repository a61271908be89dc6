//! A [note](crate::note) in an archive, which several may change at once. On a plain disk it has a copy.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backoff::Backoff;
use crate::note::{self, Note};
use crate::{Error, ErrorKind, Expect, Storage, Version};

/// Of the writers that race for a note, one wins each round.
const ROUNDS: u32 = 20;
const BACKOFF: Backoff = Backoff { first: Duration::from_millis(5), longest: Duration::from_secs(1) };

/// A note's file, or that of its copy, as it was read.
struct Found {
    key: String,
    content: Option<(Version, Bytes)>,
}

/// The note, or its copy if only that is sound. One of a newer version is an error.
pub async fn read<T: DeserializeOwned>(storage: &dyn Storage, key: &str) -> Result<Note<T>, Error> {
    let note = Found::read(storage, key.to_owned()).await?.decode(storage)?;
    if matches!(note, Note::Sound(_)) || !storage.is_on_plain_disk() {
        return Ok(note);
    }
    // Both again, since they may just have been written for the first time.
    let (copy, original) = read_both(storage, key).await?;
    Ok(choose(storage, &original, copy.as_ref())?.0)
}

/// Stores what `change` makes of the note, unless it is there. Damage is mended on the way.
pub async fn revise<T: Serialize + DeserializeOwned, E: From<Error>>(
    storage: &dyn Storage,
    key: &str,
    change: impl Fn(Note<T>) -> Result<T, E>,
) -> Result<(), E> {
    for round in 1..=ROUNDS {
        let (copy, original) = read_both(storage, key).await?;
        let (note, is_damaged) = choose(storage, &original, copy.as_ref())?;
        let bytes = Bytes::from(note::encode(&change(note)?).map_err(|cause| Error::io("encode a note", &cause))?);
        if let Some((_, damaged)) = original.content.as_ref().filter(|_| is_damaged) {
            storage.put(&format!("damaged/{key}"), Expect::Anything, damaged.clone()).await?;
        }
        let both = async {
            original.replace(storage, &bytes).await?;
            if let Some(copy) = &copy { copy.replace(storage, &bytes).await } else { Ok(()) }
        };
        match both.await {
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

/// The copy first: a write that expects its version then cannot put an older note over a newer one.
async fn read_both(storage: &dyn Storage, key: &str) -> Result<(Option<Found>, Found), Error> {
    let copy =
        if storage.is_on_plain_disk() { Some(Found::read(storage, format!("copies/{key}")).await?) } else { None };
    Ok((copy, Found::read(storage, key.to_owned()).await?))
}

/// Also whether the original is damaged.
fn choose<T: DeserializeOwned>(
    storage: &dyn Storage,
    original: &Found,
    copy: Option<&Found>,
) -> Result<(Note<T>, bool), Error> {
    let note = original.decode(storage)?;
    let is_damaged = matches!(note, Note::Damaged);
    let copy = copy.filter(|_| !matches!(note, Note::Sound(_))).map(|copy| copy.decode(storage)).transpose()?;
    let Some(copy @ Note::Sound(_)) = copy else { return Ok((note, is_damaged)) };
    let state = if is_damaged { "damaged" } else { "missing" };
    tracing::warn!("{} is {state}; its copy is used", storage.location().join(&original.key));
    Ok((copy, is_damaged))
}

impl Found {
    async fn read(storage: &dyn Storage, key: String) -> Result<Self, Error> {
        let content = storage.get(&key).await?.map(|(object, bytes)| (object.version, bytes));
        Ok(Self { key, content })
    }

    fn decode<T: DeserializeOwned>(&self, storage: &dyn Storage) -> Result<Note<T>, Error> {
        let decode = |(_, bytes): &(_, Bytes)| note::decode(bytes, &storage.location().join(&self.key));
        self.content.as_ref().map_or(Ok(Note::Missing), decode)
    }

    async fn replace(&self, storage: &dyn Storage, new: &Bytes) -> Result<(), Error> {
        let expect = match &self.content {
            Some((_, old)) if old == new => return Ok(()),
            Some((version, _)) => Expect::Version(version),
            None => Expect::Absent,
        };
        storage.put(&self.key, expect, new.clone()).await.map(drop)
    }
}
