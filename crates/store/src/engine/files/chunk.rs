//! Puts pages that howdah has encoded itself together into one column chunk of a row group.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;

/// The content of a page before it is compressed. A page in plain encoding is the chunk's dictionary.
pub(super) struct PageContent {
    pub encoding: Encoding,
    pub values: u32,
    pub bytes: Vec<u8>,
}

/// Returns the bytes of the chunk, and its description for the footer.
pub(super) fn encode_chunk(
    column: ColumnDescPtr,
    level: ZstdLevel,
    statistics: Statistics,
    pages: impl IntoIterator<Item = PageContent>,
) -> Result<(Bytes, ColumnCloseResult)> {
    let mut compressor = Compressor::new(level.compression_level())?;
    let mut chunk = TrackedWrite::new(Vec::new());
    let mut writer = SerializedPageWriter::new(&mut chunk);
    let mut encodings = vec![Encoding::RLE];
    let (mut rows, mut uncompressed_len, mut data_offset) = (0, 0, None);
    for PageContent { encoding, values: num_values, bytes } in pages {
        let buf = compressor.compress(&bytes)?.into();
        let (def_level_encoding, rep_level_encoding) = (Encoding::RLE, Encoding::RLE);
        let page = match encoding {
            Encoding::PLAIN => Page::DictionaryPage { buf, num_values, encoding, is_sorted: false },
            _ => Page::DataPage { buf, num_values, encoding, def_level_encoding, rep_level_encoding, statistics: None },
        };
        let written = writer.write_page(CompressedPage::new(page, bytes.len()))?;
        uncompressed_len += written.uncompressed_size;
        if encoding != Encoding::PLAIN {
            rows += num_values;
            data_offset.get_or_insert(written.offset);
        }
        encodings.push(encoding);
    }
    let chunk = Bytes::from(chunk.into_inner()?);
    let metadata = ColumnChunkMetaData::builder(column)
        .set_compression(Compression::ZSTD(level))
        .set_dictionary_page_offset(encodings.contains(&Encoding::PLAIN).then_some(0))
        .set_encodings(encodings)
        .set_total_compressed_size(chunk.len().try_into()?)
        .set_total_uncompressed_size(uncompressed_len.try_into()?)
        .set_num_values(rows.into())
        .set_data_page_offset(data_offset.unwrap_or_default().try_into()?)
        .set_statistics(statistics)
        .build()?;
    let description = ColumnCloseResult {
        bytes_written: chunk.len() as u64,
        rows_written: rows.into(),
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok((chunk, description))
}
