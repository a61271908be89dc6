//! A row group in memory, with an index of where each series lies in it.
//!
//! The key columns are decoded at once, which is cheap because they are stored as runs. A read then finds its series
//! by binary search, and decompresses only the pages of values that those series occupy.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use series::Name;

use super::key_column::{KeyColumn, Run};
use super::schema::{Columns, Key, KeyFilter, foreign_file};

pub(super) struct RowGroup {
    bytes: Arc<FileSlice>,
    /// The distinct values of each key column. An empty `Box<str>` would have no valid address, and a processor with
    /// AVX-512 takes very long to compare with that.
    dictionaries: Vec<Vec<Name>>,
    index: Index,
}

/// The series of a row group in order, grouped by their prefix, which is all of the key but its last column.
#[derive(Default)]
struct Index {
    prefixes: Vec<Prefix>,
    /// For one prefix after the other, the dictionary index of each of its columns.
    prefix_values: Vec<u32>,
    series: Vec<SeriesEntry>,
}

struct Prefix {
    /// Where the prefix's columns begin in [`Index::prefix_values`].
    values_at: usize,
    /// The entries of [`Index::series`] that have this prefix.
    series: Range<usize>,
}

struct SeriesEntry {
    /// The dictionary index of the last key column.
    last_value: u32,
    /// The series has the rows from the end of the one before it up to here.
    end_row: u32,
}

/// Points at one series of a row group.
#[derive(Clone, Copy)]
pub(super) struct Position {
    prefix: usize,
    series: usize,
}

impl RowGroup {
    /// Indexes the row group whose bytes are `bytes`, and whose first `key_columns` columns are its key.
    pub fn new(bytes: FileSlice, metadata: &RowGroupMetaData, key_columns: usize) -> Result<Self> {
        let bytes = Arc::new(bytes);
        let rows = metadata.num_rows().try_into()?;
        let mut dictionaries = Vec::with_capacity(key_columns);
        let mut runs = Vec::with_capacity(key_columns);
        for column in 0..key_columns {
            let pages = SerializedPageReader::new(bytes.clone(), metadata.column(column), rows, None)?;
            let column = KeyColumn::decode(pages)?;
            dictionaries.push(column.dictionary);
            runs.push(VecDeque::from(column.runs));
        }
        let (last, prefix) = runs.split_last_mut().ok_or_else(foreign_file)?;
        let group = Self { bytes, dictionaries, index: Index::build(prefix, last) };
        if group.row_count() == rows { Ok(group) } else { Err(foreign_file()) }
    }

    pub fn memory_size(&self) -> usize {
        let Index { prefixes, prefix_values, series } = &self.index;
        let index = size_of_val(&**prefixes) + size_of_val(&**prefix_values) + size_of_val(&**series);
        let dictionaries: usize =
            self.dictionaries.iter().flatten().map(|value| 2 * size_of_val(value) + value.len()).sum();
        self.bytes.bytes.len() + index + dictionaries
    }

    pub fn row_count(&self) -> usize {
        self.index.series.last().map_or(0, |series| series.end_row as usize)
    }

    pub fn key<K: Key>(&self, at: Position) -> K::Array<&str> {
        let prefix = &self.index.prefixes[at.prefix];
        K::array(|column| {
            if column + 1 < K::COLUMNS.len() {
                self.prefix_value(prefix, column)
            } else {
                self.last_value::<K>(&self.index.series[at.series])
            }
        })
    }

    pub fn rows(&self, at: Position) -> Range<usize> {
        let end_row = |series: usize| self.index.series[series].end_row as usize;
        at.series.checked_sub(1).map_or(0, end_row)..end_row(at.series)
    }

    /// The group's first series that `filter` wants.
    pub fn first_match<K: Key>(&self, filter: &K::Filter) -> Option<Position> {
        self.match_from_prefix::<K>(0, filter)
    }

    /// The first series after `at` that `filter` wants.
    pub fn next_match<K: Key>(&self, at: Position, filter: &K::Filter) -> Option<Position> {
        let rest_of_prefix = at.series + 1..self.index.prefixes[at.prefix].series.end;
        match self.match_last_column::<K>(rest_of_prefix, filter) {
            Some(series) => Some(Position { series, ..at }),
            None => self.match_from_prefix::<K>(at.prefix + 1, filter),
        }
    }

    /// Opens the columns that follow the key.
    pub fn value_reader(&self, metadata: &RowGroupMetaData) -> Result<ValueReader> {
        let mut columns = Vec::new();
        for column in metadata.columns().iter().skip(self.dictionaries.len()) {
            let pages = SerializedPageReader::new(self.bytes.clone(), column, metadata.num_rows().try_into()?, None)?;
            columns.push(get_column_reader(column.column_descr_ptr(), Box::new(pages)));
        }
        Ok(ValueReader { columns, next_row: 0 })
    }

    fn match_from_prefix<K: Key>(&self, mut prefix: usize, filter: &K::Filter) -> Option<Position> {
        loop {
            let candidates = self.index.prefixes.get(prefix)?.series.clone();
            let key = self.key::<K>(Position { prefix, series: candidates.start });
            let values = &key.as_ref()[..K::COLUMNS.len() - 1];
            if !filter.matches_prefix(values) {
                let wanted = filter.next_prefix(values)?;
                let wanted = wanted.as_ref();
                let is_before_wanted = |other: &Prefix| {
                    (0..wanted.len()).map(|column| self.prefix_value(other, column)).lt(wanted.iter().copied())
                };
                prefix += self.index.prefixes[prefix + 1..].partition_point(is_before_wanted);
            } else if let Some(series) = self.match_last_column::<K>(candidates, filter) {
                return Some(Position { prefix, series });
            }
            prefix += 1;
        }
    }

    /// The first of the `candidates`, which share one prefix, whose last key column `filter` wants.
    fn match_last_column<K: Key>(&self, mut candidates: Range<usize>, filter: &K::Filter) -> Option<usize> {
        loop {
            let series = candidates.next()?;
            let value = self.last_value::<K>(&self.index.series[series]);
            if filter.matches_last(value) {
                return Some(series);
            }
            let wanted = filter.next_last(value)?;
            if !wanted.is_empty() {
                let rest = &self.index.series[candidates.clone()];
                candidates.start += rest.partition_point(|series| self.last_value::<K>(series) < wanted);
            }
        }
    }

    fn prefix_value(&self, prefix: &Prefix, column: usize) -> &str {
        &self.dictionaries[column][self.index.prefix_values[prefix.values_at + column] as usize]
    }

    fn last_value<K: Key>(&self, series: &SeriesEntry) -> &str {
        &self.dictionaries[K::COLUMNS.len() - 1][series.last_value as usize]
    }
}

impl Index {
    /// Lays the runs of all key columns side by side. A series ends wherever the run of any column ends.
    fn build(prefix_columns: &mut [VecDeque<Run>], last_column: &mut VecDeque<Run>) -> Self {
        let mut index = Self { series: Vec::with_capacity(last_column.len()), ..Self::default() };
        let mut end_row = 0_u32;
        while !last_column.is_empty() && prefix_columns.iter().all(|runs| !runs.is_empty()) {
            let prefix_rows = prefix_columns.iter().map(|runs| runs[0].rows).min().unwrap_or(u32::MAX);
            let first_series = index.series.len();
            let mut remaining = prefix_rows;
            while remaining > 0
                && let Some(&run) = last_column.front()
            {
                let rows = run.rows.min(remaining);
                remaining -= rows;
                end_row = end_row.saturating_add(rows);
                index.series.push(SeriesEntry { last_value: run.value, end_row });
                consume(last_column, rows);
            }
            let series = first_series..index.series.len();
            index.prefixes.push(Prefix { values_at: index.prefix_values.len(), series });
            for runs in &mut *prefix_columns {
                index.prefix_values.push(runs[0].value);
                consume(runs, prefix_rows);
            }
        }
        index
    }
}

/// Takes `rows` rows off the first run, which must have that many.
fn consume(runs: &mut VecDeque<Run>, rows: u32) {
    runs[0].rows -= rows;
    if runs[0].rows == 0 {
        runs.pop_front();
    }
}

/// Reads forwards through the value columns of a row group. A page that is skipped whole is not decompressed.
pub(super) struct ValueReader {
    columns: Vec<ColumnReader>,
    next_row: usize,
}

impl ValueReader {
    /// Reads the `wanted` rows, which must lie after all rows that were read before.
    pub fn read(&mut self, wanted: Range<usize>) -> Result<Columns> {
        let skipped = wanted.start - self.next_row;
        let len = wanted.len();
        let mut values = Columns::default();
        for column in &mut self.columns {
            match column {
                ColumnReader::Int64ColumnReader(column) => values.longs.push(read_column(column, skipped, len)?),
                ColumnReader::DoubleColumnReader(column) => values.doubles.push(read_column(column, skipped, len)?),
                _ => return Err(foreign_file()),
            }
        }
        self.next_row = wanted.end;
        Ok(values)
    }
}

fn read_column<T: DataType>(reader: &mut ColumnReaderImpl<T>, skipped: usize, len: usize) -> Result<Vec<T::T>> {
    let mut values = Vec::with_capacity(len);
    let is_whole =
        reader.skip_records(skipped)? == skipped && reader.read_records(len, None, None, &mut values)?.1 == len;
    if is_whole { Ok(values) } else { Err(ParquetError::EOF("a column ends early".into())) }
}

/// A part of a file, which the Parquet library can address by offsets in the whole file.
pub(super) struct FileSlice {
    pub start: u64,
    pub bytes: Bytes,
}

impl Length for FileSlice {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for FileSlice {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(self.get_bytes(start, self.len().saturating_sub(start) as usize)?.reader())
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        let start = start.checked_sub(self.start).ok_or_else(|| ParquetError::EOF("a page is out of place".into()))?;
        self.bytes.get_bytes(start, len)
    }
}
