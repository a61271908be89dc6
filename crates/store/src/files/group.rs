//! A row group in memory: where each series lies in it, and the rows of some of them.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::row::{Columns, NAME_COLUMNS};
use super::{Filter, foreign, names};

pub(super) struct Group {
    window: Arc<Window>,
    /// Of the four names.
    dictionaries: [Vec<Box<str>>; 4],
    metrics: Vec<Stretch>,
    runs: Vec<Run>,
}

/// The runs of one app, metric and instance.
struct Stretch {
    keys: [u32; 3],
    runs: Range<usize>,
}

/// Rows of one host, from where the run before ends.
struct Run {
    host: u32,
    end: u32,
}

/// Where a series is.
#[derive(Clone, Copy)]
pub(super) struct Position {
    metric: usize,
    run: usize,
}

/// A part of a file.
pub(super) struct Window {
    pub start: u64,
    pub bytes: Bytes,
}

/// Reads forwards through what follows the names. Pages that it skips whole are not unpacked.
pub(super) struct RowReader {
    readers: Vec<ColumnReader>,
    next_row: usize,
}

impl Group {
    /// `window` holds all its columns.
    pub fn new(window: Window, metadata: &RowGroupMetaData) -> Result<Self> {
        let (window, rows) = (Arc::new(window), metadata.num_rows().try_into()?);
        let [app, metric, instance, host] = [0, 1, 2, 3].map(|column| {
            names::decode(SerializedPageReader::new(window.clone(), metadata.column(column), rows, None)?)
        });
        let mut columns = [app?, metric?, instance?, host?];
        let (metrics, runs) = overlay(columns.each_mut().map(|column| &mut column.runs[..]));
        let group = Self { window, dictionaries: columns.map(|column| column.names), metrics, runs };
        if group.row_count() == rows { Ok(group) } else { Err(foreign()) }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        let names = self.dictionaries.iter().flatten().map(|name| size_of_val(name) + name.len());
        self.window.bytes.len() + size_of_val(&*self.metrics) + size_of_val(&*self.runs) + names.sum::<usize>()
    }

    pub fn row_count(&self) -> usize {
        self.runs.last().map_or(0, |run| run.end as usize)
    }

    pub fn names(&self, at: Position) -> [&str; 4] {
        let [app, name, instance] = self.metrics[at.metric].keys;
        [self.name(0, app), self.name(1, name), self.name(2, instance), self.name(3, self.runs[at.run].host)]
    }

    pub fn rows(&self, Position { run, .. }: Position) -> Range<usize> {
        run.checked_sub(1).map_or(0, |before| self.runs[before].end as usize)..self.runs[run].end as usize
    }

    /// The series after `at` that `filter` wants.
    pub fn next_wanted(&self, at: Position, filter: &Filter) -> Option<Position> {
        let of_same_metric = self.wanted_host(at.run + 1..self.metrics[at.metric].runs.end, filter);
        of_same_metric.map(|run| Position { run, ..at }).or_else(|| self.first_wanted(at.metric + 1, filter))
    }

    /// The first series that `filter` wants, from the group's metric with this number on. It leaps over the others.
    pub fn first_wanted(&self, mut metric: usize, filter: &Filter) -> Option<Position> {
        let names = |stretch: &Stretch| [self.name(0, stretch.keys[0]), self.name(1, stretch.keys[1])];
        loop {
            let stretch = self.metrics.get(metric)?;
            let [app, name] = names(stretch);
            if !filter.wants_metric(app, name) {
                let wanted = filter.metric_after(app, name)?;
                metric += self.metrics[metric + 1..].partition_point(|stretch| names(stretch) < wanted);
            } else if let Some(run) = self.wanted_host(stretch.runs.clone(), filter) {
                return Some(Position { metric, run });
            }
            metric += 1;
        }
    }

    fn wanted_host(&self, mut runs: Range<usize>, filter: &Filter) -> Option<usize> {
        loop {
            let run = runs.next()?;
            let host = self.name(3, self.runs[run].host);
            if filter.wants_host(host) {
                return Some(run);
            }
            let wanted = filter.host_after(host)?;
            runs.start += self.runs[runs.clone()].partition_point(|run| self.name(3, run.host) < wanted);
        }
    }

    pub fn reader(&self, metadata: &RowGroupMetaData) -> Result<RowReader> {
        let mut readers = Vec::new();
        for column in metadata.columns().iter().skip(NAME_COLUMNS.len()) {
            let pages = SerializedPageReader::new(self.window.clone(), column, metadata.num_rows().try_into()?, None)?;
            readers.push(get_column_reader(column.column_descr_ptr(), Box::new(pages)));
        }
        Ok(RowReader { readers, next_row: 0 })
    }

    fn name(&self, column: usize, key: u32) -> &str {
        &self.dictionaries[column][key as usize]
    }
}

/// A series ends where the run of any of its names does.
fn overlay(mut columns: [&mut [(u32, u32)]; 4]) -> (Vec<Stretch>, Vec<Run>) {
    let (mut metrics, mut runs, mut end) = (Vec::<Stretch>::new(), Vec::with_capacity(columns[3].len()), 0_u32);
    while let [[app, ..], [metric, ..], [instance, ..], [host, ..]] = &columns {
        let (keys, len) = ([app.0, metric.0, instance.0], app.1.min(metric.1).min(instance.1).min(host.1));
        match metrics.last_mut() {
            Some(last) if last.keys == keys => last.runs.end += 1,
            _ => metrics.push(Stretch { keys, runs: runs.len()..runs.len() + 1 }),
        }
        end = end.saturating_add(len);
        runs.push(Run { host: host.0, end });
        for column in &mut columns {
            column[0].1 -= len;
            if column[0].1 == 0 {
                column.split_off_first_mut();
            }
        }
    }
    (metrics, runs)
}

impl RowReader {
    /// `wanted` lie after all that was read before.
    pub fn read(&mut self, wanted: Range<usize>) -> Result<Columns> {
        let (skipped, len, mut columns) = (wanted.start - self.next_row, wanted.len(), Columns::default());
        for reader in &mut self.readers {
            match reader {
                ColumnReader::Int64ColumnReader(reader) => columns.longs.push(read_column(reader, skipped, len)?),
                ColumnReader::DoubleColumnReader(reader) => columns.doubles.push(read_column(reader, skipped, len)?),
                _ => return Err(foreign()),
            }
        }
        self.next_row = wanted.end;
        Ok(columns)
    }
}

fn read_column<T: DataType>(reader: &mut ColumnReaderImpl<T>, skipped: usize, len: usize) -> Result<Vec<T::T>> {
    let mut values = Vec::with_capacity(len);
    let is_whole =
        reader.skip_records(skipped)? == skipped && reader.read_records(len, None, None, &mut values)?.1 == len;
    if is_whole { Ok(values) } else { Err(ParquetError::EOF("a column ends early".into())) }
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
