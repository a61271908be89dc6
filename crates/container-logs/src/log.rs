//! One log of one container, and the reading of its text.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::error::{Error, Fault};
use crate::ids::ContainerId;
use crate::reader::{Block, Compression, Reader, SMALL_READ};
use crate::source::Source;
use crate::tfile_encoding::ValueCursor;

/// A log file of a container, such as its `stderr`.
#[derive(Clone)]
pub struct ContainerLog {
    /// The container that wrote it.
    pub container: ContainerId,
    /// The file's name in the container's log directory. The user's program chose it.
    pub name: String,
    /// The host that the container ran on.
    pub host: String,
    /// The key of the file that holds it, below the folder of aggregated or of shipped logs.
    pub key: String,
    pub(crate) source: Arc<dyn Source>,
    /// The stretches of the text, in order. There are several only in an IFile with rolling aggregation.
    pub(crate) parts: Vec<Part>,
}

/// Where a stretch of a log's text lies in a file.
#[derive(Debug, Clone)]
pub(crate) struct Part {
    pub block: Block,
    /// How many decoded bytes of the block come before the text.
    pub offset: u64,
    pub len: u64,
    /// In a TFile, the position in the record's value at which the text starts. Elsewhere the text is the whole block.
    pub value: Option<ValueCursor>,
    /// Set if the block failed to decompress further on. The text may then be wrong, so reading it ends with this fault.
    pub damage: Option<Fault>,
}

impl ContainerLog {
    /// The length of the log's text in bytes.
    pub fn size(&self) -> u64 {
        self.parts.iter().fold(0, |size, part| size.saturating_add(part.len))
    }

    /// Reads the unmasked text in pieces. If the stream ends with an error, the text before it is incomplete or wrong.
    pub fn read(&self) -> impl Stream<Item = Result<Bytes, Error>> + Send + use<> {
        read_parts(self.source.clone(), self.parts.clone())
    }
}

impl Part {
    /// A part whose text fills `block`, and is `len` bytes long once it is decoded.
    pub fn whole(block: Block, len: u64) -> Self {
        Self { block, offset: 0, len, value: None, damage: None }
    }
}

pub(crate) fn read_parts(source: Arc<dyn Source>, parts: Vec<Part>) -> impl Stream<Item = Result<Bytes, Error>> + Send {
    let file = source.clone();
    stream::iter(parts)
        .then(move |part| PartReader::open(file.clone(), part))
        .map_ok(|reader| stream::try_unfold(reader, PartReader::next_piece))
        .try_flatten()
        .map_err(move |fault| source.error(fault))
}

/// Reads the text of one part.
struct PartReader {
    reader: Reader,
    /// Its `len` counts down as the text is read.
    part: Part,
}

impl PartReader {
    async fn open(source: Arc<dyn Source>, part: Part) -> Result<Self, Fault> {
        let mut reader = Reader::new(source);
        reader.enter(&part.block)?;
        if part.len > 0 {
            reader.skip(part.offset).await?;
        }
        Ok(Self { reader, part })
    }

    async fn next_piece(mut self) -> Result<Option<(Bytes, Self)>, Fault> {
        if self.part.len == 0 {
            // Reading to the end of a compressed block verifies its checksum. For a TFile, the listing has done that.
            let has_own_checksum = self.part.value.is_none() && self.part.block.compression == Compression::Zlib;
            if has_own_checksum && !self.reader.is_at_end().await? {
                return Err(Fault::Damaged("a log is longer than the index says"));
            }
            return self.part.damage.map_or(Ok(None), Err);
        }
        let max_len = self.part.len.min(SMALL_READ);
        let piece = match &mut self.part.value {
            Some(value) => value.piece(&mut self.reader, max_len).await?,
            None => self.reader.piece(max_len).await?,
        };
        self.part.len -= piece.len() as u64;
        Ok(Some((piece, self)))
    }
}
