//! A compact list for the records of which a log can have millions.

use serde::{Deserialize, Serialize};

/// Records in postcard's encoding, one after the other. Small numbers take one byte each, so a task takes about
/// 130 bytes. A record is decoded whenever it is read, and may borrow its strings from the list.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct PackedList(#[serde(with = "serde_bytes")] Vec<u8>);

impl PackedList {
    pub fn push(&mut self, record: &impl Serialize) {
        self.0 = postcard::to_extend(record, std::mem::take(&mut self.0)).expect("a vector takes any record");
    }

    /// Decodes the record at an offset that [`Self::iter`] has returned. Returns `None` for one past the end.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, offset: usize) -> Option<T> {
        postcard::from_bytes(self.0.get(offset..)?).ok()
    }

    /// Decodes each record, and returns it with its offset.
    pub fn iter<'a, T: Deserialize<'a>>(&'a self) -> impl Iterator<Item = (usize, T)> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let offset = self.0.len() - rest.len();
            let (record, after_record) = postcard::take_from_bytes(rest).ok()?;
            rest = after_record;
            Some((offset, record))
        })
    }
}
