//! Divides a multipart upload into parts. The first parts are copied from an old object, the base, and the rest are
//! sent.

use std::ops::Range;

use crate::storage::CHUNK_LEN;

/// S3's minimum for every part but the last.
pub(super) const MIN_PART_LEN: u64 = 5 * 1024 * 1024;
/// The longest copied part. It is far below S3's limit of 5 GiB, because a copy shows no progress until it ends.
const COPY_PART_LEN: u64 = 256 * 1024 * 1024;
/// S3 allows 10,000 parts. Half of them are for the copy, and half for the body.
const MAX_PARTS_OF_A_KIND: u64 = 5_000;

/// The parts of one upload.
#[derive(Debug)]
pub(super) struct Parts {
    /// The ranges of the base that S3 copies, one for each part.
    pub copied: Vec<Range<u64>>,
    /// The end of the base that fills no copied part. It is read back, and sent before the body.
    pub read_back: Range<u64>,
    /// The length of each part that is sent, except the last.
    pub sent_len: u64,
}

impl Parts {
    /// Copies the whole base in as few requests as it can, and sends small parts, which take little memory.
    pub fn cheapest(base_len: u64, body_len: u64) -> Self {
        let count = base_len.div_ceil(COPY_PART_LEN).min(MAX_PARTS_OF_A_KIND);
        // The base is divided evenly, so that no part falls under the minimum.
        let boundary = |index| base_len * index / count;
        Self {
            copied: (0..count).map(|index| boundary(index)..boundary(index + 1)).collect(),
            read_back: base_len..base_len,
            sent_len: CHUNK_LEN.max(body_len.div_ceil(MAX_PARTS_OF_A_KIND)),
        }
    }

    /// Gives all parts one length, except for a last one that is no longer. Cloudflare R2 accepts nothing else.
    pub fn equal(base_len: u64, body_len: u64) -> Self {
        // A part that is sent has to fit in memory. So the parts can be large only if all that is sent fits in one
        // short last part.
        let large_count = base_len.div_ceil(COPY_PART_LEN).min(MAX_PARTS_OF_A_KIND);
        let has_short_end = base_len.checked_rem(large_count).is_some_and(|rest| rest + body_len <= CHUNK_LEN);
        let small_len = CHUNK_LEN.max((base_len + body_len).div_ceil(2 * MAX_PARTS_OF_A_KIND));
        let count = if has_short_end { large_count } else { base_len / small_len };
        let part_len = base_len.checked_div(count).unwrap_or(small_len);
        Self {
            copied: (0..count).map(|index| index * part_len..(index + 1) * part_len).collect(),
            read_back: count * part_len..base_len,
            sent_len: part_len,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MIB: u64 = 1024 * 1024;

    /// The lengths of all parts, after checking that they cover the base and that no part to send is large.
    fn lengths(parts: &Parts, base_len: u64, body_len: u64) -> Vec<u64> {
        let mut lengths = Vec::new();
        let mut covered = 0;
        for range in &parts.copied {
            assert_eq!(range.start, covered);
            lengths.push(range.end - range.start);
            covered = range.end;
        }
        assert_eq!(parts.read_back, covered..base_len);
        let mut to_send = base_len - covered + body_len;
        while to_send > 0 {
            let len = to_send.min(parts.sent_len);
            assert!(len <= (10 * MIB).max((base_len + body_len).div_ceil(5_000)));
            lengths.push(len);
            to_send -= len;
        }
        lengths
    }

    #[test]
    fn equal_parts_copy_the_base_and_stay_few_for_a_short_tail() {
        assert_eq!(lengths(&Parts::equal(6 * MIB, 12 * MIB), 6 * MIB, 12 * MIB), [6 * MIB; 3]);
        assert_eq!(lengths(&Parts::equal(300 * MIB + 1, 9), 300 * MIB + 1, 9), [150 * MIB, 150 * MIB, 10]);
        assert_eq!(lengths(&Parts::equal(14, 0), 14, 0), [14]);
    }

    proptest! {
        #[test]
        fn parts_cover_the_object_within_the_limits_of_s3_and_r2(
            base_scale in 0..43u32, base_seed: u64, has_base: bool, body_scale in 0..43u32, body_seed: u64,
        ) {
            let base_len = if has_base { MIN_PART_LEN + base_seed % (1 << base_scale) } else { 0 };
            let body_len = body_seed % (1 << body_scale) + u64::from(!has_base);
            let cheapest = lengths(&Parts::cheapest(base_len, body_len), base_len, body_len);
            let equal = lengths(&Parts::equal(base_len, body_len), base_len, body_len);
            for lengths in [&cheapest, &equal] {
                prop_assert!(lengths.len() <= 10_000);
                prop_assert!(lengths.iter().all(|len| *len <= 5 << 30));
                prop_assert!(lengths.iter().rev().skip(1).all(|len| *len >= MIN_PART_LEN));
            }
            let (last, others) = equal.split_last().unwrap();
            prop_assert!(others.iter().all(|len| *len == equal[0] && len >= last));
        }
    }
}
