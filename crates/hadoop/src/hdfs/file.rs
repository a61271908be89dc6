//! A file's blocks at one moment, the unfinished last one included.

use std::ops::Range;

use super::Hdfs;
use super::proto::{FileBlocks, LocatedBlock, TransferKey};
use crate::Error;

/// Passes over a block's replicas that may fail in a row without yielding a byte.
const FRUITLESS_ROUNDS: u32 = 2;

/// A file as it was when it was opened. It stays readable when the file grows or is renamed.
pub struct HdfsFile {
    hdfs: Hdfs,
    /// In file order, with no gaps.
    blocks: Vec<LocatedBlock>,
    transfer_key: Option<TransferKey>,
    is_being_written: bool,
}

impl HdfsFile {
    pub(super) async fn new(hdfs: Hdfs, file: FileBlocks) -> Result<Self, Error> {
        if file.encryption.is_some() {
            return Err(Error::Unsupported(
                "it is in an encryption zone, which howdah cannot decrypt; keep logs outside the zone".into(),
            ));
        }
        if file.erasure_coding.is_some() {
            return Err(Error::Unsupported(
                "it is erasure-coded, which howdah cannot read; set the directory's policy with \
                 `hdfs ec -setPolicy -replicate`"
                    .into(),
            ));
        }
        let mut blocks = file.blocks;
        if let Some(mut last) = file.last_block.filter(|_| !file.last_block_complete) {
            last.block.len = hdfs.0.datanodes.visible_len(&last).await?;
            blocks.retain(|block| block.offset < last.offset);
            blocks.push(last);
        }
        let transfer_key = hdfs.transfer_key().await?;
        Ok(Self { hdfs, blocks, transfer_key, is_being_written: file.under_construction })
    }

    /// The length that a reader may rely on: at least all that the writer had flushed.
    pub fn visible_len(&self) -> u64 {
        self.blocks.last().map_or(0, |last| last.offset + last.block.len)
    }

    /// Whether a writer holds the file, so that it can grow without its listing changing.
    pub fn is_being_written(&self) -> bool {
        self.is_being_written
    }

    /// Reads `range`, cut at [`Self::visible_len`], and checks HDFS's checksums.
    pub async fn read(&self, range: Range<u64>) -> Result<Vec<u8>, Error> {
        let len = range.end.min(self.visible_len()).saturating_sub(range.start);
        let mut bytes = Vec::with_capacity(usize::try_from(len).unwrap_or_default());
        for located in &self.blocks {
            let within = |position: u64| position.saturating_sub(located.offset).min(located.block.len);
            self.read_block(located, within(range.start)..within(range.end), &mut bytes).await?;
        }
        Ok(bytes)
    }

    async fn read_block(&self, located: &LocatedBlock, mut range: Range<u64>, out: &mut Vec<u8>) -> Result<(), Error> {
        let datanodes = &self.hdfs.0.datanodes;
        let mut fruitless = 0;
        while !range.is_empty() {
            let start = range.start;
            let mut causes = Vec::new();
            for node in located.replicas.iter().map(|replica| &replica.node) {
                let had = out.len();
                let outcome = datanodes.read(node, located, self.transfer_key.as_ref(), range.clone(), out).await;
                range.start += (out.len() - had) as u64;
                if range.is_empty() {
                    return Ok(());
                }
                let address = datanodes.address(node, node.transfer_port);
                causes.extend(outcome.err().map(|error| format!("{address}: {error}")));
            }
            fruitless = if range.start == start { fruitless + 1 } else { 0 };
            if fruitless == FRUITLESS_ROUNDS {
                let causes = if causes.is_empty() { "it has no live replica".to_owned() } else { causes.join(", ") };
                return Err(Error::Unreadable { block: located.block.id, causes });
            }
        }
        Ok(())
    }
}
