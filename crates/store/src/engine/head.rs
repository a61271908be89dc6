//! The head holds in memory the records that are in the WAL and in no Parquet file yet.
//!
//! How a head indexes its records is up to the data model. This file only deals with its life cycle, and knows
//! nothing about tables.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::engine::wal::{Record, SealedSegments};

/// The in-memory form of some WAL records.
pub(crate) trait Head: Default + Send + Sync + 'static {
    type Record: Record;
    /// What the data model wants to know about an insert, such as the series that were new to this head.
    type Inserted;

    fn insert(&mut self, record: Self::Record) -> Self::Inserted;

    /// An estimate of the head's memory, in bytes.
    fn size(&self) -> usize;
}

/// The head that takes new records, and the earlier ones that wait to be written as Parquet.
#[derive(Default)]
pub(crate) struct Heads<H> {
    pub active: H,
    /// Oldest first, each with the segments that hold the same records.
    pub frozen: VecDeque<(Arc<SealedSegments>, Arc<H>)>,
}

impl<H: Head> Heads<H> {
    /// Freezes the active head, whose records are those of `sealed`, and begins an empty one.
    pub fn freeze(&mut self, sealed: SealedSegments) {
        let head = std::mem::take(&mut self.active);
        self.frozen.push_back((Arc::new(sealed), Arc::new(head)));
    }

    /// All heads, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &H> {
        self.frozen.iter().map(|(_, head)| &**head).chain([&self.active])
    }
}
