//! Reads one block of a file from front to back, and decompresses it on the way.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress, Status};

use crate::error::Fault;
use crate::source::Source;

/// The size of the first request at a new position in the file, and of a decompressed piece.
pub(crate) const SMALL_READ: u64 = 64 * 1024;
/// Requests double up to this size while they follow one another.
pub(crate) const LARGE_READ: u64 = 4 * 1024 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compression {
    None,
    /// Hadoop calls it `gz`, but writes zlib streams and not gzip.
    Zlib,
}

/// A range of a file that is compressed as a unit.
#[derive(Debug, Clone)]
pub(crate) struct Block {
    pub range: Range<u64>,
    pub compression: Compression,
}

/// Reads the decoded bytes of the block that it has [entered](Self::enter) last.
pub(crate) struct Reader {
    file: BufferedFile,
    /// The bytes of the block that are not yet decoded.
    rest: Range<u64>,
    inflater: Option<Decompress>,
    /// Decoded bytes that the caller has not yet taken.
    decoded: Bytes,
    /// How many decoded bytes of the block the caller has taken or skipped.
    position: u64,
}

/// A file, and the bytes of it that were fetched last.
struct BufferedFile {
    source: Arc<dyn Source>,
    start: u64,
    bytes: Bytes,
}

impl Compression {
    pub fn named(name: &str) -> Result<Self, Fault> {
        match name {
            "none" => Ok(Self::None),
            "gz" => Ok(Self::Zlib),
            "lzo" => Err(Fault::Compression(name.to_owned())),
            _ => Err(Fault::Damaged("it names a compression that Hadoop does not have")),
        }
    }
}

impl Block {
    pub fn plain(range: Range<u64>) -> Self {
        Self { range, compression: Compression::None }
    }
}

impl Reader {
    pub fn new(source: Arc<dyn Source>) -> Self {
        let file = BufferedFile { source, start: 0, bytes: Bytes::new() };
        Self { file, rest: 0..0, inflater: None, decoded: Bytes::new(), position: 0 }
    }

    pub fn file_len(&self) -> u64 {
        self.file.source.len()
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Goes to the start of `block`.
    pub fn enter(&mut self, block: &Block) -> Result<(), Fault> {
        if block.range.start > block.range.end || block.range.end > self.file_len() {
            return Err(Fault::Damaged("its index points outside the file"));
        }
        self.rest = block.range.clone();
        self.inflater = (block.compression == Compression::Zlib).then(|| Decompress::new(true));
        self.decoded.clear();
        self.position = 0;
        Ok(())
    }

    /// Whether the block has ended. If it is compressed, its checksum has then been checked.
    pub async fn is_at_end(&mut self) -> Result<bool, Fault> {
        self.decode(1).await?;
        Ok(self.decoded.is_empty())
    }

    /// Reads at least one byte and at most `max_len`, which must not be 0.
    pub async fn piece(&mut self, max_len: u64) -> Result<Bytes, Fault> {
        self.decode(max_len).await?;
        if self.decoded.is_empty() {
            return Err(Fault::Cut);
        }
        let len = max_len.min(self.decoded.len() as u64);
        self.position += len;
        Ok(self.decoded.split_to(len as usize))
    }

    /// Reads exactly `len` bytes into memory, so the caller must bound `len`.
    pub async fn bytes(&mut self, len: u64) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < len {
            bytes.extend_from_slice(&self.piece(len - bytes.len() as u64).await?);
        }
        Ok(bytes)
    }

    /// Reads exactly the bytes of `range`, as they are in the file. This leaves the current block.
    pub async fn bytes_at(&mut self, range: Range<u64>) -> Result<Vec<u8>, Fault> {
        self.enter(&Block::plain(range.clone()))?;
        self.bytes(range.end - range.start).await
    }

    /// Reads an unsigned big-endian number of `len` bytes, at most 8.
    pub async fn number(&mut self, len: u64) -> Result<u64, Fault> {
        Ok(big_endian(&self.bytes(len).await?))
    }

    /// Skips `len` bytes. Bytes that are not compressed are not even fetched.
    pub async fn skip(&mut self, mut len: u64) -> Result<(), Fault> {
        while len > 0 {
            if self.inflater.is_none() && self.decoded.is_empty() {
                if len > self.rest.end - self.rest.start {
                    return Err(Fault::Cut);
                }
                self.rest.start += len;
                self.position += len;
                break;
            }
            len -= self.piece(len).await?.len() as u64;
        }
        Ok(())
    }

    /// Refills `decoded` if it is empty. It stays empty only at the end of the block.
    async fn decode(&mut self, wanted_len: u64) -> Result<(), Fault> {
        // Parsing and decompressing what was fetched can take long, and must not hold up the server's other tasks.
        tokio::task::coop::consume_budget().await;
        if !self.decoded.is_empty() {
            return Ok(());
        }
        let Some(inflater) = &mut self.inflater else {
            self.decoded = self.file.leading_bytes(&self.rest, wanted_len).await?;
            self.rest.start += self.decoded.len() as u64;
            return Ok(());
        };
        let mut output = Vec::with_capacity(SMALL_READ as usize);
        while output.is_empty() {
            let taken_before = inflater.total_in();
            let is_between_streams = taken_before == 0;
            if self.rest.is_empty() && is_between_streams {
                break;
            }
            let input = self.file.leading_bytes(&self.rest, SMALL_READ).await?;
            let status = inflater
                .decompress_vec(&input, &mut output, FlushDecompress::None)
                .map_err(|_| Fault::Damaged("a block cannot be decompressed"))?;
            let taken = inflater.total_in() - taken_before;
            self.rest.start += taken;
            if status == Status::StreamEnd {
                // Hadoop begins a new stream after each flush.
                inflater.reset(true);
            } else if taken == 0 && output.is_empty() {
                return Err(Fault::Cut);
            }
            tokio::task::coop::consume_budget().await;
        }
        self.decoded = output.into();
        Ok(())
    }
}

impl BufferedFile {
    /// Returns the first bytes of `range`: at least one, unless the range is empty. If they are not at hand, it fetches
    /// `wanted_len` bytes or more, up to [`LARGE_READ`].
    async fn leading_bytes(&mut self, range: &Range<u64>, wanted_len: u64) -> Result<Bytes, Fault> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let buffered = self.start..self.start + self.bytes.len() as u64;
        if !buffered.contains(&range.start) {
            let read_ahead = if range.start == buffered.end { 2 * self.bytes.len() as u64 } else { 0 };
            let len = wanted_len.max(read_ahead).clamp(SMALL_READ, LARGE_READ);
            self.bytes = self.source.read(range.start..self.source.len().min(range.start + len)).await?;
            self.start = range.start;
        }
        let mut bytes = self.bytes.clone();
        bytes.advance((range.start - self.start) as usize);
        bytes.truncate((range.end - range.start) as usize);
        if bytes.is_empty() { Err(Fault::Cut) } else { Ok(bytes) }
    }
}

pub(crate) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
