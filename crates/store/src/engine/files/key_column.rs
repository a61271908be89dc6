//! Writes and reads one key column of a row group as runs of equal values.
//!
//! The Parquet library takes and returns a string column row by row, which would be most of the cost of a point. But
//! Parquet's format can store runs, so this file handles the column's two pages itself. The first is a dictionary of
//! the distinct values. The second gives each run as a length and an index into the dictionary.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use parquet::basic::{Encoding, ZstdLevel};
use parquet::column::page::{Page, PageReader};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;
use series::Name;

use super::chunk::{PageContent, encode_chunk};
use super::schema::foreign_file;

/// Consecutive rows that have the same value.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// The value's index in the dictionary.
    pub value: u32,
    pub rows: u32,
}

/// A key column that is being written.
#[derive(Default)]
pub(super) struct KeyColumnWriter {
    dictionary: IndexSet<Name, RandomState>,
    runs: Vec<Run>,
    /// The total length of the dictionary's values.
    pub dictionary_len: usize,
}

/// A key column that has been read.
pub(super) struct KeyColumn {
    pub dictionary: Vec<Name>,
    pub runs: Vec<Run>,
}

impl KeyColumnWriter {
    pub fn push(&mut self, value: &Name, rows: u32) {
        // Consecutive series mostly share the allocation of a value, and comparing pointers then saves a lookup.
        let previous = self.runs.last().map(|run| run.value as usize);
        let repeated = previous.filter(|index| Arc::ptr_eq(&self.dictionary[*index], value));
        let index = repeated.or_else(|| self.dictionary.get_index_of(value)).unwrap_or_else(|| {
            self.dictionary_len += value.len();
            self.dictionary.insert_full(value.clone()).0
        });
        match self.runs.last_mut() {
            Some(run) if run.value as usize == index => run.rows += rows,
            _ => self.runs.push(Run { value: index as u32, rows }),
        }
    }

    pub fn min_and_max(&self) -> Option<(&Name, &Name)> {
        self.dictionary.iter().min().zip(self.dictionary.iter().max())
    }

    /// Returns the bytes of the column chunk, and its description for the footer.
    pub fn encode(&self, column: ColumnDescPtr, level: ZstdLevel) -> Result<(Bytes, ColumnCloseResult)> {
        let rows = self.runs.iter().map(|run| run.rows).sum();
        let values = self.dictionary.len() as u32;
        let pages = [
            PageContent { encoding: Encoding::PLAIN, values, bytes: self.encode_dictionary() },
            PageContent { encoding: Encoding::RLE_DICTIONARY, values: rows, bytes: self.encode_runs() },
        ];
        let (min, max) = self.min_and_max().map(|(min, max)| ((&**min).into(), (&**max).into())).unzip();
        encode_chunk(column, level, Statistics::byte_array(min, max, None, Some(0), false), pages)
    }

    /// Parquet's plain encoding: each value is its length followed by its bytes.
    fn encode_dictionary(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for value in &self.dictionary {
            bytes.extend_from_slice(&(value.len() as u32).to_le_bytes());
            bytes.extend_from_slice(value.as_bytes());
        }
        bytes
    }

    /// Parquet's hybrid encoding, without its bit-packed form: the width of an index in bits, and then the runs.
    fn encode_runs(&self) -> Vec<u8> {
        let index_bits = self.dictionary.len().next_power_of_two().trailing_zeros().max(1);
        let mut bytes = vec![index_bits as u8];
        for run in &self.runs {
            // A run's header is a varint, as postcard writes it. Its lowest bit would mark the bit-packed form.
            bytes = postcard::to_extend(&(run.rows << 1), bytes).unwrap_or_default();
            bytes.extend(run.value.to_le_bytes().into_iter().take(index_bits.div_ceil(8) as usize));
        }
        bytes
    }
}

impl KeyColumn {
    /// Fails for any layout but the one that [`KeyColumnWriter`] writes.
    pub fn decode(mut pages: impl PageReader) -> Result<Self> {
        let first = pages.get_next_page()?;
        let second = pages.get_next_page()?;
        let Some(Page::DictionaryPage { buf: dictionary, .. }) = first else { return Err(foreign_file()) };
        let Some(Page::DataPage { buf: runs, encoding: Encoding::RLE_DICTIONARY, .. }) = second else {
            return Err(foreign_file());
        };
        let dictionary = decode_dictionary(&dictionary).ok_or_else(foreign_file)?;
        let runs = decode_runs(&runs, dictionary.len()).ok_or_else(foreign_file)?;
        Ok(Self { dictionary, runs })
    }
}

fn decode_dictionary(mut bytes: &[u8]) -> Option<Vec<Name>> {
    let mut values = Vec::new();
    while bytes.has_remaining() {
        let len = bytes.try_get_u32_le().ok()? as usize;
        values.push(str::from_utf8(bytes.split_off(..len)?).ok()?.into());
    }
    Some(values)
}

fn decode_runs(mut bytes: &[u8], dictionary_len: usize) -> Option<Vec<Run>> {
    let index_bits = bytes.try_get_u8().ok().filter(|bits| *bits <= 32)?;
    let index_len = usize::from(index_bits.div_ceil(8));
    let mut runs = Vec::new();
    while bytes.has_remaining() {
        let header: u32;
        (header, bytes) = postcard::take_from_bytes(bytes).ok()?;
        let is_bit_packed = header & 1 == 1;
        if is_bit_packed || header == 0 {
            return None;
        }
        let index = bytes.try_get_uint_le(index_len).ok().filter(|index| *index < dictionary_len as u64)?;
        runs.push(Run { value: index as u32, rows: header >> 1 });
    }
    Some(runs)
}
