//! The body of a write, which is read from a source file and checked so that two files are never spliced together.

use archive::{Body, Error};
use async_trait::async_trait;
use bytes::Bytes;

use crate::file::{SourceFile, WriteState, changed_while_read};
use crate::fingerprint::{Edges, Fingerprint, RunningChecksum};
use crate::throttle::Permit;

/// The bytes of `file` from where `checksum` ends up to `end`.
pub(super) struct CheckedBody<'a> {
    pub file: &'a dyn SourceFile,
    pub path: &'a str,
    pub permit: &'a Permit,
    /// Covers all bytes before the next one to send.
    pub checksum: RunningChecksum,
    pub end: u64,
    /// When archived bytes are sent again, they are compared with this on the way. It becomes `None` once they match.
    pub must_match: Option<Fingerprint>,
    /// Is set if they do not match, which means that the file was replaced.
    pub is_replaced: bool,
}

#[async_trait]
impl Body for CheckedBody<'_> {
    fn remaining(&self) -> u64 {
        self.end - self.checksum.len()
    }

    async fn next(&mut self, len: u64) -> Result<Bytes, Error> {
        self.permit.wait_for_bandwidth(len).await;
        let start = self.checksum.len();
        let bytes = self.file.read(start..start + len).await?;
        // A local file may be rewritten at any moment, so the bytes before these are checked again after the read.
        let may_be_rewritten = start > 0 && self.file.write_state() == WriteState::Unknown;
        if may_be_rewritten && Edges::read(self.file, start).await? != *self.checksum.edges() {
            return Err(changed_while_read(self.path));
        }

        let mut not_yet_summed = &bytes[..];
        if let Some(archived) = self.must_match.take_if(|archived| archived.len <= start + len) {
            let (old, new) = bytes.split_at((archived.len - start) as usize);
            self.checksum.push(old);
            if self.checksum.fingerprint() != archived {
                self.is_replaced = true;
                return Err(changed_while_read(self.path));
            }
            not_yet_summed = new;
        }
        self.checksum.push(not_yet_summed);
        Ok(bytes)
    }
}
