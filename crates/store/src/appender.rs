//! The store's write operations.

use std::ops::Range;

use samples::remote_write::WriteRequest;
use series::{Bucket, Container, Details, Series, Treatment, WriteBatch};

use crate::error::Error;
use crate::labelled::record::{Admission, SamplesRecord, Written};
use crate::points::cardinality::CardinalityGuard;
use crate::points::db::Db;
use crate::points::import;
use crate::points::level::Level;
use crate::points::record::WalRecord;

/// Reading a request that unpacks to more would hold up the other work of its thread, so the runtime is told first.
const MAX_INLINE_LEN: usize = 4 * 1024 * 1024;

/// Writes to a [`Store`](crate::Store).
#[derive(Clone, Copy)]
pub struct Appender<'a> {
    pub(crate) db: &'a Db,
}

impl Appender<'_> {
    /// Returns once the points are durable, which means synced to the WAL. From then on queries find them.
    ///
    /// The caller must refuse points from before [`Querier::horizon_ms`](crate::Querier::horizon_ms). Of a metric
    /// that is filtered out, only the name is kept.
    pub async fn append(self, batch: impl Into<WriteBatch>) -> Result<(), Error> {
        let ingester = &self.db.writer()?.ingester;
        let mut batch: WriteBatch = batch.into();
        if batch.filtered_points() > 0 {
            let filtered;
            (batch, filtered) = split_off_filtered(&batch);
            self.db.shared.register(&filtered.to_vec());
        }
        if batch.points().is_empty() {
            return Ok(());
        }
        ingester.append(WalRecord::Points(batch)).await
    }

    /// Returns once the accepted samples of a request of remote write are durable.
    ///
    /// A sample is refused if it is not in `time_ms`, if its labels are invalid, or if its series is new and there is no
    /// memory for it. The request may unpack to `max_len` bytes.
    pub async fn append_samples(
        self,
        request: WriteRequest,
        max_len: usize,
        time_ms: Range<i64>,
    ) -> Result<Written, Error> {
        let ingester = &self.db.writer()?.ingester;
        let shared = &self.db.shared;
        let admission = Admission { max_len, time_ms, max_active_bytes: shared.max_active_bytes() };
        let is_large = request.unpacked_len(max_len)? > MAX_INLINE_LEN;
        let admit = || SamplesRecord::admit(request, &shared.active_series, &admission);
        let (record, written) = if is_large { tokio::task::block_in_place(admit) } else { admit() }?;
        shared.count_active_series();
        if let Some(record) = record {
            ingester.append(WalRecord::Samples(record)).await?;
        }
        Ok(written)
    }

    /// Returns once the reports of YARN containers are durable.
    pub async fn append_containers(self, reports: Vec<Container>) -> Result<(), Error> {
        if reports.is_empty() {
            return Ok(());
        }
        self.db.writer()?.ingester.append(WalRecord::Containers(reports)).await
    }

    /// Commits rows that AMS has rolled up, and their names, straight to the archive. A series may come several times.
    ///
    /// In answers, an imported row takes precedence over what the store computes for the same step.
    pub async fn import(self, level: Level, rows: Vec<(Series<Bucket>, Details)>) -> Result<(), Error> {
        import::import(self.db, level, rows).await
    }

    /// Reserves memory for the new series that a request of this size could bring, until the guard is dropped.
    pub fn reserve_series(self, body_bytes: usize) -> CardinalityGuard {
        CardinalityGuard::new(self.db.shared.clone(), body_bytes)
    }

    /// How full the memory for the names of metrics, of hosts or of labelled series is, whichever is fullest. At 1, new ones are refused.
    pub fn index_usage(self) -> f64 {
        let shared = &self.db.shared;
        let of_labelled = shared.active_series.size() as f64 / shared.max_active_bytes().max(1) as f64;
        shared.catalog.read().usage().max(of_labelled)
    }

    /// Returns once every point that was acknowledged before the call is committed to the archive, and every loss
    /// that has been noticed is recorded there.
    pub async fn flush(self) -> Result<(), Error> {
        self.db.flush().await
    }

    /// Flushes this collector and all others. It fails while one is dead and the operator has not accepted that.
    pub async fn flush_all(self) -> Result<(), Error> {
        self.db.flush_all().await
    }
}

/// Returns the series that are stored, and those of filtered metrics.
fn split_off_filtered(batch: &WriteBatch) -> (WriteBatch, WriteBatch) {
    let mut stored = WriteBatch::default();
    let mut filtered = WriteBatch::default();
    for (header, points) in batch.iter() {
        let part = if header.treatment == Treatment::Filtered { &mut filtered } else { &mut stored };
        part.push(&header, &batch.points()[points]);
    }
    (stored, filtered)
}
