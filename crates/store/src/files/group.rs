//! A row group in memory: where each series lies in it, and the rows of some of them.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, RecordBatch, StringArray};
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::row::{Columns, NAME_COLUMNS};
use super::{Filter, Row};

const BATCH_ROWS: usize = 8192;

pub(super) struct Group {
    window: Arc<Window>,
    /// Of the four names. A column with very many names has a new one for each batch of rows.
    dictionaries: Vec<[StringArray; 4]>,
    runs: Vec<Run>,
}

/// Rows of one series, from where the run before ends.
struct Run {
    dictionaries: u32,
    keys: [u32; 4],
    end: u32,
}

/// A part of a file.
#[derive(Clone)]
pub(super) struct Window {
    pub start: u64,
    pub bytes: Bytes,
}

/// Reads forwards through what follows the names. Pages that it skips whole are not unpacked.
pub(super) struct RowReader {
    readers: Vec<ColumnReader>,
    next_row: usize,
    columns: Columns,
}

impl Group {
    /// `window` holds the group at `index`.
    pub fn new(window: Window, metadata: &ArrowReaderMetadata, index: usize) -> Result<Self> {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(window.clone(), metadata.clone());
        let names_only = ProjectionMask::leaves(builder.parquet_schema(), 0..NAME_COLUMNS.len());
        let mut group = Self { window: window.into(), dictionaries: Vec::new(), runs: Vec::new() };
        for batch in
            builder.with_row_groups(vec![index]).with_projection(names_only).with_batch_size(BATCH_ROWS).build()?
        {
            group.add_runs(&batch?).ok_or_else(foreign)?;
        }
        group.runs.shrink_to_fit();
        Ok(group)
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        let names = self.dictionaries.iter().flatten().map(Array::get_array_memory_size);
        self.window.bytes.len() + size_of_val(&*self.runs) + names.sum::<usize>()
    }

    pub fn names(&self, run: usize) -> [&str; 4] {
        self.names_of(&self.runs[run])
    }

    pub fn rows(&self, run: usize) -> Range<usize> {
        run.checked_sub(1).map_or(0, |before| self.runs[before].end as usize)..self.runs[run].end as usize
    }

    /// The first run from `run` on that `filter` wants. It leaps over the others.
    pub fn next_wanted(&self, mut run: usize, filter: &Filter) -> Option<usize> {
        loop {
            let rest = self.runs.get(run..).filter(|rest| !rest.is_empty())?;
            let [app, name, instance, host] = self.names_of(&rest[0]);
            let leap = if !filter.wants_metric(app, name) {
                let wanted = filter.metric_after(app, name)?;
                rest.partition_point(|run| self.names_of(run)[..2] < wanted[..])
            } else if filter.wants_host(host) {
                return Some(run);
            } else if let Some(wanted) = filter.host_after(host) {
                rest.partition_point(|run| self.names_of(run) < [app, name, instance, wanted])
            } else {
                rest.partition_point(|run| self.names_of(run)[..3] <= [app, name, instance][..])
            };
            run += leap.max(1);
        }
    }

    pub fn reader(&self, metadata: &RowGroupMetaData) -> Result<RowReader> {
        let mut readers = Vec::new();
        for column in metadata.columns().iter().skip(NAME_COLUMNS.len()) {
            let pages = SerializedPageReader::new(self.window.clone(), column, metadata.num_rows().try_into()?, None)?;
            readers.push(get_column_reader(column.column_descr_ptr(), Box::new(pages)));
        }
        Ok(RowReader { readers, next_row: 0, columns: Columns::default() })
    }

    fn names_of(&self, Run { dictionaries, keys, .. }: &Run) -> [&str; 4] {
        let dictionaries = &self.dictionaries[*dictionaries as usize];
        std::array::from_fn(|column| dictionaries[column].value(keys[column] as usize))
    }

    fn add_runs(&mut self, batch: &RecordBatch) -> Option<()> {
        let [app, metric, instance, host] = NAME_COLUMNS.map(|name| {
            let column = batch.column_by_name(name)?.as_dictionary_opt::<Int32Type>()?;
            Some((&column.keys().values()[..], column.values().as_string_opt::<i32>()?))
        });
        let (columns, first_row) = ([app?, metric?, instance?, host?], self.runs.last().map_or(0, |run| run.end));
        let is_known = |known: &[StringArray; 4]| {
            known
                .iter()
                .zip(columns)
                .all(|(known, (_, texts))| std::ptr::eq(known.value_offsets(), texts.value_offsets()))
        };
        if !self.dictionaries.last().is_some_and(is_known) {
            self.dictionaries.push(columns.map(|(_, texts)| texts.clone()));
        }
        let (dictionaries, mut start) = (self.dictionaries.len() as u32 - 1, 0);
        while start < batch.num_rows() {
            // The host changes most often, which keeps the other searches short.
            let end = columns.iter().rev().fold(batch.num_rows(), |end, (keys, _)| {
                keys[start..end].iter().position(|key| *key != keys[start]).map_or(end, |len| start + len)
            });
            let keys = columns.map(|(keys, _)| keys[start].unsigned_abs());
            self.runs.push(Run { dictionaries, keys, end: first_row + end as u32 });
            start = end;
        }
        Some(())
    }
}

impl RowReader {
    /// Adds `wanted`, which lie after all that was read before, to `rows`.
    pub fn read<R: Row>(&mut self, wanted: Range<usize>, rows: &mut Vec<R>) -> Result<()> {
        let (skipped, Columns { longs, doubles }) = (wanted.start - self.next_row, &mut self.columns);
        longs.clear();
        doubles.clear();
        for reader in &mut self.readers {
            match reader {
                ColumnReader::Int64ColumnReader(reader) => read_column(reader, skipped, wanted.len(), longs)?,
                ColumnReader::DoubleColumnReader(reader) => read_column(reader, skipped, wanted.len(), doubles)?,
                _ => return Err(foreign()),
            }
        }
        self.next_row = wanted.end;
        R::decode(&self.columns, wanted.len(), rows).ok_or_else(foreign)
    }
}

fn read_column<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    skipped: usize,
    len: usize,
    values: &mut Vec<T::T>,
) -> Result<()> {
    let is_whole = reader.skip_records(skipped)? == skipped && reader.read_records(len, None, None, values)?.1 == len;
    if is_whole { Ok(()) } else { Err(ParquetError::EOF("a column ends early".into())) }
}

pub(super) fn foreign() -> ParquetError {
    ParquetError::General("howdah did not write this file; remove it from the table".into())
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Window {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(self.get_bytes(start, self.len().saturating_sub(start) as usize)?.reader())
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        let start = start.checked_sub(self.start).ok_or_else(|| ParquetError::EOF("a page is out of place".into()))?;
        self.bytes.get_bytes(start, len)
    }
}
