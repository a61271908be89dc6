//! Reading one file from series to series, a row group at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Int32Array, RecordBatch, StringArray};
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection, RowSelector,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use series::{Series, Step};
use tokio::runtime::Handle;

use super::merge::Cursor;
use super::presence::{FOOTER_KEY, Presence};
use super::row::NAME_COLUMNS;
use super::series_file::Footer;
use super::{Filter, Footers, Row, SeriesFile};
use crate::Error;

const BATCH_ROWS: usize = 8192;

/// A file whose footer and first wanted row group are in memory, so that many can be fetched at once.
pub(crate) struct Fetched {
    file: Arc<SeriesFile>,
    footer: Arc<Footer>,
    filter: Filter,
    groups: VecDeque<usize>,
    first_group: Option<Window>,
    effort: Arc<Effort>,
}

/// How much some reads have had to look at.
#[derive(Debug, Default)]
pub struct Effort {
    /// Parquet files that were opened.
    pub files: AtomicUsize,
    /// Rows whose values were decoded.
    pub rows: AtomicUsize,
}

/// Blocks, on the archive too.
pub(super) struct FileCursor<R> {
    fetched: Fetched,
    batches: Option<ParquetRecordBatchReader>,
    batch: Option<Batch<R>>,
    /// The rows of the batch that the next series has.
    run: Range<usize>,
}

struct Batch<R> {
    names: Names,
    rows: Vec<R>,
}

/// The first four columns of some rows.
struct Names([(Int32Array, StringArray); 4]);

/// A part of a file.
#[derive(Clone)]
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Fetched {
    pub async fn new<R: Row>(
        file: Arc<SeriesFile>,
        filter: Filter,
        footers: &Footers,
        effort: Arc<Effort>,
    ) -> Result<Self, Error> {
        effort.files.fetch_add(1, Ordering::Relaxed);
        let footer = footers.of::<R>(&file).await?;
        let groups = footer.metadata.metadata().row_groups().iter().enumerate();
        let groups = groups.filter(|(_, group)| may_hold(group, &filter)).map(|(index, _)| index).collect();
        let mut fetched = Self { file, footer, filter, groups, first_group: None, effort };
        if let Some(index) = fetched.groups.front() {
            fetched.first_group = Some(fetched.fetch(*index).await?);
        }
        Ok(fetched)
    }

    /// The wanted series that the footer holds.
    pub(super) fn presence<R: Row>(&self) -> Result<Vec<Series<R>>, Error> {
        let pairs = self.footer.metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let text = pairs.filter(|pair| pair.key == FOOTER_KEY).find_map(|pair| pair.value.as_ref());
        // Another program's file need not be sorted.
        let (text, last_ms) = text.zip(self.file.last_ms()).ok_or_else(|| self.file.failed(&foreign()))?;
        let Some(row) = R::PRESENT_AT.filter(|_| self.filter.may_want_presence(None)) else { return Ok(Vec::new()) };
        let presence: Presence = serde_json::from_str(text).map_err(|error| self.file.failed(&error))?;
        Ok(presence.series(Step::Hour.floor(last_ms), &self.filter, row))
    }

    async fn fetch(&self, index: usize) -> Result<Window, Error> {
        if let Some(bytes) = self.footer.whole_file.clone() {
            return Ok(Window { start: 0, bytes });
        }
        let chunks =
            || self.footer.metadata.metadata().row_group(index).columns().iter().map(ColumnChunkMetaData::byte_range);
        let start = chunks().map(|(start, _)| start).min().unwrap_or(0);
        let end = chunks().map(|(start, len)| start + len).max().unwrap_or(0);
        Ok(Window { start, bytes: self.file.read(start..end).await? })
    }

    fn next_group(&mut self) -> Result<Option<ParquetRecordBatchReader>, Error> {
        let Some(index) = self.groups.pop_front() else { return Ok(None) };
        let window = self.first_group.take().map_or_else(|| Handle::current().block_on(self.fetch(index)), Ok)?;
        let builder = || {
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(window.clone(), self.footer.metadata.clone());
            builder.with_row_groups(vec![index]).with_batch_size(BATCH_ROWS)
        };
        let reader = if self.filter.wants_all_names() {
            builder().build()
        } else {
            self.wanted_rows(builder()).and_then(|rows| builder().with_row_selection(rows).build())
        };
        reader.map(Some).map_err(|error| self.file.failed(&error))
    }

    /// Names take next to no room, and tell which pages of times and values need not be unpacked.
    fn wanted_rows(&self, builder: ParquetRecordBatchReaderBuilder<Window>) -> Result<RowSelection, ParquetError> {
        let (names_only, mut runs) =
            (ProjectionMask::leaves(builder.parquet_schema(), 0..NAME_COLUMNS.len()), Vec::new());
        for batch in builder.with_projection(names_only).build()? {
            let (batch, mut run) = (batch?, 0..0);
            let names = Names::new(&batch).ok_or_else(foreign)?;
            while run.end < batch.num_rows() {
                run = names.run_from(run.end);
                runs.push(RowSelector { row_count: run.len(), skip: !self.filter.wants(names.at(run.start)) });
            }
        }
        Ok(runs.into())
    }
}

impl<R: Row> FileCursor<R> {
    pub fn new(fetched: Fetched) -> Result<Self, Error> {
        let mut cursor = Self { fetched, batches: None, batch: None, run: 0..0 };
        cursor.advance()?;
        Ok(cursor)
    }

    /// Moves to the next wanted series.
    fn advance(&mut self) -> Result<(), Error> {
        loop {
            if let Some(batch) = self.batch.as_ref().filter(|batch| self.run.end < batch.rows.len()) {
                self.run = batch.names.run_from(self.run.end);
                return Ok(());
            } else if let Some(batch) = self.batches.as_mut().and_then(Iterator::next) {
                let file = &self.fetched.file;
                let batch = batch.map_err(|error| file.failed(&error))?;
                self.fetched.effort.rows.fetch_add(batch.num_rows(), Ordering::Relaxed);
                let batch = Names::new(&batch).zip(R::decode(&batch)).map(|(names, rows)| Batch { names, rows });
                (self.batch, self.run) = (Some(batch.ok_or_else(|| file.failed(&foreign()))?), 0..0);
            } else {
                (self.batches, self.batch) = (self.fetched.next_group()?, None);
                if self.batches.is_none() {
                    return Ok(());
                }
            }
        }
    }
}

impl<R: Row> Cursor<R> for FileCursor<R> {
    fn names(&self) -> Option<[&str; 4]> {
        Some(self.batch.as_ref()?.names.at(self.run.start))
    }

    fn take(&mut self, rows: &mut Vec<R>) -> Result<(), Error> {
        rows.extend_from_slice(self.batch.as_ref().map_or(&[], |batch| &batch.rows[self.run.clone()]));
        self.advance()
    }
}

impl Names {
    fn new(batch: &RecordBatch) -> Option<Self> {
        let [app, metric, instance, host] = NAME_COLUMNS.map(|name| {
            let column = batch.column_by_name(name)?.as_dictionary_opt::<Int32Type>()?;
            Some((column.keys().clone(), column.values().as_string_opt::<i32>()?.clone()))
        });
        Some(Self([app?, metric?, instance?, host?]))
    }

    fn at(&self, row: usize) -> [&str; 4] {
        self.0.each_ref().map(|(keys, texts)| texts.value(keys.value(row).unsigned_abs() as usize))
    }

    fn run_from(&self, start: usize) -> Range<usize> {
        // The host changes most often, which keeps the other searches short.
        let end = self.0.iter().rev().fold(self.0[0].0.len(), |end, (keys, _)| {
            let keys = &keys.values()[start..end];
            keys.iter().position(|key| *key != keys[0]).map_or(end, |len| start + len)
        });
        start..end
    }
}

fn may_hold(group: &RowGroupMetaData, filter: &Filter) -> bool {
    let [apps, names, _, hosts] = [0, 1, 2, 3].map(|column| {
        let stats = group.columns().get(column)?.statistics()?;
        stats.min_bytes_opt().zip(stats.max_bytes_opt())
    });
    filter.may_want_rows(apps, names, hosts)
}

fn foreign() -> ParquetError {
    ParquetError::General("howdah did not write this file; remove it from the table".into())
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Window {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.get_bytes(start, self.len().saturating_sub(start) as usize)?.reader())
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        let start = start.checked_sub(self.start).ok_or_else(|| ParquetError::EOF("a page is out of place".into()))?;
        self.bytes.get_bytes(start, len)
    }
}
