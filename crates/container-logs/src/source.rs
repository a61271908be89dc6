//! Where a file's bytes come from.

use std::ops::Range;
use std::sync::Arc;

use archive::{Object, Storage};
use async_trait::async_trait;
use bytes::Bytes;

use crate::{Error, Fault};

/// A file that can be read by ranges.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    /// Its address, for messages.
    fn address(&self) -> String;

    /// Its length when it was found. Bytes that were added later are not read.
    fn len(&self) -> u64;

    /// The bytes of `range`, or fewer if the file has become shorter.
    async fn read(&self, range: Range<u64>) -> Result<Bytes, archive::Error>;

    /// Names this file as the one that has `fault`.
    fn error(&self, fault: Fault) -> Error {
        Error { file: self.address(), fault }
    }
}

/// A file in the archive.
pub(crate) struct Stored {
    pub storage: Arc<dyn Storage>,
    pub object: Object,
}

#[async_trait]
impl Source for Stored {
    fn address(&self) -> String {
        self.storage.location().join(&self.object.key).to_string()
    }

    fn len(&self) -> u64 {
        self.object.len
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes, archive::Error> {
        self.storage.read(&self.object.key, range).await.map(|(_, bytes)| bytes)
    }
}

/// The object with a key that came from a request. A key that could lead out of `storage` names no object.
pub(crate) async fn look_up(storage: &Arc<dyn Storage>, key: &str) -> Result<Option<Stored>, archive::Error> {
    if key.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Ok(None);
    }
    match storage.head(key).await {
        Ok(found) => Ok(found.map(|object| Stored { storage: storage.clone(), object })),
        Err(error) if error.kind == archive::ErrorKind::Refused => Ok(None),
        Err(error) => Err(error),
    }
}
