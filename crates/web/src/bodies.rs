//! Reads the bodies of posts, while all of them together stay within a bound on memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::http::StatusCode;
use futures::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use crate::error::ApiError;

pub(crate) const MAX_BODY_LEN: usize = 64 * 1024 * 1024;
/// A post waits this long for memory. Hadoop's sinks wait 10 s for a reply, and never retry.
const MEMORY_TIMEOUT: Duration = Duration::from_secs(8);
/// A body holds its memory while it arrives, so a slow sender is cut off after this time.
const RECEIVE_TIMEOUT: Duration = Duration::from_mins(1);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct BodyReader {
    /// Has one permit for each byte.
    memory: Arc<Semaphore>,
    max_len: usize,
}

/// The bytes of a body with their permits, which are returned when the last reference to the bytes is dropped.
struct ReservedBytes {
    bytes: Vec<u8>,
    permits: OwnedSemaphorePermit,
}

impl BodyReader {
    pub fn new(memory_bytes: usize) -> Self {
        Self { memory: Arc::new(Semaphore::new(memory_bytes)), max_len: MAX_BODY_LEN.min(memory_bytes) }
    }

    pub async fn read(&self, body: Body) -> Result<Bytes, ApiError> {
        let announced_len = body.size_hint().lower() as usize;
        let mut chunks = body.into_data_stream();
        let read = self.collect(announced_len, &mut chunks).await;
        if read.is_err() {
            // A sender that writes its whole body before it reads would miss the reply unless the body is consumed.
            tokio::spawn(timeout(DISCARD_TIMEOUT, async move { while let Some(Ok(_)) = chunks.next().await {} }));
        }
        read
    }

    async fn collect(&self, announced_len: usize, chunks: &mut BodyDataStream) -> Result<Bytes, ApiError> {
        let permits = self.reserve(announced_len, 0).await?;
        let mut body = ReservedBytes { bytes: Vec::with_capacity(announced_len), permits };
        let deadline = Instant::now() + RECEIVE_TIMEOUT;
        let too_slow = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body has taken more than a minute to come");
        while let Some(chunk) = timeout_at(deadline, chunks.next()).await.map_err(too_slow)? {
            let chunk = chunk.map_err(|cause| ApiError::bad_request(format!("the body broke off: {cause}")))?;
            let len = body.bytes.len() + chunk.len();
            let reserved_len = body.permits.num_permits();
            if len > reserved_len {
                body.permits.merge(self.reserve(len, reserved_len).await?);
            }
            body.bytes.extend_from_slice(&chunk);
        }
        Ok(Bytes::from_owner(body))
    }

    /// Reserves the memory that a body of `len` bytes needs in addition to the `reserved_len` that it has.
    async fn reserve(&self, len: usize, reserved_len: usize) -> Result<OwnedSemaphorePermit, ApiError> {
        if len > self.max_len {
            let message = format!("the body is larger than {} MiB; send it in parts", self.max_len / 1024 / 1024);
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        let acquire = self.memory.clone().acquire_many_owned((len - reserved_len) as u32);
        match timeout(MEMORY_TIMEOUT, acquire).await {
            Ok(Ok(permits)) => Ok(permits),
            _ => Err(service::Error::busy().into()),
        }
    }
}

impl AsRef<[u8]> for ReservedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_body_that_stalls_is_refused_and_gives_its_memory_back() {
        let bodies = BodyReader::new(4);
        let stalling = futures::stream::iter([std::io::Result::Ok("full")]).chain(futures::stream::pending());
        let refused = bodies.read(Body::from_stream(stalling)).await;
        assert!(refused.is_err_and(|error| error.status() == StatusCode::REQUEST_TIMEOUT));
        assert!(bodies.read("next".into()).await.is_ok_and(|bytes| bytes == "next"));
    }
}
