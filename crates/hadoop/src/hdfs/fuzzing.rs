//! Entry points for the fuzzer.

use super::packet::{self, PREFIX_LEN, Packet};
use super::proto::ChecksumScheme;

/// Parses `bytes` as a packet, and checks that it yields no more than was asked for.
///
/// The first four bytes give the type of checksum, the length of a chunk, and the start and length of the wanted range.
pub fn packets(bytes: &[u8]) {
    let Some(([algorithm, chunk_len, start, len], rest)) = bytes.split_first_chunk() else { return };
    let scheme = ChecksumScheme { algorithm: (*algorithm).into(), chunk_len: (*chunk_len).into() };
    let Some((prefix, rest)) = rest.split_at_checked(PREFIX_LEN) else { return };
    let Ok((header_len, body_len)) = packet::lengths(prefix) else { return };
    let wanted = u64::from(*start)..u64::from(*start) + u64::from(*len);
    let packet = Packet::verify(&rest[..rest.len().min(header_len + body_len)], header_len, &scheme);
    assert!(packet.and_then(|packet| packet.bytes_in(&wanted)).unwrap_or_default().len() <= usize::from(*len));
}
