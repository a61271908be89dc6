//! Fetches the bytes of a file in order, for code that runs on a blocking thread.

use std::ops::Range;
use std::sync::Arc;

use archive::Storage;
use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::files::LogFile;
use crate::error::Error;

/// The first request is small, because the list of applications needs only the start of most logs. Each later one is
/// four times as large, up to [`MAX_REQUEST_LEN`], so that reading a whole log takes few requests.
const FIRST_REQUEST_LEN: u64 = 256 * 1024;
const MAX_REQUEST_LEN: u64 = 8 * 1024 * 1024;

type Request = JoinHandle<Result<Bytes, archive::Error>>;

/// Reads a file in pieces. From the second piece on, it fetches the next one while the caller works.
pub(crate) struct FileReader {
    storage: Arc<dyn Storage>,
    key: String,
    /// The bytes that have not been requested yet.
    remaining: Range<u64>,
    request_len: u64,
    read_ahead: Option<Request>,
}

impl FileReader {
    pub fn new(storage: &Arc<dyn Storage>, file: &LogFile, offset: u64) -> Self {
        Self {
            storage: storage.clone(),
            key: file.key.clone(),
            remaining: offset..file.len,
            request_len: FIRST_REQUEST_LEN,
            read_ahead: None,
        }
    }

    /// Blocks until the next piece has arrived. The file ends at the length that it had when it was listed.
    pub fn next_piece(&mut self) -> Result<Option<Bytes>, Error> {
        let is_first = self.request_len == FIRST_REQUEST_LEN;
        let Some(request) = self.read_ahead.take().or_else(|| self.request()) else { return Ok(None) };
        if !is_first {
            self.read_ahead = self.request();
        }
        Ok(Some(Handle::current().block_on(request)??))
    }

    fn request(&mut self) -> Option<Request> {
        let range = self.remaining.start..self.remaining.end.min(self.remaining.start + self.request_len);
        self.remaining.start = range.end;
        self.request_len = MAX_REQUEST_LEN.min(4 * self.request_len);
        if range.is_empty() {
            return None;
        }
        let storage = self.storage.clone();
        let key = self.key.clone();
        Some(tokio::spawn(async move { storage.read(&key, range).await.map(|(_, bytes)| bytes) }))
    }
}
