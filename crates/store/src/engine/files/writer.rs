//! Encodes sorted series as one Parquet file in memory.

use std::sync::Arc;

use chrono::DateTime;
use delta::{EncodedFile, checksums};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::writer::ColumnWriter;
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use series::Name;

use super::integer_column::encode_integers;
use super::key_column::KeyColumnWriter;
use super::schema::{ColumnType, Columns, FooterSummary, Key, Row, SeriesOf, foreign_file, parquet_schema};
use super::stats::FileStats;

/// A query decompresses whole pages, so a file that is tuned for speed has small ones.
const FAST_PAGE_ROWS: usize = 4096;
/// Large pages compress better. This limit applies to a column called `value`, which is most of a file of points.
const MAX_VALUE_PAGE_LEN: usize = 256 * 1024;
/// The rows of a page in a file that is tuned for size, in a table whose integers jump. Queries read such files directly.
const SMALL_PAGE_ROWS: usize = 16 * 1024;

/// What a file is optimised for.
#[derive(Clone, Copy)]
pub(crate) enum Tuning {
    /// Quick to write and to read, for the kinds of file that a query opens by the dozen.
    Speed,
    /// Small, for the merged files that make up most of a table.
    Size,
}

pub(crate) struct FileWriter<R: Row> {
    parquet: SerializedFileWriter<Vec<u8>>,
    compression: ZstdLevel,
    page_rows: usize,
    /// The key columns of the row group that is being filled.
    keys: Vec<KeyColumnWriter>,
    /// The rows of that group.
    rows: Vec<R>,
    summary: R::Summary,
    /// The statistics of the finished row groups.
    stats: Option<FileStats>,
}

impl<R: Row> FileWriter<R> {
    pub fn new(tuning: Tuning) -> Result<Self> {
        // Times get a lower level. Their jitter is noise, and searching it for repeats would take half of a merge.
        let (level, time_level, page_rows) = match tuning {
            Tuning::Speed => (ZstdLevel::try_new(1)?, ZstdLevel::try_new(1)?, FAST_PAGE_ROWS),
            Tuning::Size if R::HAS_JUMPS => (ZstdLevel::try_new(6)?, ZstdLevel::try_new(6)?, SMALL_PAGE_ROWS),
            Tuning::Size => (ZstdLevel::try_new(9)?, ZstdLevel::try_new(3)?, R::ROW_GROUP_LEN),
        };
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(level))
            .set_column_compression("time".into(), Compression::ZSTD(time_level))
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_data_page_row_count_limit(page_rows)
            .set_column_data_page_size_limit("value".into(), MAX_VALUE_PAGE_LEN);
        for (name, _) in R::COLUMNS.iter().filter(|(_, column_type)| *column_type != ColumnType::Double) {
            properties = properties.set_column_encoding((*name).into(), Encoding::DELTA_BINARY_PACKED);
        }
        Ok(Self {
            parquet: SerializedFileWriter::new(Vec::new(), parquet_schema::<R>()?, Arc::new(properties.build()))?,
            compression: level,
            page_rows,
            keys: R::Key::COLUMNS.iter().map(|_| KeyColumnWriter::default()).collect(),
            rows: Vec::new(),
            summary: R::Summary::default(),
            stats: None,
        })
    }

    /// Adds one series. Series must come in the order of their keys, and `rows` in time order.
    pub fn push(&mut self, key: &[&Name], mut rows: &[R]) -> Result<()> {
        if !rows.is_empty() {
            self.summary.add(key, rows);
        }
        while !rows.is_empty() {
            let room = R::ROW_GROUP_LEN - self.rows.len();
            let fitting;
            (fitting, rows) = rows.split_at(rows.len().min(room));
            for (column, value) in self.keys.iter_mut().zip(key) {
                column.push(value, fitting.len() as u32);
            }
            self.rows.extend_from_slice(fitting);
            let is_full = self.rows.len() == R::ROW_GROUP_LEN;
            if is_full || self.keys.iter().any(|column| column.dictionary_len > R::MAX_DICTIONARY_LEN) {
                self.write_row_group()?;
            }
        }
        Ok(())
    }

    pub fn push_series(&mut self, series: &SeriesOf<R>) -> Result<()> {
        self.push(R::Key::key_of::<R>(series).as_ref(), R::Key::rows_of(series))
    }

    /// Makes the file's statistics cover `stats` too. The file is then written even if it gets no rows.
    pub(super) fn inherit_stats(&mut self, stats: FileStats) {
        self.stats = Some(stats);
    }

    /// The length of the finished row groups.
    pub fn bytes_written(&self) -> usize {
        self.parquet.bytes_written()
    }

    /// Returns the file, or `None` if it has no rows.
    pub fn finish(mut self) -> Result<Option<EncodedFile>> {
        self.write_row_group()?;
        let summary = KeyValue::new(R::Summary::FOOTER_KEY.to_owned(), self.summary.encode());
        self.parquet.append_key_value_metadata(summary);
        let bytes = checksums::add_to(self.parquet.into_inner()?)?;
        Ok(self.stats.map(|stats| EncodedFile { bytes, stats: Some(stats.to_json(R::Key::STATS_COLUMNS)) }))
    }

    fn write_row_group(&mut self) -> Result<()> {
        let Some(stats) = self.stats_of_row_group() else { return Ok(()) };
        self.stats = Some(match self.stats.take() {
            Some(earlier) => stats.union(earlier),
            None => stats,
        });
        let schema = self.parquet.schema_descr().clone();
        let mut group = self.parquet.next_row_group()?;
        for (key, column) in self.keys.iter_mut().zip(schema.columns()) {
            let (chunk, description) = std::mem::take(key).encode(column.clone(), self.compression)?;
            group.append_column(&chunk, description)?;
        }
        let Columns { longs, doubles } = R::encode(&self.rows);
        let mut longs = longs.into_iter();
        let mut doubles = doubles.into_iter();
        for ((_, column_type), column) in R::COLUMNS.iter().zip(&schema.columns()[self.keys.len()..]) {
            if R::HAS_JUMPS && *column_type != ColumnType::Double {
                let values = longs.next().unwrap_or_default();
                let (chunk, description) = encode_integers(&values, column.clone(), self.compression, self.page_rows)?;
                group.append_column(&chunk, description)?;
                continue;
            }
            let mut column = group.next_column()?.ok_or_else(foreign_file)?;
            match column.untyped() {
                ColumnWriter::Int64ColumnWriter(to) => to.write_batch(&longs.next().unwrap_or_default(), None, None)?,
                ColumnWriter::DoubleColumnWriter(to) => {
                    to.write_batch(&doubles.next().unwrap_or_default(), None, None)?
                }
                _ => return Err(foreign_file()),
            };
            column.close()?;
        }
        self.rows.clear();
        group.close().map(drop)
    }

    /// Returns `None` if the row group is empty.
    fn stats_of_row_group(&self) -> Option<FileStats> {
        let bounded = self.keys.iter().take(R::Key::STATS_COLUMNS.len());
        let key_bounds = bounded.map(|column| column.min_and_max().map(|(min, max)| (min.clone(), max.clone())));
        let times_ms = self.rows.iter().map(R::time_ms);
        let date_time = |time_ms| DateTime::from_timestamp_millis(time_ms).unwrap_or_default();
        Some(FileStats {
            rows: self.rows.len(),
            key_bounds: key_bounds.collect::<Option<_>>()?,
            first_time: date_time(times_ms.clone().min()?),
            last_time: date_time(times_ms.max()?),
        })
    }
}
