//! Encoding series as Parquet.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::writer::ColumnWriter;
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use series::{Metric, Series};

use super::names::NameColumn;
use super::presence::{FOOTER_KEY, Presence};
use super::row::{Columns, Kind, Row, parquet_schema};
use super::series_file::{Bound, Stats};
use super::sums;

/// A query unpacks whole pages, and the larger a page is, the more of it repeats.
const QUICK_PAGE_ROWS: usize = 4096;
const TIGHT_VALUE_PAGE_LEN: usize = 256 * 1024;
/// A row group with so many names ends early.
const MAX_NAMES_LEN: usize = 1024 * 1024;

/// What matters about a file.
#[derive(Clone, Copy)]
pub(crate) enum Packing {
    /// The time to write and read it, since a query opens dozens of its kind.
    Quick,
    /// Its size, since such files are most of the table.
    Tight,
}

/// One file in the making, in memory.
pub(crate) struct FileWriter<R> {
    parquet: SerializedFileWriter<Vec<u8>>,
    level: ZstdLevel,
    /// Of the row group that is not written yet.
    names: [NameColumn; 4],
    rows: Vec<R>,
    presence: Presence,
    stats: Option<Stats>,
}

/// A finished file.
pub(crate) struct Encoded {
    pub bytes: Bytes,
    /// As Delta's log holds them.
    pub stats: Option<String>,
}

impl<R: Row> FileWriter<R> {
    pub fn new(packing: Packing) -> Result<Self> {
        // Times that stray are noise, and searching them hard for repeats would take half of a large merge.
        let (level, time_level, page_rows) = match packing {
            Packing::Quick => (ZstdLevel::try_new(1)?, ZstdLevel::try_new(1)?, QUICK_PAGE_ROWS),
            Packing::Tight => (ZstdLevel::try_new(9)?, ZstdLevel::try_new(3)?, R::ROW_GROUP_LEN),
        };
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(level))
            .set_column_compression("time".into(), Compression::ZSTD(time_level))
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_data_page_row_count_limit(page_rows)
            .set_column_data_page_size_limit("value".into(), TIGHT_VALUE_PAGE_LEN);
        for (name, _) in R::COLUMNS.iter().filter(|(_, kind)| *kind != Kind::Double) {
            properties = properties.set_column_encoding((*name).into(), Encoding::DELTA_BINARY_PACKED);
        }
        Ok(Self {
            parquet: SerializedFileWriter::new(Vec::new(), parquet_schema::<R>()?, Arc::new(properties.build()))?,
            level,
            names: Default::default(),
            rows: Vec::new(),
            presence: Presence::default(),
            stats: None,
        })
    }

    /// Adds `rows`, which are in time order, under the names of `series`. Series must come in order.
    pub fn push<P>(&mut self, series: &Series<P>, mut rows: &[R]) -> Result<()> {
        let Series { metric: Metric { app, name, instance }, host, .. } = series;
        if R::PRESENT_AT.is_some() && !rows.is_empty() {
            self.presence.note(app, instance, host, Presence::slices(rows.iter().map(Row::time_ms)));
        }
        while !rows.is_empty() {
            let fitting;
            (fitting, rows) = rows.split_at(rows.len().min(R::ROW_GROUP_LEN - self.rows.len()));
            for (column, name) in self.names.iter_mut().zip([app, name, instance, host]) {
                column.push(name, fitting.len() as u32);
            }
            self.rows.extend_from_slice(fitting);
            if self.rows.len() == R::ROW_GROUP_LEN || self.names.iter().any(|column| column.text_len > MAX_NAMES_LEN) {
                self.write_group()?;
            }
        }
        Ok(())
    }

    /// The file's statistics will cover these too, and it is written even with no rows.
    pub(super) fn start_from(&mut self, stats: Stats) {
        self.stats = Some(stats);
    }

    /// The length of the finished row groups.
    pub fn len(&self) -> usize {
        self.parquet.bytes_written()
    }

    /// `None` if it has no rows.
    pub fn finish(mut self) -> Result<Option<Encoded>> {
        self.write_group()?;
        let presence = serde_json::to_string(&self.presence).unwrap_or_default();
        self.parquet.append_key_value_metadata(KeyValue::new(FOOTER_KEY.to_owned(), presence));
        let bytes = sums::seal(self.parquet.into_inner()?)?;
        Ok(self.stats.map(|stats| Encoded { bytes, stats: stats.to_json() }))
    }

    fn write_group(&mut self) -> Result<()> {
        let Some(stats) = self.stats_of_group() else { return Ok(()) };
        self.stats = Some(self.stats.take().into_iter().fold(stats, Stats::union));
        let schema = self.parquet.schema_descr().clone();
        let mut group = self.parquet.next_row_group()?;
        for (names, column) in std::mem::take(&mut self.names).iter().zip(schema.columns()) {
            let (chunk, description) = names.encode(column.clone(), self.level)?;
            group.append_column(&chunk, description)?;
        }
        let Columns { longs, doubles } = R::encode(&self.rows);
        let (mut longs, mut doubles) = (longs.into_iter(), doubles.into_iter());
        while let Some(mut column) = group.next_column()? {
            match column.untyped() {
                ColumnWriter::Int64ColumnWriter(to) => to.write_batch(&longs.next().unwrap_or_default(), None, None)?,
                ColumnWriter::DoubleColumnWriter(to) => {
                    to.write_batch(&doubles.next().unwrap_or_default(), None, None)?
                }
                _ => return Err(super::foreign()),
            };
            column.close()?;
        }
        self.rows.clear();
        group.close().map(drop)
    }

    fn stats_of_group(&self) -> Option<Stats> {
        let (apps, metrics, times_ms) =
            (self.names[0].span()?, self.names[1].span()?, self.rows.iter().map(Row::time_ms));
        Some(Stats {
            num_records: self.rows.len(),
            min_values: Bound::new(apps.0, metrics.0, times_ms.clone().min()?),
            max_values: Bound::new(apps.1, metrics.1, times_ms.max()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::cast::AsArray;
    use arrow_array::types::Float64Type;
    use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
    use proptest::prelude::*;
    use series::Point;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(8))]

        /// With more than 256 hosts a key has two bytes, and a long series spans row groups.
        #[test]
        fn the_library_reads_what_is_written(hosts in 1..400usize, long in 0..140_000i64, name in ".{0,9}") {
            let (mut writer, mut expected) = (FileWriter::new(Packing::Quick)?, Vec::new());
            for host in 0..hosts {
                let len = if host == hosts / 2 { long } else { 3 };
                let points: Vec<_> = (0..len).map(|time_ms| Point { time_ms, value: host as f64 }).collect();
                let series = Series { metric: Metric::new("app", &name), host: format!("{host:03}").into(), points };
                expected.extend(series.points.iter().map(|point| (series.names().join("/"), point.value)));
                writer.push(&series, &series.points)?;
            }
            let mut found = Vec::new();
            for batch in ParquetRecordBatchReaderBuilder::try_new(writer.finish()?.unwrap().bytes)?.build()? {
                let batch = batch?;
                let names = |row| [0, 1, 2, 3].map(|column| batch.column(column).as_string::<i32>().value(row)).join("/");
                found.extend((0..batch.num_rows()).map(names).zip(batch.column(5).as_primitive::<Float64Type>().values().to_vec()));
            }
            prop_assert!(found == expected);
        }
    }
}
