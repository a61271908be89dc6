//! The bytes of a source on their way out, checked so that two files are never spliced together.

use archive::{Body, Error};
use async_trait::async_trait;
use bytes::Bytes;

use crate::fingerprint::{Edges, Fingerprint, Tally};
use crate::lanes::Turn;
use crate::source::{SourceFile, Writer, changed_meanwhile};

pub(crate) struct Tail<'a> {
    pub file: &'a dyn SourceFile,
    pub path: &'a str,
    pub turn: &'a Turn,
    /// Of all bytes before the next one to send.
    pub tally: Tally,
    pub end: u64,
    /// When archived bytes are sent again, they are compared on the way. `None` once they match.
    pub must_match: Option<Fingerprint>,
    /// Set when they do not.
    pub is_replaced: bool,
}

#[async_trait]
impl Body for Tail<'_> {
    fn remaining(&self) -> u64 {
        self.end - self.tally.len()
    }

    async fn next(&mut self, len: u64) -> Result<Bytes, Error> {
        self.turn.admit(len).await;
        let start = self.tally.len();
        let bytes = self.file.read(start..start + len).await?;
        // Checked after the read, since a local file may be rewritten at any moment.
        let may_be_rewritten = start > 0 && self.file.writer() == Writer::Unknown;
        if may_be_rewritten && Edges::read(self.file, start).await? != *self.tally.edges() {
            return Err(changed_meanwhile(self.path));
        }

        let mut unseen = &bytes[..];
        if let Some(archived) = self.must_match.take_if(|archived| archived.len <= start + len) {
            let (old, new) = bytes.split_at((archived.len - start) as usize);
            self.tally.push(old);
            if self.tally.fingerprint() != archived {
                self.is_replaced = true;
                return Err(changed_meanwhile(self.path));
            }
            unseen = new;
        }
        self.tally.push(unseen);
        Ok(bytes)
    }
}
