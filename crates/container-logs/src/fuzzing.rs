//! The entry point for the fuzzer, and a [`Source`] in memory that the tests use too.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::executor::block_on;

use crate::node_file::NodeFile;
use crate::source::Source;

/// Lists an aggregated file of either format, and reads its logs.
pub fn node_file(bytes: &[u8]) {
    let file = NodeFile { key: "host_8041".to_owned(), source: Arc::new(Bytes::copy_from_slice(bytes)) };
    block_on(async {
        // A few bytes of a valid compressed file can stand for many long logs, so the reading is cut off.
        for log in file.list(None).await.logs.iter().take(20) {
            log.read().take(20).count().await;
        }
    });
}

#[async_trait]
impl Source for Bytes {
    fn address(&self) -> String {
        "memory".to_owned()
    }

    fn len(&self) -> u64 {
        self.len() as u64
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes, archive::Error> {
        Ok(self.slice(range.start as usize..range.end as usize))
    }
}
