//! Checksums of a Parquet file. They lie just before its footer, where other readers never look.
//!
//! ```text
//! row groups | a u32 for each | u32 count | u32 of these and all from the footer on | "HWDH" | footer | u32 length | "PAR1"
//! ```

use std::ops::Range;

use bytes::Bytes;
use crc_fast::CrcAlgorithm::Crc32Iscsi;
use crc_fast::Digest;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

const END_LEN: usize = 8;
const MARK: [u8; 4] = *b"HWDH";

/// A file's footer, found to be as it was written.
pub(crate) struct Footer {
    pub(super) metadata: ParquetMetaData,
    sums: Vec<u32>,
    pub(super) whole_file: Option<Bytes>,
}

/// Why the last bytes of a file give no footer.
pub(crate) enum Fault {
    /// It takes this many.
    TooFew(usize),
    Damaged,
    /// It is Parquet, and never had checksums.
    Foreign,
}

/// Adds the checksums to a finished file.
pub(crate) fn seal(mut file: Vec<u8>) -> Result<Bytes> {
    let end = file.split_off(file.len() - END_LEN - number(&file, file.len() - END_LEN) as usize);
    let metadata = ParquetMetaDataReader::decode_metadata(&end[..end.len() - END_LEN])?;
    let sums = metadata.row_groups().iter().map(|group| crc_fast::crc32_iscsi(&file[narrow(span(group))]));
    let list: Vec<u8> = sums.chain([metadata.num_row_groups() as u32]).flat_map(u32::to_le_bytes).collect();
    file.extend([&list[..], &sum_of(&list, &end).to_le_bytes(), &MARK, &end].concat());
    Ok(file.into())
}

/// Whether a whole file is other than it was written. Of another program's that cannot be told.
pub(crate) fn is_damaged(file: &Bytes) -> bool {
    match Footer::of(file, true) {
        Ok(footer) => footer.sound_groups().count() < footer.sums.len(),
        Err(fault) => !matches!(fault, Fault::Foreign),
    }
}

/// Where a row group lies.
pub(super) fn span(group: &RowGroupMetaData) -> Range<u64> {
    let chunks = || group.columns().iter().map(ColumnChunkMetaData::byte_range);
    chunks().map(|(start, _)| start).min().unwrap_or(0)..chunks().map(|(start, len)| start + len).max().unwrap_or(0)
}

impl Footer {
    /// `tail` ends the file.
    pub fn of(tail: &Bytes, is_whole_file: bool) -> Result<Self, Fault> {
        let before = |len: usize| tail.len().checked_sub(len).ok_or(Fault::TooFew(len));
        let end_len = END_LEN + number(tail, before(END_LEN)?) as usize;
        let (mark, end) = tail[before(end_len + 4)?..].split_at(4);
        let metadata = || ParquetMetaDataReader::decode_metadata(&end[..end_len - END_LEN]).map_err(|_| Fault::Damaged);
        // One wrong letter is damage, and harms nothing.
        if mark.iter().zip(MARK).filter(|(found, meant)| *found != meant).count() > 1 {
            return Err(if end.ends_with(b"PAR1") && metadata().is_ok() { Fault::Foreign } else { Fault::Damaged });
        }
        let list_len = 4 * (number(tail, before(end_len + 12)?) as usize + 1);
        let list = &tail[before(end_len + 8 + list_len)?..][..list_len];
        if sum_of(list, end) != number(tail, before(end_len + 8)?) {
            return Err(Fault::Damaged);
        }
        Ok(Self {
            metadata: metadata()?,
            sums: (0..list_len - 4).step_by(4).map(|at| number(list, at)).collect(),
            whole_file: is_whole_file.then(|| tail.clone()),
        })
    }

    /// Whether `bytes` are those of this row group.
    pub(super) fn vouches_for(&self, index: usize, bytes: &[u8]) -> bool {
        self.sums.get(index) == Some(&crc_fast::crc32_iscsi(bytes))
    }

    /// A row group's bytes, where the whole file is at hand and has them.
    pub(super) fn group_at_hand(&self, index: usize) -> Option<Bytes> {
        let (file, range) = (self.whole_file.as_ref()?, narrow(span(self.metadata.row_group(index))));
        (range.end <= file.len()).then(|| file.slice(range))
    }

    pub(super) fn sound_groups(&self) -> impl Iterator<Item = usize> {
        let is_sound = |index: &usize| self.group_at_hand(*index).is_some_and(|bytes| self.vouches_for(*index, &bytes));
        (0..self.metadata.num_row_groups()).filter(is_sound)
    }
}

fn sum_of(list: &[u8], end: &[u8]) -> u32 {
    let mut digest = Digest::new(Crc32Iscsi);
    digest.update(list);
    digest.update(end);
    digest.finalize() as u32
}

fn number(bytes: &[u8], at: usize) -> u32 {
    bytes[at..].first_chunk().copied().map_or(0, u32::from_le_bytes)
}

fn narrow(range: Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::files::{FileWriter, Packing};
    use crate::tests::report;

    proptest! {
        /// Only the four letters that begin a file and those of the mark are not covered, and no value comes from them.
        #[test]
        fn any_flipped_bit_or_cut_is_found(at: prop::sample::Index, bit in 0..8u8) {
            let (mut writer, series) = (FileWriter::new(Packing::Quick)?, report("m", "h", &[(1, 0.5), (2, 1.5)]).series);
            writer.push(&series, &series.points)?;
            let file = writer.finish()?.unwrap().bytes;
            let (at, mut flipped) = (4 + at.index(file.len() - 4), file.to_vec());
            flipped[at] ^= 1u8 << bit;
            let mark = file.windows(4).position(|letters| letters == MARK).unwrap();
            prop_assert_eq!(is_damaged(&flipped.into()), !(mark..mark + 4).contains(&at));
            prop_assert!(!is_damaged(&file) && is_damaged(&file.slice(..at)));
            let unsealed = Bytes::from([&file[..mark - 12], &file[mark + 4..]].concat());
            prop_assert!(matches!(Footer::of(&unsealed, true), Err(Fault::Foreign)));
        }
    }
}
