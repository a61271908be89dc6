//! Parses and verifies the packets in which a DataNode sends a block.
//!
//! ```text
//! u32 body length + 4 | u16 header length | header | a u32 checksum per chunk | data
//! ```

use std::io;
use std::ops::Range;

use bytes::Buf;
use prost::Message;

use super::proto::{ChecksumScheme, PacketHeader};

/// The length of the two numbers that start a packet.
pub(super) const PREFIX_LEN: usize = 6;

/// A packet whose checksums have been verified.
pub(super) struct Packet<'a> {
    offset_in_block: u64,
    data: &'a [u8],
    pub is_last: bool,
}

/// Returns the lengths of the header and of the body that follow `prefix`.
pub(super) fn lengths(mut prefix: &[u8]) -> io::Result<(usize, usize)> {
    let body_len = (prefix.try_get_u32()? as usize).checked_sub(4).ok_or_else(malformed)?;
    Ok((prefix.try_get_u16()?.into(), body_len))
}

impl<'a> Packet<'a> {
    /// Parses the header and the body in `bytes`, and checks the data against its checksums.
    pub fn verify(bytes: &'a [u8], header_len: usize, scheme: &ChecksumScheme) -> io::Result<Self> {
        let (header, body) = bytes.split_at_checked(header_len).ok_or_else(malformed)?;
        let header = PacketHeader::decode(header)?;
        let data_len = usize::try_from(header.data_len).map_err(|_| malformed())?;
        let (checksums, data) = body.split_at(body.len().checked_sub(data_len).ok_or_else(malformed)?);
        let offset_in_block = u64::try_from(header.offset_in_block).map_err(|_| malformed())?;
        let packet = Self { offset_in_block, data, is_last: header.is_last };

        // HDFS numbers its checksum types NULL, CRC32 and CRC32C.
        let checksum: fn(&[u8]) -> u32 = match scheme.algorithm {
            0 => return Ok(packet),
            1 => crc_fast::crc32_iso_hdlc,
            2 => crc_fast::crc32_iscsi,
            other => return Err(io::Error::other(format!("unknown checksum type {other}"))),
        };
        let chunk_len = scheme.chunk_len as usize;
        if chunk_len == 0 || checksums.len() != data.len().div_ceil(chunk_len) * 4 {
            return Err(malformed());
        }
        let mut pairs = data.chunks(chunk_len).zip(checksums.chunks(4));
        if pairs.any(|(chunk, stored)| checksum(chunk).to_be_bytes() != stored) {
            return Err(io::Error::other(format!("wrong checksum near byte {offset_in_block} of the block")));
        }
        Ok(packet)
    }

    /// Returns the bytes at the start of the range `wanted` of the block, as far as this packet has them.
    ///
    /// DataNodes send whole chunks, so a packet may begin before the range and end after it.
    pub fn bytes_in(&self, wanted: &Range<u64>) -> io::Result<&'a [u8]> {
        if wanted.is_empty() || self.data.is_empty() {
            return Ok(&[]);
        }
        let skip =
            wanted.start.checked_sub(self.offset_in_block).ok_or_else(|| io::Error::other("a packet is missing"))?;
        let clip = |position: u64| usize::try_from(position).map_or(self.data.len(), |at| at.min(self.data.len()));
        Ok(&self.data[clip(skip)..clip(wanted.end - self.offset_in_block)])
    }
}

fn malformed() -> io::Error {
    io::Error::other("malformed packet")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SCHEME: ChecksumScheme = ChecksumScheme { algorithm: 2, chunk_len: 16 };

    fn encode(offset_in_block: i64, data: &[u8]) -> (Vec<u8>, usize) {
        let header = PacketHeader { offset_in_block, is_last: false, data_len: data.len().try_into().unwrap() };
        let checksums: Vec<u8> = data.chunks(16).flat_map(|chunk| crc_fast::crc32_iscsi(chunk).to_be_bytes()).collect();
        ([&header.encode_to_vec(), &checksums, data].concat(), header.encoded_len())
    }

    proptest! {
        #[test]
        fn yields_exactly_the_wanted_bytes(data: Vec<u8>, skip in 0..120usize, len in 0..120usize) {
            let (bytes, header_len) = encode(1000, &data);
            let start = 1000 + skip as u64;
            let part = Packet::verify(&bytes, header_len, &SCHEME)?.bytes_in(&(start..start + len as u64))?;
            prop_assert_eq!(part, data.iter().copied().skip(skip).take(len).collect::<Vec<_>>());
        }

        #[test]
        fn a_flipped_bit_is_refused(data in prop::collection::vec(any::<u8>(), 1..99), at: prop::sample::Index, bit in 0..8u8) {
            let (mut bytes, header_len) = encode(0, &data);
            let body = &mut bytes[header_len..];
            body[at.index(body.len())] ^= 1u8 << bit;
            prop_assert!(Packet::verify(&bytes, header_len, &SCHEME).is_err());
        }

        #[test]
        fn a_cut_packet_is_refused(data in prop::collection::vec(any::<u8>(), 1..99), at: prop::sample::Index) {
            let (bytes, header_len) = encode(0, &data);
            prop_assert!(Packet::verify(&bytes[..at.index(bytes.len())], header_len, &SCHEME).is_err());
        }
    }

    #[test]
    fn a_gap_is_refused() {
        let (bytes, header_len) = encode(512, b"later");
        assert!(Packet::verify(&bytes, header_len, &SCHEME).unwrap().bytes_in(&(0..600)).is_err());
    }
}
