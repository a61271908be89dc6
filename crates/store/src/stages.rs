//! The stages that a point passes through, under one lock, so that a query finds it in one of them.

use std::collections::VecDeque;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use series::Report;
use tokio::sync::Notify;

use crate::catalog::Catalog;
use crate::head::Head;
use crate::outbox::Parcel;
use crate::points_table::PointsFile;
use crate::wal::{Applier, Sealed};

/// A head of this size is sealed without waiting for its minute to end.
pub(crate) const FULL_HEAD_SIZE: usize = 128 * 1024 * 1024;

#[derive(Default)]
pub(crate) struct Shared {
    stages: RwLock<Stages>,
    pub catalog: RwLock<Catalog>,
    pub head_is_full: Notify,
}

#[derive(Default)]
pub(crate) struct Stages {
    pub head: Head,
    /// Sealed and still in memory, oldest first.
    pub frozen: VecDeque<(Arc<Sealed>, Arc<Head>)>,
    /// In the outbox, oldest first.
    pub packed: VecDeque<Arc<Batch>>,
    pub archived: Arc<[PointsFile]>,
}

/// What one commit adds to the table.
pub(crate) struct Batch {
    pub sealed: Arc<Sealed>,
    pub parcels: Vec<Parcel>,
}

impl Shared {
    pub fn read(&self) -> RwLockReadGuard<'_, Stages> {
        self.stages.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, Stages> {
        self.stages.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read_catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        self.catalog.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stages {
    pub fn heads(&self) -> impl Iterator<Item = &Head> {
        self.frozen.iter().map(|(_, head)| &**head).chain([&self.head])
    }
}

/// The files of the outbox and of the archive.
pub(crate) fn files<'a>(
    packed: &'a VecDeque<Arc<Batch>>,
    archived: &'a [PointsFile],
) -> impl Iterator<Item = &'a PointsFile> {
    packed.iter().flat_map(|batch| &batch.parcels).map(|parcel| &parcel.local).chain(archived)
}

impl Applier for Arc<Shared> {
    fn apply(&self, reports: Vec<Report>) {
        let mut catalog = self.catalog.write().unwrap_or_else(PoisonError::into_inner);
        reports.iter().for_each(|report| catalog.observe(report));
        drop(catalog);
        let head = &mut self.write().head;
        reports.into_iter().for_each(|report| head.insert(report.series));
        if head.size() >= FULL_HEAD_SIZE {
            self.head_is_full.notify_one();
        }
    }

    fn seal(&self, sealed: Sealed) {
        let mut stages = self.write();
        let head = std::mem::take(&mut stages.head);
        stages.frozen.push_back((Arc::new(sealed), Arc::new(head)));
    }
}
