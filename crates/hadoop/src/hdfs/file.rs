//! Reads an opened file block by block, moving to another replica when one fails.

use std::ops::Range;
use std::sync::Arc;

use super::datanode::DataNodes;
use super::namenode::NameNodes;
use super::proto::{FileBlocks, LocatedBlock, TransferKey};
use crate::error::Error;

/// A block is unreadable once this many rounds over all its replicas in a row have yielded no byte.
const MAX_FAILED_ROUNDS: u32 = 2;

/// A file as it was when it was opened. It stays readable when the file grows or is renamed.
pub struct HdfsFile {
    datanodes: Arc<DataNodes>,
    /// The blocks in file order, with no gaps. They include an unfinished last block.
    blocks: Vec<LocatedBlock>,
    transfer_key: Option<TransferKey>,
    is_being_written: bool,
}

impl HdfsFile {
    /// Completes the NameNode's list of blocks with the length of an unfinished last block, which DataNodes know.
    pub(super) async fn open(
        file: FileBlocks,
        namenodes: &NameNodes,
        datanodes: Arc<DataNodes>,
    ) -> Result<Self, Error> {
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
            last.block.len = datanodes.visible_len(&last).await?;
            blocks.retain(|block| block.offset < last.offset);
            blocks.push(last);
        }
        let transfer_key = namenodes.transfer_key().await?;
        Ok(Self { datanodes, blocks, transfer_key, is_being_written: file.under_construction })
    }

    /// Returns the length that can be read. It covers all that the writer had flushed when the file was opened.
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

    /// Appends `range` of one block to `out`. When a replica fails midway, the next one resumes where it stopped.
    async fn read_block(&self, located: &LocatedBlock, mut range: Range<u64>, out: &mut Vec<u8>) -> Result<(), Error> {
        let datanodes = &self.datanodes;
        let mut failed_rounds = 0;
        while !range.is_empty() {
            let start = range.start;
            let mut causes = Vec::new();
            for node in located.replicas.iter().map(|replica| &replica.node) {
                let len_before = out.len();
                let outcome = datanodes.read(node, located, self.transfer_key.as_ref(), range.clone(), out).await;
                range.start += (out.len() - len_before) as u64;
                if range.is_empty() {
                    return Ok(());
                }
                let address = datanodes.address(node, node.transfer_port);
                causes.extend(outcome.err().map(|error| format!("{address}: {error}")));
            }
            failed_rounds = if range.start == start { failed_rounds + 1 } else { 0 };
            if failed_rounds == MAX_FAILED_ROUNDS {
                let causes = if causes.is_empty() { "it has no live replica".to_owned() } else { causes.join(", ") };
                return Err(Error::Unreadable { block: located.block.id, causes });
            }
        }
        Ok(())
    }
}
