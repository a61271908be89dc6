//! Keeps the catalog and its two Delta tables in step.
//!
//! Ids are assigned by a commit that fails if anyone else has committed meanwhile. The loser reads
//! the winner's rows and chooses again, so a committed id is unique and never changes.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::sync::{Arc, PoisonError, RwLock};

use archive::Storage;
use futures::{StreamExt, TryStreamExt};

use super::Catalog;
use super::rows::{HostRow, MetricRow, NameRow};
use crate::table::{DataFile, Mode, Table};
use crate::{Error, records};

const PARALLEL_READS: usize = 16;
/// Beyond this many, a table's files are merged with its next new rows.
const MAX_FILES: usize = 32;

pub(crate) struct CatalogTables {
    metrics: NameTable<MetricRow>,
    hosts: NameTable<HostRow>,
}

struct NameTable<R> {
    table: Table,
    loaded_files: HashSet<String>,
    /// They leave the table with the next commit, which has their names again.
    damaged: Vec<DataFile>,
    row: PhantomData<R>,
}

impl CatalogTables {
    pub async fn open(storage: &Arc<dyn Storage>, mode: Mode, catalog: &RwLock<Catalog>) -> Result<Self, Error> {
        let metrics = NameTable::open(storage, mode, catalog).await?;
        Ok(Self { metrics, hosts: NameTable::open(storage, mode, catalog).await? })
    }

    /// Reads what other collectors have added, and commits what is new here.
    pub async fn sync(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        self.metrics.sync(catalog).await?;
        self.hosts.sync(catalog).await
    }

    pub fn has_damage(&self) -> bool {
        !self.metrics.damaged.is_empty() || !self.hosts.damaged.is_empty()
    }

    pub fn tables(&self) -> [&Table; 2] {
        [&self.metrics.table, &self.hosts.table]
    }
}

impl<R: NameRow> NameTable<R> {
    async fn open(storage: &Arc<dyn Storage>, mode: Mode, catalog: &RwLock<Catalog>) -> Result<Self, Error> {
        let table = Table::open(storage, mode, R::TABLE, &*records::schema::<R>()?, &[]).await?;
        let mut opened = Self { table, loaded_files: HashSet::new(), damaged: Vec::new(), row: PhantomData };
        while let Err(error) = opened.load_new_files(catalog).await {
            let Error::Damaged { place, .. } = &error else { return Err(error) };
            let is_meant = |file: &DataFile| place.ends_with(&file.path) && !opened.damaged.contains(file);
            let file = opened.table.files()?.into_iter().find(is_meant).ok_or_else(|| error.clone())?;
            tracing::warn!("{place} is damaged; its names are found again in the points, without types and units");
            opened.damaged.push(file);
        }
        Ok(opened)
    }

    async fn sync(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        self.table.refresh().await?;
        loop {
            self.load_new_files(catalog).await?;
            let mut rows = R::unsaved(&catalog.read().unwrap_or_else(PoisonError::into_inner));
            let mut merged = self.table.files()?;
            if rows.is_empty() && !merged.iter().any(|file| self.damaged.contains(file)) {
                return Ok(());
            }
            let is_due = merged.len() >= MAX_FILES;
            merged.retain(|file| is_due || self.damaged.contains(file));
            rows.extend(self.read(&merged).await?);
            let encoded = records::encode(&rows)?;
            let file = DataFile::new(DataFile::fresh_path("", ""), &encoded);
            let (file, version) = (self.table.directory.upload(file, encoded.bytes).await?, self.table.version());
            let Err(error) = self.table.commit_alone(&[file], &merged).await else {
                return self.load_new_files(catalog).await;
            };
            // Another round is worth it only if someone has committed, which may be this attempt.
            self.table.refresh().await?;
            if self.table.version() == version {
                return Err(error);
            }
        }
    }

    async fn load_new_files(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        let live = self.table.files()?;
        let new: Vec<DataFile> = live.iter().filter(|file| !self.loaded_files.contains(&file.path)).cloned().collect();
        let rows = self.read(&new).await?;
        let mut catalog = catalog.write().unwrap_or_else(PoisonError::into_inner);
        rows.into_iter().for_each(|row| row.load_into(&mut catalog));
        self.loaded_files = live.into_iter().map(|file| file.path).collect();
        Ok(())
    }

    async fn read(&self, files: &[DataFile]) -> Result<Vec<R>, Error> {
        let sound = files.iter().filter(|file| !self.damaged.contains(file));
        let reads: Vec<_> = sound.map(|file| self.table.directory.records::<R>(file)).collect();
        futures::stream::iter(reads).buffered(PARALLEL_READS).try_concat().await
    }
}
