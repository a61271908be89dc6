//! Reading the bodies of posts, within a bound on the memory of all of them together.

use std::sync::Arc;
use std::time::Duration;

use ams::Failure;
use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use futures::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

pub(crate) const MAX_BODY_LEN: usize = 64 * 1024 * 1024;
/// Hadoop's sinks wait 10 s for a reply.
const PATIENCE_FOR_ROOM: Duration = Duration::from_secs(8);
/// A body holds its room meanwhile.
const SENDING_TIME: Duration = Duration::from_mins(1);
const DISCARDING_TIME: Duration = Duration::from_secs(10);

/// The memory for bodies.
pub struct Bodies {
    room: Arc<Semaphore>,
    max_len: usize,
}

/// Gives its room back with its last reader.
struct Held {
    bytes: Vec<u8>,
    room: OwnedSemaphorePermit,
}

impl Bodies {
    /// With so many bytes for all.
    pub fn new(memory: usize) -> Self {
        Self { room: Arc::new(Semaphore::new(memory)), max_len: MAX_BODY_LEN.min(memory) }
    }

    pub(crate) async fn read(&self, body: Body) -> Result<Bytes, Failure> {
        let announced_len = body.size_hint().lower() as usize;
        let mut pieces = body.into_data_stream();
        let read = self.gather(announced_len, &mut pieces).await;
        if read.is_err() {
            // A sender that writes its whole body before it reads would otherwise miss the reply.
            tokio::spawn(timeout(DISCARDING_TIME, async move { while let Some(Ok(_)) = pieces.next().await {} }));
        }
        read
    }

    async fn gather(&self, announced_len: usize, pieces: &mut BodyDataStream) -> Result<Bytes, Failure> {
        let room = self.room_for(announced_len, 0).await?;
        let (mut held, deadline) =
            (Held { bytes: Vec::with_capacity(announced_len), room }, Instant::now() + SENDING_TIME);
        let late = |_| Failure::Other(408, "the body has taken more than a minute to come".into());
        while let Some(piece) = timeout_at(deadline, pieces.next()).await.map_err(late)? {
            let piece = piece.map_err(|cause| Failure::BadRequest(format!("the body broke off: {cause}")))?;
            let (len, had) = (held.bytes.len() + piece.len(), held.room.num_permits());
            if len > had {
                held.room.merge(self.room_for(len, had).await?);
            }
            held.bytes.extend_from_slice(&piece);
        }
        Ok(Bytes::from_owner(held))
    }

    /// What a body of `len` bytes needs beyond the room that it has `had`.
    async fn room_for(&self, len: usize, had: usize) -> Result<OwnedSemaphorePermit, Failure> {
        if len > self.max_len {
            let most = self.max_len / 1024 / 1024;
            return Err(Failure::Other(413, format!("the body is larger than {most} MiB; send it in parts")));
        }
        let room = timeout(PATIENCE_FOR_ROOM, self.room.clone().acquire_many_owned((len - had) as u32)).await;
        room.ok().and_then(Result::ok).ok_or_else(|| Failure::Other(503, store::Error::Busy.to_string()))
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_body_that_stalls_is_refused_and_gives_its_room_back() {
        let bodies = Bodies::new(4);
        let stalling = futures::stream::iter([std::io::Result::Ok("full")]).chain(futures::stream::pending());
        assert!(matches!(bodies.read(Body::from_stream(stalling)).await, Err(Failure::Other(408, _))));
        assert!(bodies.read("next".into()).await.is_ok_and(|bytes| bytes == "next"));
    }
}
