//! A prefix in S3 as a source. S3 shows an object only once its writer has closed it.

use std::ops::Range;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use archive::{Error, ErrorKind, Object, Storage};
use async_trait::async_trait;
use bytes::Bytes;

use super::{Entry, FileId, Listing, ReadAt, Scan, Source, SourceFile, Stamp, Standing, Writer, changed_meanwhile};
use crate::fingerprint::Stored;
use crate::layout::Layout;
use crate::layout::aggregated::Files;

pub(super) struct S3Source {
    pub storage: Arc<dyn Storage>,
    pub layout: Layout,
}

struct OpenObject {
    storage: Arc<dyn Storage>,
    object: Object,
    stamp: Stamp,
}

#[async_trait]
impl Source for S3Source {
    async fn list(&self, _: Scan) -> Result<Listing, Error> {
        let (location, objects) = (self.storage.location(), self.storage.list("", "").await?);
        if objects.is_empty() {
            return Err(Error::new(ErrorKind::NotFound, format!("{location} holds no object")));
        }
        let mut listing = Listing::default();
        for object in objects {
            let key = &object.key;
            let mut levels = key.match_indices('/').map(|(at, _)| &key[..at]).chain([key.as_str()]);
            if key.split('/').any(|name| matches!(name, "" | "." | "..")) {
                // As a path, such a key could lead out of the destination.
                let message = format!("the key {key} in {location} is no plain path; rename it");
                listing.problems.push((key.clone(), Error::new(ErrorKind::Refused, message)));
            } else if levels.all(|level| self.layout.covers(level)) {
                listing.entries.push(Entry { stamp: stamp(&object), path: key.clone(), standing: Standing::Wanted });
            }
        }
        if self.layout == Layout::Aggregated {
            let files = Files::sort_out(listing.entries, SystemTime::now());
            listing.entries = files.to_ship;
            listing.unfinished = files.unfinished;
        }
        Ok(listing)
    }

    async fn open(&self, entry: &Entry) -> Result<Box<dyn SourceFile>, Error> {
        let found = self.storage.head(&entry.path).await?.filter(|object| stamp(object).id == entry.stamp.id);
        let object = found.ok_or_else(|| changed_meanwhile(self.storage.location().join(&entry.path)))?;
        Ok(Box::new(OpenObject { storage: self.storage.clone(), object, stamp: entry.stamp }))
    }
}

/// An object never changes in place, so each version counts as another file.
fn stamp(object: &Object) -> Stamp {
    let id = FileId(crc_fast::crc64_nvme(format!("{}\n{}", object.key, object.version.0).as_bytes()));
    let changed_ns = object.modified.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64);
    Stamp { id, changed_ns, len: object.len }
}

impl SourceFile for OpenObject {
    fn stamp(&self) -> Stamp {
        self.stamp
    }

    fn writer(&self) -> Writer {
        Writer::Gone
    }
}

#[async_trait]
impl ReadAt for OpenObject {
    async fn read(&self, range: Range<u64>) -> Result<Bytes, Error> {
        Stored { storage: &*self.storage, object: &self.object }.read(range).await
    }
}
