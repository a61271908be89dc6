//! Checksums for Parquet files.
//!
//! The Parquet library writes no checksums, so a flipped bit would be read as a wrong value. howdah puts its own
//! between the last row group and the footer, where other readers never look. All numbers are little-endian, and
//! all checksums are CRC-32C.
//!
//! ```text
//! row groups
//! u32 × n   the checksum of each row group   ┐ the list
//! u32       n                                ┘
//! u32       the checksum of the list and the trailer
//! "HWDH"
//! footer                                     ┐
//! u32       the footer's length              │ Parquet's own trailer
//! "PAR1"                                     ┘
//! ```

use std::ops::Range;

use bytes::Bytes;
use crc_fast::CrcAlgorithm::Crc32Iscsi;
use crc_fast::Digest;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

/// The footer's length and `PAR1`.
const ENDING_LEN: usize = 8;
const MAGIC: [u8; 4] = *b"HWDH";

/// A file's footer that has passed its checksum.
pub struct Footer {
    /// Parquet's description of the row groups.
    pub metadata: ParquetMetaData,
    row_group_checksums: Vec<u32>,
    /// The whole file, if it was read together with the footer.
    whole_file: Option<Bytes>,
}

/// Why the last bytes of a file yield no footer.
pub enum FooterError {
    /// The caller must supply at least this many of the file's last bytes.
    NeedsBytes(usize),
    /// The footer is not as it was written.
    Damaged,
    /// The file is valid Parquet without these checksums, so another program wrote it.
    Foreign,
}

/// Adds the checksums to a finished Parquet file.
pub fn add_to(mut file: Vec<u8>) -> Result<Bytes> {
    let footer_len = u32_at(&file, file.len() - ENDING_LEN) as usize;
    let trailer = file.split_off(file.len() - ENDING_LEN - footer_len);
    let metadata = ParquetMetaDataReader::decode_metadata(&trailer[..footer_len])?;

    let groups = metadata.row_groups().iter();
    let checksums = groups.map(|group| crc_fast::crc32_iscsi(&file[as_indices(byte_range(group))]));
    let list: Vec<u8> = checksums.chain([metadata.num_row_groups() as u32]).flat_map(u32::to_le_bytes).collect();
    file.extend([&list[..], &checksum_of_both(&list, &trailer).to_le_bytes(), &MAGIC, &trailer].concat());
    Ok(file.into())
}

/// Whether a whole file differs from what was written. Another program's file cannot be checked, and passes.
pub fn is_damaged(file: &Bytes) -> bool {
    match Footer::parse(file, true) {
        Ok(footer) => footer.intact_row_groups().count() < footer.row_group_checksums.len(),
        Err(error) => !matches!(error, FooterError::Foreign),
    }
}

/// The bytes of its file that a row group occupies.
pub fn byte_range(group: &RowGroupMetaData) -> Range<u64> {
    let chunks = || group.columns().iter().map(ColumnChunkMetaData::byte_range);
    let start = chunks().map(|(start, _)| start).min().unwrap_or(0);
    let end = chunks().map(|(start, len)| start + len).max().unwrap_or(0);
    start..end
}

impl Footer {
    /// Checks and decodes the footer in `tail`, which is the last bytes of a file.
    pub fn parse(tail: &Bytes, is_whole_file: bool) -> Result<Self, FooterError> {
        let from_end = |len: usize| tail.len().checked_sub(len).ok_or(FooterError::NeedsBytes(len));
        let footer_len = u32_at(tail, from_end(ENDING_LEN)?) as usize;
        let trailer_len = footer_len + ENDING_LEN;
        let (magic, trailer) = tail[from_end(trailer_len + 4)?..].split_at(4);
        let decode =
            || ParquetMetaDataReader::decode_metadata(&trailer[..footer_len]).map_err(|_| FooterError::Damaged);

        // A single wrong letter in the magic is harmless damage, and must not make the file pass for a foreign one.
        let wrong_letters = magic.iter().zip(MAGIC).filter(|(found, expected)| *found != expected).count();
        if wrong_letters > 1 {
            let is_parquet = trailer.ends_with(b"PAR1") && decode().is_ok();
            return Err(if is_parquet { FooterError::Foreign } else { FooterError::Damaged });
        }

        let row_groups = u32_at(tail, from_end(trailer_len + 12)?) as usize;
        let list_len = 4 * (row_groups + 1);
        let list = &tail[from_end(trailer_len + 8 + list_len)?..][..list_len];
        let stored_checksum = u32_at(tail, from_end(trailer_len + 8)?);
        if checksum_of_both(list, trailer) != stored_checksum {
            return Err(FooterError::Damaged);
        }
        Ok(Self {
            metadata: decode()?,
            row_group_checksums: (0..row_groups).map(|index| u32_at(list, 4 * index)).collect(),
            whole_file: is_whole_file.then(|| tail.clone()),
        })
    }

    /// Whether `bytes` pass the checksum of the row group with this index.
    pub fn verifies(&self, index: usize, bytes: &[u8]) -> bool {
        self.row_group_checksums.get(index) == Some(&crc_fast::crc32_iscsi(bytes))
    }

    /// The unverified bytes of a row group, if the whole file was read with the footer.
    pub fn row_group_bytes(&self, index: usize) -> Option<Bytes> {
        let file = self.whole_file.as_ref()?;
        let range = as_indices(byte_range(self.metadata.row_group(index)));
        (range.end <= file.len()).then(|| file.slice(range))
    }

    /// The indices of the row groups that pass their checksums. The whole file must have been read with the footer.
    pub fn intact_row_groups(&self) -> impl Iterator<Item = usize> {
        let is_intact = |index: &usize| self.row_group_bytes(*index).is_some_and(|bytes| self.verifies(*index, &bytes));
        (0..self.metadata.num_row_groups()).filter(is_intact)
    }

    /// The bytes of memory that the footer keeps alive.
    pub fn memory_size(&self) -> usize {
        self.metadata.memory_size() + self.whole_file.as_ref().map_or(0, Bytes::len)
    }
}

fn checksum_of_both(list: &[u8], trailer: &[u8]) -> u32 {
    let mut digest = Digest::new(Crc32Iscsi);
    digest.update(list);
    digest.update(trailer);
    digest.finalize() as u32
}

fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    bytes[offset..].first_chunk().copied().map_or(0, u32::from_le_bytes)
}

fn as_indices(range: Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}
