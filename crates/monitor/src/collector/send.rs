//! What the outbox needs of a collector.

use async_trait::async_trait;
use series::Series;

use crate::error::SendError;

/// A destination for samples. `howdah agent` reaches one over HTTP, and `howdah up` has one in its own process.
#[async_trait]
pub trait Collector: Send + Sync {
    /// Returns `Ok` once the points are durable. Sending the same points twice must do no harm.
    async fn send(&self, series: &[Series]) -> Result<(), SendError>;
}
