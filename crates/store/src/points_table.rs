//! The Delta table `points`, partitioned by UTC hour.

use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

use archive::Storage;
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use chrono::{DateTime, SecondsFormat, Utc};
use futures::future::BoxFuture;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde::Deserialize;
use series::Series;

use crate::points_file::{self, Encoded};
use crate::table::{DataFile, Table};
use crate::{Error, Selection};

const PARTITION: &str = "hour";
/// Up to this length one request for all of a file beats several for parts of it.
const READ_WHOLE_LEN: u64 = 1024 * 1024;
const FOOTER_GUESS_LEN: usize = 64 * 1024;

pub(crate) async fn open(storage: &Arc<dyn Storage>) -> Result<Table, Error> {
    let partition = Arc::new(Field::new(PARTITION, DataType::Utf8, false));
    let fields: Vec<_> = points_file::SCHEMA.fields().iter().cloned().chain([partition]).collect();
    Table::open(storage, "points", &Schema::new(fields), Some(PARTITION)).await
}

/// The name and statistics under which a new file joins the table.
pub(crate) fn describe(file: &Encoded) -> DataFile {
    let [first, last] = [file.first_ms, file.last_ms].map(|ms| DateTime::from_timestamp_millis(ms).unwrap_or_default());
    let bound = |time: DateTime<Utc>| serde_json::json!({ "time": time.to_rfc3339_opts(SecondsFormat::Millis, true) });
    let stats = serde_json::json!({
        "numRecords": file.rows, "minValues": bound(first), "maxValues": bound(last), "nullCount": { "time": 0 },
    });
    let path = DataFile::fresh_path(&format!("{PARTITION}={}/", first.format("%Y-%m-%dT%H")));
    DataFile { path, len: file.bytes.len() as u64, stats: Some(stats.to_string()) }
}

/// A file of points, in the archive or in the outbox.
#[derive(Clone)]
pub(crate) struct PointsFile {
    pub storage: Arc<dyn Storage>,
    pub key: String,
    len: u64,
    /// The times of its first and last point, if its statistics tell.
    pub span_ms: Option<(i64, i64)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stats {
    min_values: Bound,
    max_values: Bound,
}

#[derive(Deserialize)]
struct Bound {
    time: DateTime<Utc>,
}

impl PointsFile {
    pub fn new(storage: &Arc<dyn Storage>, key: String, file: &DataFile) -> Self {
        let stats = file.stats.as_ref().and_then(|json| serde_json::from_str::<Stats>(json).ok());
        let span_ms =
            stats.map(|stats| (stats.min_values.time.timestamp_millis(), stats.max_values.time.timestamp_millis()));
        Self { storage: storage.clone(), key, len: file.len, span_ms }
    }

    pub fn may_hold(&self, selection: &Selection) -> bool {
        self.span_ms.is_none_or(|(first, last)| selection.overlaps(first, last))
    }

    pub async fn select(&self, selection: &Selection) -> Result<Vec<Series>, Error> {
        let found = if self.len <= READ_WHOLE_LEN {
            let (_, bytes) = self.storage.read(&self.key, 0..u64::MAX).await?;
            points_file::select(Cursor::new(bytes), selection).await
        } else {
            points_file::select(self.clone(), selection).await
        };
        found.map_err(|error| Error::table(self.storage.location().join(&self.key), &error))
    }
}

impl AsyncFileReader for PointsFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        Box::pin(async move {
            Ok(self.storage.read(&self.key, range).await.map_err(|error| ParquetError::External(error.into()))?.1)
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        let (reader, len) = (ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_GUESS_LEN)), self.len);
        Box::pin(async move { reader.load_and_finish(self, len).await.map(Arc::new) })
    }
}
