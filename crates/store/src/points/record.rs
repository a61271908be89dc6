//! What the WAL holds for this data model.

use serde::{Deserialize, Serialize};
use series::{Container, WriteBatch};

use crate::engine::wal::Record;
use crate::labelled::record::SamplesRecord;

/// The content of one request. The order of the variants is part of the WAL's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum WalRecord {
    Points(WriteBatch),
    Containers(Vec<Container>),
    Samples(SamplesRecord),
}

impl Record for WalRecord {
    fn is_consistent(&self) -> bool {
        match self {
            Self::Points(batch) => batch.is_consistent(),
            Self::Containers(_) => true,
            Self::Samples(record) => record.newest_ms().is_some(),
        }
    }

    fn newest_ms(&self) -> Option<i64> {
        match self {
            Self::Points(batch) => batch.points().iter().map(|point| point.time_ms).max(),
            Self::Containers(reports) => reports.iter().map(|report| report.received_ms).max(),
            Self::Samples(record) => record.newest_ms(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::engine::wal::format::{Contents, HEADER_LEN, Header, decode, encode_header, encode_record};
    use crate::points::fixtures::report;

    /// Returns a segment of `count` records, the records, and the offset at which each ends.
    fn segment(count: i64) -> (Vec<u8>, Vec<WalRecord>, Vec<usize>) {
        let records: Vec<_> =
            (0..count).map(|time| WalRecord::Points(vec![report("m", "h", &[(time, 0.5)])].into())).collect();
        let mut bytes = encode_header(7);
        let mut ends = Vec::new();
        for record in &records {
            bytes.extend(encode_record(record).unwrap());
            ends.push(bytes.len());
        }
        (bytes, records, ends)
    }

    #[test]
    fn the_bytes_are_pinned() {
        let hex: Vec<String> = segment(1).0.iter().map(|byte| format!("{byte:02x}")).collect();
        let header = "484f57444148574c020000000700000000000000000000000000000077a791bb";
        let record = "29000000129643b4f0e8be62";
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
        assert_eq!(
            decode::<WalRecord>(&bytes),
            Contents { header: Some(Header { version: 2, writer: 7 }), records, end: ends[1], ..Contents::default() }
        );
    }

    proptest! {
        #[test]
        fn a_cut_keeps_whole_records_and_is_damage_if_acknowledged(count in 1..6i64, at: prop::sample::Index) {
            let (bytes, mut records, ends) = segment(count);
            let at = at.index(bytes.len());
            records.truncate(ends.iter().filter(|end| **end <= at).count());
            let mut contents = decode::<WalRecord>(&bytes[..at]);
            contents.require_len(ends.iter().copied().rfind(|end| *end <= at).unwrap_or(0));
            prop_assert_eq!((&contents.records, contents.damaged_len), (&records, 0));
            contents.require_len(bytes.len());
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
            let contents = decode::<WalRecord>(&bytes);
            prop_assert_eq!(contents.records, records);
            prop_assert_eq!(contents.header.is_some(), at >= HEADER_LEN);
            prop_assert_eq!(contents.damaged_len > 0, at >= HEADER_LEN);
        }
    }
}
