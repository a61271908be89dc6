//! The stages that a point passes through, under one lock, so that a query finds it in one of them.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use bytes::Bytes;
use series::Report;
use tokio::sync::Notify;

use crate::MemoryLimits;
use crate::catalog::Catalog;
use crate::digests::Digests;
use crate::head::Head;
use crate::holdings::Archived;
use crate::outbox::Parcel;
use crate::peers::Peers;
use crate::table::DataFile;
use crate::wal::{Applier, Record, Sealed};

/// Other collectors catch up with the archive about as often as this one flushes.
const KEPT_DELIVERIES: usize = 8;

#[derive(Default)]
pub(crate) struct Shared {
    stages: RwLock<Stages>,
    pub catalog: RwLock<Catalog>,
    pub budget: MemoryLimits,
    /// By the posts that are under way.
    pub reserved_for_names: AtomicUsize,
    pub digests: Digests,
    pub head_is_full: Notify,
    pub peers: OnceLock<Peers>,
}

#[derive(Default)]
pub(crate) struct Stages {
    pub head: Head,
    /// Sealed and still in memory, oldest first.
    pub frozen: VecDeque<(Arc<Sealed>, Arc<Head>)>,
    /// In the outbox, oldest first.
    pub packed: VecDeque<Arc<Batch>>,
    /// The last few that were committed, each with a version of the table that has it. Oldest first.
    pub delivered: VecDeque<(u64, Arc<Batch>)>,
    /// This version of the table has all of this collector's points that are in no stage above.
    pub settled_version: u64,
    pub archived: Arc<Archived>,
}

/// What one part of the WAL adds to the tables.
pub(crate) struct Batch {
    pub sealed: Arc<Sealed>,
    pub parcels: Vec<Parcel>,
    pub containers: Option<(DataFile, Bytes)>,
}

impl Shared {
    pub fn new(budget: MemoryLimits) -> Self {
        Self { budget, ..Self::default() }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Stages> {
        self.stages.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, Stages> {
        self.stages.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read_catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        self.catalog.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write_catalog(&self) -> RwLockWriteGuard<'_, Catalog> {
        self.catalog.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn observe(&self, reports: &[Report]) {
        if !reports.is_empty() {
            let mut catalog = self.write_catalog();
            reports.iter().for_each(|report| catalog.observe(report));
        }
    }
}

impl Stages {
    pub fn heads(&self) -> impl Iterator<Item = &Head> {
        self.frozen.iter().map(|(_, head)| &**head).chain([&self.head])
    }

    /// Those that `version` of the table may lack.
    pub fn batches_after(&self, version: u64) -> impl Iterator<Item = &Arc<Batch>> {
        self.delivered.iter().filter(move |(has_it, _)| *has_it > version).map(|(_, batch)| batch).chain(&self.packed)
    }

    /// The oldest packed batch is in the archive, as queries see it.
    pub fn deliver(&mut self) {
        self.delivered.extend(self.packed.pop_front().map(|batch| (self.archived.version, batch)));
        if self.delivered.len() > KEPT_DELIVERIES {
            self.settled_version = self.delivered.pop_front().map_or(0, |(version, _)| version);
        }
    }
}

impl Applier for Arc<Shared> {
    fn apply(&self, record: Record) {
        let news = self.write().head.take_in(record);
        self.observe(&news);
    }

    fn end_commit(&self) {
        // It is sealed without waiting for its minute to end.
        if self.read().head.size() >= self.budget.share() {
            self.head_is_full.notify_waiters();
        }
    }

    fn seal(&self, sealed: Sealed) {
        let mut stages = self.write();
        let head = std::mem::take(&mut stages.head);
        stages.frozen.push_back((Arc::new(sealed), Arc::new(head)));
    }
}
