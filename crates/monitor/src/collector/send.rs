//! What the outbox needs of a collector.

use async_trait::async_trait;
use samples::{LabelledSeries, Labels};
use serde::Serialize;
use serde::de::DeserializeOwned;
use series::{Metric, Series};

use crate::error::SendError;

/// Prometheus sends as many, and the smallest collector takes them.
const SERIES_PER_REQUEST: usize = 2000;

/// A destination for samples. `howdah agent` reaches one over HTTP, and `howdah up` has one in its own process.
#[async_trait]
pub trait Collector: Send + Sync {
    /// Returns `Ok` once the points are durable. Sending the same points twice must do no harm.
    async fn send(&self, series: &[Series]) -> Result<(), SendError>;

    /// The same for labelled series.
    async fn send_labelled(&self, series: &[LabelledSeries]) -> Result<(), SendError>;
}

/// A series of either data model, as an outbox keeps and sends it.
pub trait Sendable: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    type Key: Ord + Send;

    fn key(&self) -> Self::Key;

    fn times_ms(&self) -> impl ExactSizeIterator<Item = i64>;

    /// Adds the samples of a series with the same key.
    fn append(&mut self, other: Self);

    fn send(collector: &dyn Collector, series: &[Self]) -> impl Future<Output = Result<(), SendError>> + Send;
}

impl Sendable for Series {
    /// All series of an agent are of its host.
    type Key = Metric;

    fn key(&self) -> Metric {
        self.metric.clone()
    }

    fn times_ms(&self) -> impl ExactSizeIterator<Item = i64> {
        self.points.iter().map(|point| point.time_ms)
    }

    fn append(&mut self, other: Self) {
        self.points.extend(other.points);
    }

    async fn send(collector: &dyn Collector, series: &[Self]) -> Result<(), SendError> {
        collector.send(series).await
    }
}

impl Sendable for LabelledSeries {
    type Key = Labels;

    fn key(&self) -> Labels {
        self.labels.clone()
    }

    fn times_ms(&self) -> impl ExactSizeIterator<Item = i64> {
        self.samples.iter().map(|sample| sample.time_ms)
    }

    fn append(&mut self, other: Self) {
        self.samples.extend(other.samples);
    }

    async fn send(collector: &dyn Collector, series: &[Self]) -> Result<(), SendError> {
        for request in series.chunks(SERIES_PER_REQUEST) {
            collector.send_labelled(request).await?;
        }
        Ok(())
    }
}
