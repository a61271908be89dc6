//! The files of small tables, which are read and written whole, one Rust value for each row.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_schema::{ArrowError, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use crate::checksums;
use crate::data_file::EncodedFile;
use crate::error::Error;

/// A row of a small table.
pub trait Record: Sized {
    /// The name of the table.
    const TABLE: &'static str;

    /// Converts rows to columns. The batch for no rows defines the table's schema.
    fn encode(rows: &[Self]) -> Result<RecordBatch, ArrowError>;

    /// Reads one row, or returns `None` if a column is missing or has another type.
    fn decode(batch: &RecordBatch, row: usize) -> Option<Self>;
}

/// The columns of the files of `R`'s table.
pub fn schema<R: Record>() -> Result<SchemaRef, Error> {
    let empty = R::encode(&[]).map_err(|error| Error::library(R::TABLE, &error))?;
    Ok(empty.schema())
}

/// Encodes `rows` as one Parquet file with checksums.
pub fn encode<R: Record>(rows: &[R]) -> Result<EncodedFile, Error> {
    let written = R::encode(rows).map_err(ParquetError::from).and_then(|batch| write(&batch));
    let bytes = written.map_err(|error| Error::library(R::TABLE, &error))?;
    let stats = serde_json::json!({ "numRecords": rows.len() });
    Ok(EncodedFile { bytes, stats: Some(stats.to_string()) })
}

/// Decodes a whole file. This does not check its checksums.
pub fn decode<R: Record>(bytes: Bytes) -> Result<Vec<R>, ParquetError> {
    let wrong_columns = || ParquetError::General("these are not howdah's columns".into());
    let mut rows = Vec::new();
    for batch in ParquetRecordBatchReaderBuilder::try_new(bytes)?.build()? {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            rows.push(R::decode(&batch, row).ok_or_else(wrong_columns)?);
        }
    }
    Ok(rows)
}

/// Builds a column of strings, in which `None` is null.
pub fn text_column<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}

/// Reads a string, or returns `None` if it is null or there is no such column.
pub fn text(batch: &RecordBatch, column: &str, row: usize) -> Option<Arc<str>> {
    let column = batch.column_by_name(column)?.as_string_opt::<i32>()?;
    column.is_valid(row).then(|| column.value(row).into())
}

/// Reads a 64-bit integer, or returns `None` if it is null or there is no such column.
pub fn number(batch: &RecordBatch, column: &str, row: usize) -> Option<i64> {
    let column = batch.column_by_name(column)?.as_primitive_opt::<Int64Type>()?;
    column.is_valid(row).then(|| column.value(row))
}

fn write(batch: &RecordBatch) -> Result<Bytes, ParquetError> {
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default())).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties))?;
    writer.write(batch)?;
    checksums::add_to(writer.into_inner()?)
}
