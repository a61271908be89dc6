//! Ways in for a fuzzer.

use crate::head::Head;
use crate::wal::format;

/// As a segment, and as one record's payload under checksums that hold.
pub fn wal(bytes: &[u8]) {
    let framed = format::frame([&[0; format::RECORD_HEADER_LEN], bytes].concat()).unwrap_or_default();
    for segment in [bytes, &[format::header(7), framed].concat()] {
        let mut head = Head::default();
        format::read(segment).records.into_iter().for_each(|record| drop(head.take_in(record)));
        head.each_sorted(|_| Ok::<_, ()>(())).ok();
    }
}
