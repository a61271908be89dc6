//! Encoding series as Parquet.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use series::Series;

use super::presence::{FOOTER_KEY, Presence};
use super::row::{NAME_COLUMNS, Row, schema};
use super::series_file::{Bound, Stats};

const BATCH_ROWS: usize = 8192;
const TIGHT_LEVEL: i32 = 9;
/// A query unpacks whole pages, and the larger a page is, the more of it repeats.
const QUICK_PAGE_ROWS: usize = 2048;
const TIGHT_VALUE_PAGE_LEN: usize = 256 * 1024;

/// What matters about a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Packing {
    /// The time to write and read it, since a query opens dozens of its kind.
    Quick,
    /// Its size, since such files are most of the table.
    Tight,
}

pub(crate) fn compressed() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()))
}

/// One file in the making, in memory.
pub(crate) struct FileWriter<R> {
    schema: SchemaRef,
    parquet: ArrowWriter<Vec<u8>>,
    names: [StringBuilder; 4],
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
        let schema = Arc::new(schema::<R>(&DataType::Utf8));
        let mut properties = compressed()
            .set_max_row_group_row_count(Some(R::ROW_GROUP_LEN))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        properties = match packing {
            Packing::Quick => properties.set_data_page_row_count_limit(QUICK_PAGE_ROWS),
            Packing::Tight => properties
                .set_compression(Compression::ZSTD(ZstdLevel::try_new(TIGHT_LEVEL)?))
                .set_data_page_row_count_limit(R::ROW_GROUP_LEN)
                .set_column_data_page_size_limit("value".into(), TIGHT_VALUE_PAGE_LEN),
        };
        for field in &schema.fields()[NAME_COLUMNS.len()..] {
            properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
            if *field.data_type() != DataType::Float64 {
                properties =
                    properties.set_column_encoding(field.name().as_str().into(), Encoding::DELTA_BINARY_PACKED);
            }
        }
        // Parquet's own schema says all that a reader needs.
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        Ok(Self {
            parquet: ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?,
            schema,
            names: NAME_COLUMNS.map(|_| StringBuilder::new()),
            rows: Vec::new(),
            presence: Presence::default(),
            stats: None,
        })
    }

    /// Adds `rows`, which are in time order, under the names of `series`. Series must come in order.
    pub fn push<P>(&mut self, series: &Series<P>, rows: &[R]) -> Result<()> {
        let Some((first, last)) = rows.first().zip(rows.last()) else { return Ok(()) };
        let [min_values, max_values] = [first, last].map(|row| Bound::of(&series.metric, row.time_ms()));
        let stats = Stats { num_records: rows.len(), min_values, max_values };
        self.stats = Some(self.stats.take().into_iter().fold(stats, Stats::union));
        if R::PRESENT_AT.is_some() {
            let slices = Presence::slices(rows.iter().map(Row::time_ms));
            self.presence.note(&series.metric.app, &series.metric.instance, &series.host, slices);
        }
        for rows in rows.chunks(BATCH_ROWS) {
            self.names
                .iter_mut()
                .zip(series.names())
                .for_each(|(column, name)| column.append_value_n(name, rows.len()));
            self.rows.extend_from_slice(rows);
            if self.rows.len() >= BATCH_ROWS {
                self.write_batch()?;
            }
        }
        Ok(())
    }

    /// The length of the finished row groups.
    pub fn len(&self) -> usize {
        self.parquet.bytes_written()
    }

    /// `None` if it has no rows.
    pub fn finish(mut self) -> Result<Option<Encoded>> {
        self.write_batch()?;
        let presence = serde_json::to_string(&self.presence).unwrap_or_default();
        self.parquet.append_key_value_metadata(KeyValue::new(FOOTER_KEY.to_owned(), presence));
        let bytes = self.parquet.into_inner()?.into();
        Ok(self.stats.map(|stats| Encoded { bytes, stats: serde_json::to_string(&stats).ok() }))
    }

    fn write_batch(&mut self) -> Result<()> {
        let names = self.names.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef);
        let columns = names.chain(R::encode(&self.rows).into_iter().map(|(_, column)| column)).collect();
        self.rows.clear();
        self.parquet.write(&RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}
