//! Reads ranges of a file. The file is in the archive, or in memory for tests and the fuzzer.

use std::ops::Range;
use std::sync::Arc;

use archive::{Object, Storage};
use async_trait::async_trait;
use bytes::Bytes;

use crate::error::{Error, Fault};

/// How many requests to the archive run at once.
pub(crate) const PARALLEL_REQUESTS: usize = 8;

/// A file that can be read by ranges.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    /// The file's URL, for messages.
    fn address(&self) -> String;

    /// The file's length when it was found. Bytes that were added later are not read.
    fn len(&self) -> u64;

    /// Reads the bytes of `range`, or fewer if the file has become shorter.
    async fn read(&self, range: Range<u64>) -> Result<Bytes, archive::Error>;

    /// Makes an error that names this file.
    fn error(&self, fault: Fault) -> Error {
        Error { file: self.address(), fault }
    }
}

/// A file in the archive.
pub(crate) struct StoredFile {
    pub storage: Arc<dyn Storage>,
    pub object: Object,
}

#[async_trait]
impl Source for StoredFile {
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

/// Finds the file with a key that came from a request. A key that could lead out of `storage` finds nothing.
pub(crate) async fn look_up(storage: &Arc<dyn Storage>, key: &str) -> Result<Option<StoredFile>, archive::Error> {
    if key.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Ok(None);
    }
    match storage.head(key).await {
        Ok(found) => Ok(found.map(|object| StoredFile { storage: storage.clone(), object })),
        Err(error) if error.kind == archive::ErrorKind::Refused => Ok(None),
        Err(error) => Err(error),
    }
}
