//! Moves batches from the outbox into the archive, each exactly once.

use std::sync::Arc;

use archive::Storage;

use crate::Error;
use crate::catalog::CatalogTables;
use crate::points_table::{self, PointsFile};
use crate::stages::{Batch, Shared};
use crate::table::{Commit, DataFile, Table};
use crate::wal::Marker;

pub(crate) struct Uploader {
    storage: Arc<dyn Storage>,
    points: Table,
    names: CatalogTables,
    /// The version of `points` that queries see.
    published: Option<u64>,
    /// The last batch whose commit was begun.
    attempted: Option<Marker>,
}

impl Uploader {
    pub async fn open(storage: Arc<dyn Storage>, shared: &Shared) -> Result<Self, Error> {
        let points = points_table::open(&storage).await?;
        let names = CatalogTables::open(&storage, &shared.catalog).await?;
        let mut uploader = Self { storage, points, names, published: None, attempted: None };
        uploader.publish(shared)?;
        Ok(uploader)
    }

    /// Commits the batches that wait now, and picks up what other collectors have committed.
    /// It may be dropped at any point.
    pub async fn upload(&mut self, shared: &Shared) -> Result<(), Error> {
        let batches = shared.read().packed.clone();
        // Names first, so that no reader finds points of a series that the catalog lacks.
        self.names.sync(&shared.catalog).await?;
        self.points.refresh().await?;
        self.publish(shared)?;
        for batch in batches {
            // Delta does not compare markers, and a commit that reported an error may have landed.
            let marker = batch.sealed.marker;
            let may_have_landed = batch.sealed.is_replayed || self.attempted.replace(marker) == Some(marker);
            if !(may_have_landed && self.points.has_committed(marker).await?) {
                self.commit(&batch).await?;
                self.publish(shared)?;
            }
            batch.sealed.trim()?;
            shared.write().packed.pop_front();
        }
        Ok(())
    }

    async fn commit(&mut self, batch: &Batch) -> Result<(), Error> {
        for parcel in &batch.parcels {
            let (_, bytes) = parcel.local.storage.read(&parcel.local.key, 0..u64::MAX).await?;
            self.points.upload(&parcel.file, bytes).await?;
        }
        let files: Vec<DataFile> = batch.parcels.iter().map(|parcel| parcel.file.clone()).collect();
        if files.is_empty() { Ok(()) } else { self.points.commit(&files, Commit::Blind(batch.sealed.marker)).await }
    }

    fn publish(&mut self, shared: &Shared) -> Result<(), Error> {
        if self.published != self.points.version() {
            let files = self.points.files()?;
            let archived =
                files.iter().map(|file| PointsFile::new(&self.storage, self.points.key_of(file), file)).collect();
            shared.write().archived = archived;
            self.published = self.points.version();
        }
        Ok(())
    }
}
