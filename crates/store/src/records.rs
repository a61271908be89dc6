//! Small tables, whose files are read and written whole.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::{ArrowError, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use series::{Container, Name};

use crate::Error;
use crate::files::{Encoded, sums};
use crate::table::DataFile;

/// A row of such a table.
pub(crate) trait Record: Sized {
    const TABLE: &'static str;

    fn encode(rows: &[Self]) -> Result<RecordBatch, ArrowError>;
    /// `None` if a column is missing or of another type.
    fn decode(batch: &RecordBatch, row: usize) -> Option<Self>;
}

pub(crate) fn schema<R: Record>() -> Result<SchemaRef, Error> {
    Ok(R::encode(&[]).map_err(|error| Error::table(R::TABLE, &error))?.schema())
}

pub(crate) fn encode<R: Record>(rows: &[R]) -> Result<Encoded, Error> {
    let write = || {
        let batch = R::encode(rows)?;
        let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()))?;
        writer.write(&batch)?;
        sums::seal(writer.into_inner()?)
    };
    let bytes = write().map_err(|error| Error::table(R::TABLE, &error))?;
    Ok(Encoded { bytes, stats: Some(serde_json::json!({ "numRecords": rows.len() }).to_string()) })
}

/// The number of rows in a file, by its statistics.
pub(crate) fn count(file: &DataFile) -> usize {
    let stats = file.stats.as_deref().and_then(|stats| serde_json::from_str::<serde_json::Value>(stats).ok());
    stats.and_then(|stats| stats["numRecords"].as_u64()).unwrap_or_default() as usize
}

pub(crate) fn decode<R: Record>(bytes: Bytes) -> Result<Vec<R>, ParquetError> {
    let mut rows = Vec::new();
    for batch in ParquetRecordBatchReaderBuilder::try_new(bytes)?.build()? {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            rows.push(
                R::decode(&batch, row).ok_or_else(|| ParquetError::General("these are not howdah's columns".into()))?,
            );
        }
    }
    Ok(rows)
}

pub(crate) fn texts<T: AsRef<str>>(names: impl Iterator<Item = Option<T>>) -> ArrayRef {
    Arc::new(names.collect::<StringArray>())
}

pub(crate) fn text(batch: &RecordBatch, column: &str, row: usize) -> Option<Name> {
    let column = batch.column_by_name(column)?.as_string_opt::<i32>()?;
    column.is_valid(row).then(|| column.value(row).into())
}

pub(crate) fn number(batch: &RecordBatch, column: &str, row: usize) -> Option<i64> {
    let column = batch.column_by_name(column)?.as_primitive_opt::<Int64Type>()?;
    column.is_valid(row).then(|| column.value(row))
}

impl Record for Container {
    const TABLE: &'static str = "containers";

    fn encode(rows: &[Self]) -> Result<RecordBatch, ArrowError> {
        let numbers =
            |of: &dyn Fn(&Self) -> Option<i64>| Arc::new(rows.iter().map(of).collect::<Int64Array>()) as ArrayRef;
        let names = [
            ("container", texts(rows.iter().map(|row| Some(&row.id))), false),
            ("application", texts(rows.iter().map(|row| Some(&row.application))), false),
            ("host", texts(rows.iter().map(|row| row.host.as_ref())), true),
            ("received_ms", numbers(&|row| Some(row.received_ms)), false),
        ];
        let figures = Self::FIGURES.iter().enumerate();
        let figures = figures.map(|(index, (_, column))| (*column, numbers(&|row| row.figures[index]), true));
        RecordBatch::try_from_iter_with_nullable(names.into_iter().chain(figures))
    }

    fn decode(batch: &RecordBatch, row: usize) -> Option<Self> {
        Some(Self {
            id: text(batch, "container", row)?,
            application: text(batch, "application", row)?,
            host: text(batch, "host", row),
            received_ms: number(batch, "received_ms", row)?,
            figures: Self::FIGURES.map(|(_, column)| number(batch, column, row)),
        })
    }
}
