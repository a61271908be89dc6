//! Sends a body that is made chunk by chunk, at the pace of the client.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use futures::stream::{once, unfold};
use service::Error;
use tokio::sync::mpsc;
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout};

/// Every chunk but the last has at least this many bytes.
pub(super) const CHUNK_LEN: usize = 128 * 1024;
/// A reply keeps what it is made from in memory, where others may need the room. So a client is cut off once it has
/// fallen this far behind the slowest pace.
const MAX_LAG: Duration = Duration::from_secs(30);
const MIN_BYTES_PER_SECOND: f64 = 32.0 * 1024.0;

/// The end of a body at which its chunks are put in.
pub(super) struct ChunkSender {
    chunks: mpsc::Sender<Result<Bytes, Error>>,
    lag: Duration,
}

/// The other end.
pub(super) struct ChunkReceiver(mpsc::Receiver<Result<Bytes, Error>>);

/// Sends a temporary file, which a browser saves as `name` and `.zip`.
pub(super) async fn zip_download(zip: File, name: &str) -> Result<Response, Error> {
    let unreadable = |cause| Error::Internal(format!("cannot read a temporary file: {cause}"));
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_LENGTH, zip.metadata().map_err(unreadable)?.len().to_string()),
        (CONTENT_DISPOSITION, format!("attachment; filename={name}.zip")),
    ];
    let (mut sender, receiver) = channel();
    tokio::spawn(async move {
        let next_chunk = || {
            let mut chunk = Vec::with_capacity(CHUNK_LEN);
            (&zip).take(CHUNK_LEN as u64).read_to_end(&mut chunk).map_err(unreadable)?;
            Ok(chunk)
        };
        while sender.send(block_in_place(next_chunk)).await {}
    });
    Ok((headers, receiver.into_body().await?).into_response())
}

pub(super) fn channel() -> (ChunkSender, ChunkReceiver) {
    let (sender, receiver) = mpsc::channel(1);
    (ChunkSender { chunks: sender, lag: Duration::ZERO }, ChunkReceiver(receiver))
}

impl ChunkSender {
    /// Waits until the client has room for `chunk`, and returns whether another chunk should follow. None should after
    /// the last one, after an error, or if the client has gone or is too slow.
    pub async fn send(&mut self, chunk: Result<Vec<u8>, Error>) -> bool {
        let len = chunk.as_ref().map_or(0, Vec::len);
        let start = Instant::now();
        let sent = timeout(MAX_LAG.saturating_sub(self.lag), self.chunks.send(chunk.map(Bytes::from))).await;
        let allowed = Duration::from_secs_f64(len as f64 / MIN_BYTES_PER_SECOND);
        self.lag = (self.lag + start.elapsed()).saturating_sub(allowed);
        matches!(sent, Ok(Ok(()))) && len >= CHUNK_LEN
    }
}

impl ChunkReceiver {
    /// Waits for the first chunk, so that an early error can become the reply's status.
    ///
    /// A later error breaks the connection, and so does a sender that is dropped before its last chunk. Thus a part of
    /// a body never looks like a whole one.
    pub async fn into_body(mut self) -> Result<Body, Error> {
        let first = self.next().await?;
        if first.len() < CHUNK_LEN {
            return Ok(first.into());
        }
        let rest = unfold(Some(self), |receiver| async move {
            let mut receiver = receiver?;
            let chunk = receiver.next().await;
            let has_more = chunk.as_ref().is_ok_and(|chunk| chunk.len() >= CHUNK_LEN);
            let chunk = chunk.inspect_err(|error| tracing::warn!("a long reply has been broken off: {error}"));
            Some((chunk.map_err(io::Error::other), has_more.then_some(receiver)))
        });
        Ok(Body::from_stream(once(async { Ok(first) }).chain(rest)))
    }

    async fn next(&mut self) -> Result<Bytes, Error> {
        let unfinished = || Error::Internal("making the reply has failed, or its client was too slow".into());
        self.0.recv().await.ok_or_else(unfinished)?
    }
}

#[cfg(test)]
mod tests {
    use axum::body::to_bytes;

    use super::*;

    /// Sends `chunks` and then drops the sender. Returns the length of the body, or `None` if that breaks off.
    async fn receive(chunks: Vec<Result<usize, Error>>) -> Result<Option<usize>, Error> {
        let (mut sender, receiver) = channel();
        tokio::spawn(async move {
            for len in chunks {
                sender.send(len.map(|len| vec![b' '; len])).await;
            }
        });
        Ok(to_bytes(receiver.into_body().await?, usize::MAX).await.ok().map(|bytes| bytes.len()))
    }

    #[tokio::test]
    async fn only_a_last_chunk_ends_a_body_cleanly() {
        let failure = || Err(Error::NotFound("gone".into()));
        assert_eq!(receive(vec![Ok(2)]).await.unwrap(), Some(2));
        assert_eq!(receive(vec![Ok(CHUNK_LEN), Ok(CHUNK_LEN), Ok(0)]).await.unwrap(), Some(2 * CHUNK_LEN));
        assert_eq!(receive(vec![Ok(CHUNK_LEN), failure()]).await.unwrap(), None);
        assert_eq!(receive(vec![Ok(CHUNK_LEN), Ok(CHUNK_LEN)]).await.unwrap(), None);
        assert!(matches!(receive(vec![failure()]).await, Err(Error::NotFound(_))));
        assert!(matches!(receive(Vec::new()).await, Err(Error::Internal(_))));
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stalls_or_crawls_is_cut_off_and_a_slow_one_is_not() {
        for (seconds_per_chunk, is_served) in [(3, true), (10, false), (3600, false)] {
            let (mut sender, mut receiver) = channel();
            tokio::spawn(async move {
                while receiver.next().await.is_ok() {
                    tokio::time::sleep(Duration::from_secs(seconds_per_chunk)).await;
                }
            });
            let start = Instant::now();
            let mut sent = 0;
            while sent < 100 && sender.send(Ok(vec![0; CHUNK_LEN])).await {
                sent += 1;
            }
            assert_eq!(sent == 100, is_served, "{seconds_per_chunk} s");
            assert!(is_served || start.elapsed() < 2 * MAX_LAG);
        }
    }
}
