//! A prefix in S3 as a source. S3 shows an object only once its writer has closed it.

use std::ops::Range;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use archive::{Error, ErrorKind, Object, Storage};
use async_trait::async_trait;
use bytes::Bytes;
use clock::Clock;

use super::listing::{Listing, Scan, Source};
use crate::file::{
    Entry, EntryKind, FileId, FileStat, ObjectReader, ReadAt, SourceFile, WriteState, changed_while_read,
};
use crate::layout::Layout;
use crate::layout::aggregated::Files;

pub(crate) struct S3Source {
    pub storage: Arc<dyn Storage>,
    pub layout: Layout,
    pub clock: Clock,
}

struct OpenObject {
    storage: Arc<dyn Storage>,
    object: Object,
    stat: FileStat,
}

#[async_trait]
impl Source for S3Source {
    async fn list(&self, _: Scan) -> Result<Listing, Error> {
        let location = self.storage.location();
        let objects = self.storage.list("", "").await?;
        if objects.is_empty() {
            return Err(Error::new(ErrorKind::NotFound, format!("{location} holds no object")));
        }
        let mut listing = Listing::default();
        for object in objects {
            let key = &object.key;
            let mut ancestors_and_key = key.match_indices('/').map(|(at, _)| &key[..at]).chain([key.as_str()]);
            if key.split('/').any(|name| matches!(name, "" | "." | "..")) {
                // As a path, such a key could lead out of the destination.
                let message = format!("the key {key} in {location} is no plain path; rename it");
                listing.problems.push((key.clone(), Error::new(ErrorKind::Refused, message)));
            } else if ancestors_and_key.all(|path| self.layout.covers(path)) {
                listing.entries.push(Entry { stat: stat(&object), path: key.clone(), kind: EntryKind::Requested });
            }
        }
        if self.layout == Layout::Aggregated {
            let files = Files::classify(listing.entries, self.clock.now().into());
            listing.entries = files.to_ship;
            listing.unfinished = files.unfinished;
        }
        Ok(listing)
    }

    async fn open(&self, entry: &Entry) -> Result<Box<dyn SourceFile>, Error> {
        let found = self.storage.head(&entry.path).await?.filter(|object| stat(object).id == entry.stat.id);
        let object = found.ok_or_else(|| changed_while_read(self.storage.location().join(&entry.path)))?;
        Ok(Box::new(OpenObject { storage: self.storage.clone(), object, stat: entry.stat }))
    }
}

/// An object never changes in place, so each version counts as another file.
fn stat(object: &Object) -> FileStat {
    let id = FileId(crc_fast::crc64_nvme(format!("{}\n{}", object.key, object.version.0).as_bytes()));
    let changed_ns = object.modified.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64);
    FileStat { id, changed_ns, len: object.len }
}

impl SourceFile for OpenObject {
    fn stat(&self) -> FileStat {
        self.stat
    }

    fn write_state(&self) -> WriteState {
        WriteState::Closed
    }
}

#[async_trait]
impl ReadAt for OpenObject {
    async fn read(&self, range: Range<u64>) -> Result<Bytes, Error> {
        ObjectReader { storage: &*self.storage, object: &self.object }.read(range).await
    }
}
