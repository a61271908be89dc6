//! Checksums that tell whether a file still begins with the bytes that were archived.

use archive::Error;
use crc_fast::{CrcAlgorithm, Digest};

use crate::file::ReadAt;

const EDGE_LEN: usize = 4096;
const PIECE_LEN: u64 = 1024 * 1024;

/// Identifies the first `len` bytes of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    pub len: u64,
    /// The CRC-64/NVME of all those bytes.
    pub whole: u64,
    /// The CRC-64/NVME of their first and last 4 KiB, which can be checked at the same cost for a file of any length.
    pub edges: u64,
}

/// Computes a [`Fingerprint`] from bytes that are pushed in order.
#[derive(Default)]
pub(crate) struct RunningChecksum {
    len: u64,
    whole: u64,
    edges: Edges,
}

/// The first and the last 4 KiB of a run of bytes. They overlap if it is short.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Edges {
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl Edges {
    /// Reads the edges of the first `len` bytes of `file`.
    pub async fn read(file: &dyn ReadAt, len: u64) -> Result<Self, Error> {
        let mut edges = Self::default();
        let edge_len = EDGE_LEN as u64;
        if len <= 2 * edge_len {
            edges.push(&file.read(0..len).await?);
        } else {
            edges.push(&file.read(0..edge_len).await?);
            edges.push(&file.read(len - edge_len..len).await?);
        }
        Ok(edges)
    }

    pub fn checksum(&self) -> u64 {
        crc_fast::crc64_nvme(&[&self.head[..], &self.tail].concat())
    }

    fn push(&mut self, bytes: &[u8]) {
        self.head.extend(bytes.iter().take(EDGE_LEN - self.head.len()));
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(EDGE_LEN)..]);
        self.tail.drain(..self.tail.len().saturating_sub(EDGE_LEN));
    }
}

impl RunningChecksum {
    /// Returns a checksum that continues `known`, or `None` if the edges of `file` do not match it. Reads at most 8
    /// KiB.
    pub async fn resume_by_edges(file: &dyn ReadAt, known: Fingerprint) -> Result<Option<Self>, Error> {
        let edges = Edges::read(file, known.len).await?;
        Ok((edges.checksum() == known.edges).then_some(Self { len: known.len, whole: known.whole, edges }))
    }

    /// Returns a checksum that continues `known`, or `None` if `file` does not begin with those bytes. Reads them all.
    pub async fn resume_by_all_bytes(file: &dyn ReadAt, known: Fingerprint) -> Result<Option<Self>, Error> {
        let checksum = Self::default().read_to(file, known.len).await?;
        Ok((checksum.fingerprint() == known).then_some(checksum))
    }

    /// Pushes the bytes of `file` from the current length up to `len`.
    pub async fn read_to(mut self, file: &dyn ReadAt, len: u64) -> Result<Self, Error> {
        while self.len < len {
            self.push(&file.read(self.len..len.min(self.len + PIECE_LEN)).await?);
        }
        Ok(self)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        // This CRC's running state is the complement of its result.
        let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc64Nvme, !self.whole);
        digest.update(bytes);
        self.whole = digest.finalize();
        self.len += bytes.len() as u64;
        self.edges.push(bytes);
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn edges(&self) -> &Edges {
        &self.edges
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint { len: self.len, whole: self.whole, edges: self.edges.checksum() }
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use futures::executor::block_on;
    use proptest::prelude::*;

    use super::*;

    fn content() -> impl Strategy<Value = Bytes> {
        prop::collection::vec(any::<u8>(), 1..14_000).prop_map(Bytes::from)
    }

    fn fingerprint(bytes: &[u8]) -> Fingerprint {
        let mut checksum = RunningChecksum::default();
        checksum.push(bytes);
        checksum.fingerprint()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn a_resumed_checksum_equals_one_made_at_once(bytes in content(), cut: prop::sample::Index) {
            let known = fingerprint(&bytes[..cut.index(bytes.len())]);
            let resumed = block_on(RunningChecksum::resume_by_edges(&bytes, known))?.unwrap();
            let whole = block_on(resumed.read_to(&bytes, bytes.len() as u64))?.fingerprint();
            prop_assert_eq!(whole, fingerprint(&bytes));
            prop_assert_eq!(whole.whole, crc_fast::crc64_nvme(&bytes));
        }

        #[test]
        fn all_bytes_show_any_change_and_edges_one_near_an_end(bytes in content(), at: prop::sample::Index) {
            let known = fingerprint(&bytes);
            let at = at.index(bytes.len());
            let mut changed = bytes.to_vec();
            changed[at] ^= 1;
            let changed = Bytes::from(changed);
            prop_assert!(block_on(RunningChecksum::resume_by_all_bytes(&changed, known))?.is_none());
            let is_near_an_end = at < EDGE_LEN || at + EDGE_LEN >= bytes.len();
            prop_assert_eq!(block_on(RunningChecksum::resume_by_edges(&changed, known))?.is_none(), is_near_an_end);
        }
    }
}
