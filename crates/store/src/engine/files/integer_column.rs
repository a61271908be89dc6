//! Writes a column of integers in Parquet's delta encoding, so that zstd can compress it well. Any reader decodes it.
//!
//! The encoding stores each difference less the smallest one of its block. The library takes the true smallest, so the
//! jump from one series to the next widens all 128 differences around it. It also packs them at odd numbers of bits, in
//! which zstd finds no pattern. This writer lets a jump wrap around, as the format allows, and uses whole bytes.

use bytes::Bytes;
use parquet::basic::{Encoding, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{PageContent, encode_chunk};

const BLOCK_LEN: usize = 128;
const MINIBLOCK_LEN: usize = 32;
const MINIBLOCKS: usize = BLOCK_LEN / MINIBLOCK_LEN;

/// Returns the bytes of the column chunk, and its description for the footer.
pub(super) fn encode_integers(
    values: &[i64],
    column: ColumnDescPtr,
    level: ZstdLevel,
    page_rows: usize,
) -> Result<(Bytes, ColumnCloseResult)> {
    let (min, max) = (values.iter().min().copied(), values.iter().max().copied());
    let page = |values: &[i64]| PageContent {
        encoding: Encoding::DELTA_BINARY_PACKED,
        values: values.len() as u32,
        bytes: encode_page(values),
    };
    encode_chunk(column, level, Statistics::int64(min, max, None, Some(0), false), values.chunks(page_rows).map(page))
}

fn encode_page(values: &[i64]) -> Vec<u8> {
    // Postcard writes varints and their zigzag form as Parquet does.
    let mut page = postcard::to_stdvec(&(BLOCK_LEN, MINIBLOCKS, values.len(), values[0])).unwrap_or_default();
    let differences: Vec<i64> = values.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect();
    for block in differences.chunks(BLOCK_LEN) {
        let (base, widths) = choose_base(block);
        page = postcard::to_extend(&(base, widths.map(|bytes| 8 * bytes)), page).unwrap_or_default();
        for (miniblock, width) in block.chunks(MINIBLOCK_LEN).zip(widths).filter(|(_, width)| *width > 0) {
            let (start, width) = (page.len(), usize::from(width));
            // Each difference is written as eight bytes, of which the next overwrites those that are not needed.
            page.resize(start + MINIBLOCK_LEN * width + size_of::<i64>(), 0);
            for (index, difference) in miniblock.iter().enumerate() {
                page[start + index * width..][..8].copy_from_slice(&difference.wrapping_sub(base).to_le_bytes());
            }
            page.truncate(start + MINIBLOCK_LEN * width);
        }
    }
    page
}

/// Chooses the smallest or the second smallest difference as the base, and gives the bytes that each miniblock needs.
fn choose_base(block: &[i64]) -> (i64, [u8; MINIBLOCKS]) {
    let with_widths = |base: i64| {
        let mut widths = [0; MINIBLOCKS];
        for (width, miniblock) in widths.iter_mut().zip(block.chunks(MINIBLOCK_LEN)) {
            let bits = miniblock.iter().fold(0, |bits, difference| bits | difference.wrapping_sub(base));
            *width = (i64::BITS - bits.leading_zeros()).div_ceil(8) as u8;
        }
        (base, widths)
    };
    let smallest = block.iter().copied().min().unwrap_or_default();
    let second = block.iter().copied().filter(|difference| *difference > smallest).min();
    let candidates = second.into_iter().chain([smallest]).map(with_widths);
    candidates.min_by_key(|(_, widths)| widths.iter().sum::<u8>()).unwrap_or_default()
}
