//! Tells a slow request from a stalled one, by watching whether any bytes move.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use aws_sdk_s3::primitives::ByteStream;
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tokio::sync::Notify;

const PIECE_LEN: usize = 64 * 1024;

/// Is notified whenever bytes of a request move.
#[derive(Clone)]
pub(super) struct Progress(Arc<Notify>);

impl Progress {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn advance(&self) {
        self.0.notify_one();
    }

    /// Returns once `limit` has passed without progress.
    pub async fn stalled(&self, limit: Duration) {
        while tokio::time::timeout(limit, self.0.notified()).await.is_ok() {}
    }

    /// Returns a request body that reports progress whenever the connection takes a piece of it.
    pub fn body(self, bytes: Bytes) -> ByteStream {
        ByteStream::from_body_1_x(Pieces { bytes, progress: self })
    }
}

struct Pieces {
    bytes: Bytes,
    progress: Progress,
}

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.progress.advance();
        let len = self.bytes.len().min(PIECE_LEN);
        Poll::Ready((len > 0).then(|| Ok(Frame::data(self.bytes.split_to(len)))))
    }

    fn is_end_stream(&self) -> bool {
        self.bytes.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes.len() as u64)
    }
}
