//! The bytes of a WAL segment. docs/formats.md draws them.

use std::ops::Range;

use super::Record;

const MAGIC: &[u8; 8] = b"HOWDAHWL";
pub(crate) const VERSION: u32 = 1;
pub(crate) const HEADER_LEN: usize = 32;
pub(crate) const RECORD_HEADER_LEN: usize = 12;

/// What a segment holds, and whether some of it was unreadable.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Contents {
    /// The version and the writer's id, unless the header is damaged.
    pub header: Option<(u32, u128)>,
    pub records: Vec<Record>,
    /// Not counting a record that a crash cut short, which was never acknowledged.
    pub damaged_len: usize,
    /// How many records come before the first damage, and before the end of the last.
    pub damaged_at: Range<usize>,
    /// Of the record that was cut short.
    pub cut_len: usize,
    /// Where the last whole record ends.
    pub end: usize,
}

impl Contents {
    /// What is missing of the first `len` bytes is damage, and no crash's leavings.
    pub fn require(&mut self, len: usize) {
        if len > self.end {
            self.note_damage(len - self.end);
            self.cut_len = 0;
        }
    }

    fn note_damage(&mut self, len: usize) {
        let first = if self.damaged_len == 0 { self.records.len() } else { self.damaged_at.start };
        (self.damaged_at, self.damaged_len) = (first..self.records.len(), self.damaged_len + len);
    }
}

pub(crate) fn header(writer: u128) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &writer.to_le_bytes()].concat();
    bytes.extend(checksum(&bytes));
    bytes
}

pub(crate) fn record(record: &Record) -> std::io::Result<Vec<u8>> {
    frame(postcard::to_stdvec(&([0_u8; RECORD_HEADER_LEN], record)).map_err(std::io::Error::other)?)
}

/// Fills in the header, for which `bytes` has room before the payload.
pub(crate) fn frame(mut bytes: Vec<u8>) -> std::io::Result<Vec<u8>> {
    let (header, payload) = bytes.split_at_mut(RECORD_HEADER_LEN);
    let len = u32::try_from(payload.len()).map_err(std::io::Error::other)?.to_le_bytes();
    // The length has a checksum of its own, so that a reader can find the next record after damage.
    header.copy_from_slice([len, checksum(&len), checksum(payload)].as_flattened());
    Ok(bytes)
}

pub(crate) fn read(bytes: &[u8]) -> Contents {
    let Some((header, mut rest)) = bytes.split_first_chunk::<HEADER_LEN>() else { return Contents::default() };
    let mut contents = Contents { header: read_header(header), ..Contents::default() };
    if contents.header.is_some_and(|(version, _)| version > VERSION) {
        return contents;
    }
    while let Some((header, after)) = rest.split_first_chunk::<RECORD_HEADER_LEN>() {
        let [len, len_sum, payload_sum] =
            [0, 4, 8].map(|at| [header[at], header[at + 1], header[at + 2], header[at + 3]]);
        if checksum(&len) != len_sum || len == [0xff; 4] {
            // After a power cut, a file may end in zeros that were never written.
            if rest.iter().all(|byte| *byte == 0) {
                break;
            }
            let skipped = rest.iter().position(|byte| *byte != 0).unwrap_or(0).saturating_sub(3).max(1);
            contents.note_damage(skipped);
            rest = &rest[skipped..];
            continue;
        }
        let Some((payload, after)) = after.split_at_checked(u32::from_le_bytes(len) as usize) else { break };
        let sound = Some(payload).filter(|payload| checksum(payload) == payload_sum);
        match sound.and_then(|payload| postcard::from_bytes(payload).ok()) {
            Some(record) if !matches!(&record, Record::Points(reports) if !reports.is_consistent()) => {
                contents.records.push(record);
            }
            _ => contents.note_damage(RECORD_HEADER_LEN + payload.len()),
        }
        rest = after;
    }
    contents.cut_len = if rest.iter().all(|byte| *byte == 0) { 0 } else { rest.len() };
    contents.end = bytes.len() - rest.len();
    contents
}

fn read_header(header: &[u8; HEADER_LEN]) -> Option<(u32, u128)> {
    let (fields, sum) = header.split_last_chunk()?;
    let (version, writer) = fields.strip_prefix(MAGIC)?.split_first_chunk()?;
    (checksum(fields) == *sum).then_some((u32::from_le_bytes(*version), u128::from_le_bytes(writer.try_into().ok()?)))
}

pub(super) fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tests::report;

    /// A segment of `count` records, and where each ends.
    fn segment(count: i64) -> (Vec<u8>, Vec<Record>, Vec<usize>) {
        let records: Vec<_> =
            (0..count).map(|time| Record::Points(vec![report("m", "h", &[(time, 0.5)])].into())).collect();
        let (mut bytes, mut ends) = (header(7), Vec::new());
        for reports in &records {
            bytes.extend(record(reports).unwrap());
            ends.push(bytes.len());
        }
        (bytes, records, ends)
    }

    #[test]
    fn the_bytes_are_pinned() {
        let hex: Vec<String> = segment(1).0.iter().map(|byte| format!("{byte:02x}")).collect();
        let (header, record) =
            ("484f57444148574c0100000007000000000000000000000000000000b0bf55e2", "29000000129643b4f0e8be62");
        assert_eq!(
            hex.concat(),
            format!(
                "{header}{record}00056170706d680100030304000004050000000000000001100000000000000000000000000000e03f"
            )
        );
    }

    #[test]
    fn zeros_at_the_end_are_no_damage() {
        let (mut bytes, records, ends) = segment(2);
        bytes.extend([0; 4096]);
        assert_eq!(read(&bytes), Contents { header: Some((1, 7)), records, end: ends[1], ..Contents::default() });
    }

    proptest! {
        #[test]
        fn a_cut_keeps_every_whole_record_and_is_damage_once_it_was_acknowledged(count in 1..6i64, at: prop::sample::Index) {
            let (bytes, mut records, ends) = segment(count);
            let at = at.index(bytes.len());
            records.truncate(ends.iter().filter(|end| **end <= at).count());
            let mut contents = read(&bytes[..at]);
            contents.require(ends.iter().copied().rfind(|end| *end <= at).unwrap_or(0));
            prop_assert_eq!((&contents.records, contents.damaged_len), (&records, 0));
            contents.require(bytes.len());
            prop_assert!(contents.damaged_len >= bytes.len() - at);
        }

        #[test]
        fn a_flipped_bit_costs_one_record_at_most(count in 1..6i64, at: prop::sample::Index, bit in 0..8u8) {
            let (mut bytes, mut records, ends) = segment(count);
            let at = at.index(bytes.len());
            bytes[at] ^= 1u8 << bit;
            if at >= HEADER_LEN {
                records.remove(ends.iter().filter(|end| **end <= at).count());
            }
            let contents = read(&bytes);
            prop_assert_eq!(contents.records, records);
            prop_assert_eq!((contents.header.is_some(), contents.damaged_len > 0), (at >= HEADER_LEN, at >= HEADER_LEN));
        }
    }
}
