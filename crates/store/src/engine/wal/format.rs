//! The bytes of a WAL segment. `docs/formats.md` draws them.
//!
//! A segment is a header followed by records. Each record is its payload's length, a checksum of that length, a
//! checksum of the payload, and the payload, which is a [`Record`] in postcard's encoding.

use std::io;
use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

const MAGIC: &[u8; 8] = b"HOWDAHWL";
/// A new kind of record needs a new version, because an older howdah would take the record for damage.
/// Version 2 has labelled samples, and is otherwise the same as version 1.
pub(super) const VERSION: u32 = 2;
pub(crate) const HEADER_LEN: usize = 32;
pub(crate) const RECORD_HEADER_LEN: usize = 12;

/// What one request adds to the WAL. Tables that share a WAL use an enum with a variant for each.
pub(crate) trait Record: Serialize + DeserializeOwned + Send + 'static {
    /// Whether a decoded record is safe to apply. One that is not counts as damage.
    fn is_consistent(&self) -> bool;

    /// The time of the record's newest row. It tells the operator roughly which data a damaged segment has lost.
    fn newest_ms(&self) -> Option<i64>;
}

/// The header of a segment.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Header {
    pub version: u32,
    /// The id of the process that wrote the segment.
    pub writer: u128,
}

/// What could be read of a segment.
#[derive(Debug, PartialEq)]
pub(crate) struct Contents<R> {
    /// `None` if the header is damaged.
    pub header: Option<Header>,
    pub records: Vec<R>,
    /// The number of unreadable bytes. A torn last record is not counted, because it was never acknowledged.
    pub damaged_len: usize,
    /// The indices in `records` of the first record after the first damage, and of the first after the last.
    pub damaged_at: Range<usize>,
    /// The length of a last record that a crash has cut short.
    pub torn_len: usize,
    /// The offset at which the last whole record ends.
    pub end: usize,
}

impl<R> Contents<R> {
    /// Takes into account that the first `len` bytes were acknowledged. If some of them are missing, that is damage
    /// and not a torn write.
    pub fn require_len(&mut self, len: usize) {
        if len > self.end {
            self.add_damage(len - self.end);
            self.torn_len = 0;
        }
    }

    fn add_damage(&mut self, len: usize) {
        if self.damaged_len == 0 {
            self.damaged_at.start = self.records.len();
        }
        self.damaged_at.end = self.records.len();
        self.damaged_len += len;
    }
}

impl<R> Default for Contents<R> {
    fn default() -> Self {
        Self { header: None, records: Vec::new(), damaged_len: 0, damaged_at: 0..0, torn_len: 0, end: 0 }
    }
}

pub(crate) fn encode_header(writer: u128) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &writer.to_le_bytes()].concat();
    bytes.extend(checksum(&bytes));
    bytes
}

pub(crate) fn encode_record(record: &impl Record) -> io::Result<Vec<u8>> {
    // The zeros reserve room for the record's header, which saves copying the payload.
    let bytes = postcard::to_stdvec(&([0_u8; RECORD_HEADER_LEN], record)).map_err(io::Error::other)?;
    fill_in_record_header(bytes)
}

/// Overwrites the first [`RECORD_HEADER_LEN`] bytes with the header for the payload that follows them.
pub(crate) fn fill_in_record_header(mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    let (header, payload) = bytes.split_at_mut(RECORD_HEADER_LEN);
    let len = u32::try_from(payload.len()).map_err(io::Error::other)?.to_le_bytes();
    // The length has a checksum of its own, so that a reader can find the next record after damage.
    header.copy_from_slice([len, checksum(&len), checksum(payload)].as_flattened());
    Ok(bytes)
}

/// Reads every intact record of a segment, and skips over damage. A segment of a newer version yields only its header.
pub(crate) fn decode<R: Record>(bytes: &[u8]) -> Contents<R> {
    let Some(mut rest) = bytes.get(HEADER_LEN..) else { return Contents::default() };
    let mut contents = Contents { header: decode_header(bytes), ..Contents::default() };
    if contents.header.is_some_and(|header| header.version > VERSION) {
        return contents;
    }
    while let Some((header, after_header)) = rest.split_first_chunk::<RECORD_HEADER_LEN>() {
        let [len, len_checksum, payload_checksum] =
            [0, 4, 8].map(|at| [header[at], header[at + 1], header[at + 2], header[at + 3]]);
        // Four bytes of 0xff are their own checksum, so a stretch of them would pass for a header.
        if checksum(&len) != len_checksum || len == [0xff; 4] {
            // After a power cut, a file may end in zeros that were never written.
            let Some(zeros) = rest.iter().position(|byte| *byte != 0) else { break };
            // Look for a header at the next byte. A length may begin with three zeros, but not with more.
            let skipped = zeros.saturating_sub(3).max(1);
            contents.add_damage(skipped);
            rest = &rest[skipped..];
            continue;
        }
        let payload_len = u32::from_le_bytes(len) as usize;
        let Some((payload, after_payload)) = after_header.split_at_checked(payload_len) else { break };
        match decode_payload(payload, payload_checksum) {
            Some(record) => contents.records.push(record),
            None => contents.add_damage(RECORD_HEADER_LEN + payload_len),
        }
        rest = after_payload;
    }
    contents.torn_len = if rest.iter().all(|byte| *byte == 0) { 0 } else { rest.len() };
    contents.end = bytes.len() - rest.len();
    contents
}

/// Decodes the header at the start of `segment`, or returns `None` if it is incomplete or damaged.
pub(super) fn decode_header(segment: &[u8]) -> Option<Header> {
    let (fields, stored_checksum) = segment.first_chunk::<HEADER_LEN>()?.split_last_chunk()?;
    let (version, writer) = fields.strip_prefix(MAGIC)?.split_first_chunk()?;
    let header = Header { version: u32::from_le_bytes(*version), writer: u128::from_le_bytes(writer.try_into().ok()?) };
    (checksum(fields) == *stored_checksum).then_some(header)
}

fn decode_payload<R: Record>(payload: &[u8], stored_checksum: [u8; 4]) -> Option<R> {
    if checksum(payload) != stored_checksum {
        return None;
    }
    postcard::from_bytes(payload).ok().filter(R::is_consistent)
}

pub(super) fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).to_le_bytes()
}
