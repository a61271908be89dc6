//! Entry points for the fuzzer.

use crate::engine::head::Head;
use crate::engine::wal::format;
use crate::points::head::PointsHead;

/// Replays `bytes` twice: as a whole WAL segment, and as the payload of one record whose checksums are valid.
pub fn wal(bytes: &[u8]) {
    let record = format::fill_in_record_header([&[0; format::RECORD_HEADER_LEN], bytes].concat()).unwrap_or_default();
    for segment in [bytes, &[format::encode_header(7), record].concat()] {
        let mut head = PointsHead::default();
        for record in format::decode(segment).records {
            head.insert(record);
        }
        head.for_each_sorted(|_| Ok::<_, ()>(())).ok();
    }
}
