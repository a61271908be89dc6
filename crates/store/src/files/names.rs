//! A row group's column of names, as runs of equal ones.
//!
//! Parquet's library takes and gives such a column row by row, which would be most of the cost of a point. Its format
//! has runs, so they are written and read as they are: a page with the dictionary, and one with a length and a key for each run.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageReader, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use series::Name;

use super::foreign;

#[derive(Default)]
pub(super) struct NameColumn {
    names: IndexSet<Name, RandomState>,
    /// Each one's place in `names`, and how many rows it has.
    runs: Vec<(u32, u32)>,
    /// Of all `names` together.
    pub text_len: usize,
}

/// A [`NameColumn`] as it is read.
pub(super) struct Decoded {
    pub names: Vec<Box<str>>,
    pub runs: Vec<(u32, u32)>,
}

impl NameColumn {
    pub fn push(&mut self, name: &Name, rows: u32) {
        let last = self.runs.last().map(|(key, _)| *key as usize).filter(|key| Arc::ptr_eq(&self.names[*key], name));
        let key = last.or_else(|| self.names.get_index_of(name)).unwrap_or_else(|| {
            self.text_len += name.len();
            self.names.insert_full(name.clone()).0
        });
        match self.runs.last_mut() {
            Some((last, len)) if *last as usize == key => *len += rows,
            _ => self.runs.push((key as u32, rows)),
        }
    }

    /// The smallest name and the largest.
    pub fn span(&self) -> Option<(&Name, &Name)> {
        self.names.iter().min().zip(self.names.iter().max())
    }

    /// The column's chunk, and what the footer says of it.
    pub fn encode(&self, column: ColumnDescPtr, level: ZstdLevel) -> Result<(Bytes, ColumnCloseResult)> {
        let key_bits = self.names.len().next_power_of_two().trailing_zeros().max(1);
        let (mut dictionary, mut keys) = (Vec::new(), vec![key_bits as u8]);
        for name in &self.names {
            dictionary.extend_from_slice(&(name.len() as u32).to_le_bytes());
            dictionary.extend_from_slice(name.as_bytes());
        }
        for (key, len) in &self.runs {
            // It is a varint, as postcard writes one, whose lowest bit would mark packed keys.
            keys = postcard::to_extend(&(len << 1), keys).unwrap_or_default();
            keys.extend(key.to_le_bytes().into_iter().take(key_bits.div_ceil(8) as usize));
        }

        let packed = |bytes: &[u8]| zstd::bulk::compress(bytes, level.compression_level()).map(Bytes::from);
        let (rows, num_values) = (self.runs.iter().map(|(_, len)| len).sum(), self.names.len() as u32);
        let names_page =
            Page::DictionaryPage { buf: packed(&dictionary)?, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        let keys_page = Page::DataPage {
            buf: packed(&keys)?,
            num_values: rows,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let mut chunk = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut chunk);
        let first = pages.write_page(CompressedPage::new(names_page, dictionary.len()))?;
        let second = pages.write_page(CompressedPage::new(keys_page, keys.len()))?;
        let chunk = Bytes::from(chunk.into_inner()?);

        let (min, max) = self.span().map(|(min, max)| ((&**min).into(), (&**max).into())).unzip();
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(level))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_total_compressed_size(chunk.len().try_into()?)
            .set_total_uncompressed_size((first.uncompressed_size + second.uncompressed_size).try_into()?)
            .set_num_values(rows.into())
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(second.offset.try_into()?)
            .set_statistics(Statistics::byte_array(min, max, None, Some(0), false))
            .build()?;
        let (bytes_written, rows_written) = (chunk.len() as u64, rows.into());
        Ok((
            chunk,
            ColumnCloseResult {
                bytes_written,
                rows_written,
                metadata,
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            },
        ))
    }
}

pub(super) fn decode(mut pages: impl PageReader) -> Result<Decoded> {
    match (pages.get_next_page()?, pages.get_next_page()?) {
        (
            Some(Page::DictionaryPage { buf: names, .. }),
            Some(Page::DataPage { buf: keys, encoding: Encoding::RLE_DICTIONARY, .. }),
        ) => dictionary(&names)
            .and_then(|names| runs(&keys, names.len()).map(|runs| Decoded { names, runs }))
            .ok_or_else(foreign),
        _ => Err(foreign()),
    }
}

fn dictionary(mut bytes: &[u8]) -> Option<Vec<Box<str>>> {
    let mut names = Vec::new();
    while bytes.has_remaining() {
        let len = bytes.try_get_u32_le().ok()? as usize;
        names.push(str::from_utf8(bytes.split_off(..len)?).ok()?.into());
    }
    Some(names)
}

fn runs(mut bytes: &[u8], names: usize) -> Option<Vec<(u32, u32)>> {
    let (key_len, mut runs) = (bytes.try_get_u8().ok().filter(|bits| *bits <= 32)?.div_ceil(8), Vec::new());
    while bytes.has_remaining() {
        let header: u32;
        (header, bytes) = postcard::take_from_bytes(bytes).ok().filter(|(header, _)| header % 2 == 0 && *header > 0)?;
        let key = bytes.try_get_uint_le(key_len.into()).ok().filter(|key| *key < names as u64)?;
        runs.push((key as u32, header >> 1));
    }
    Some(runs)
}
