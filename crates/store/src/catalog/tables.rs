//! Keeps the catalog and its two Delta tables in step.
//!
//! Ids are assigned by a commit that fails if anyone else has committed meanwhile. The loser reads
//! the winner's rows and chooses again, so a committed id is unique and never changes.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::sync::{Arc, PoisonError, RwLock};

use archive::Storage;
use futures::StreamExt;

use super::Catalog;
use super::relearn::relearn;
use super::rows::{HostRow, MetricRow, NameRow};
use crate::stages::Shared;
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
    /// Nothing is committed until their names have been found again.
    lacks_names: bool,
    row: PhantomData<R>,
}

impl CatalogTables {
    pub async fn open(storage: &Arc<dyn Storage>, mode: Mode, catalog: &RwLock<Catalog>) -> Result<Self, Error> {
        let metrics = NameTable::open(storage, mode, catalog).await?;
        Ok(Self { metrics, hosts: NameTable::open(storage, mode, catalog).await? })
    }

    /// Reads what other collectors have added.
    pub async fn load(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        self.metrics.table.refresh().await?;
        self.metrics.load_new_files(catalog).await?;
        self.hosts.table.refresh().await?;
        self.hosts.load_new_files(catalog).await
    }

    /// Commits what is new here.
    pub async fn save(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        self.metrics.save(catalog).await?;
        self.hosts.save(catalog).await
    }

    /// Whether a file has been found damaged since the last [`Self::relearn`].
    pub fn lacks_names(&self) -> bool {
        self.metrics.lacks_names || self.hosts.lacks_names
    }

    /// Finds all names again, and has them all saved. Blocks.
    pub fn relearn(&mut self, shared: &Arc<Shared>) -> Result<(), Error> {
        relearn(shared)?;
        shared.catalog.write().unwrap_or_else(PoisonError::into_inner).unsave_all();
        (self.metrics.lacks_names, self.hosts.lacks_names) = (false, false);
        Ok(())
    }

    pub fn tables(&self) -> [&Table; 2] {
        [&self.metrics.table, &self.hosts.table]
    }
}

impl<R: NameRow> NameTable<R> {
    async fn open(storage: &Arc<dyn Storage>, mode: Mode, catalog: &RwLock<Catalog>) -> Result<Self, Error> {
        let table = Table::open(storage, mode, R::TABLE, &*records::schema::<R>()?, &[]).await?;
        let mut opened =
            Self { table, loaded_files: HashSet::new(), damaged: Vec::new(), lacks_names: false, row: PhantomData };
        opened.load_new_files(catalog).await?;
        Ok(opened)
    }

    async fn save(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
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
            if self.lacks_names {
                let place = self.table.directory.place().to_string();
                return Err(Error::Damaged { place, remedy: "the next flush mends it".into() });
            }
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

    /// Those that are sound.
    async fn read(&mut self, files: &[DataFile]) -> Result<Vec<R>, Error> {
        let files: Vec<_> = files.iter().filter(|file| !self.damaged.contains(file)).collect();
        let (reads, mut rows): (Vec<_>, _) =
            (files.iter().map(|file| self.table.directory.records::<R>(file)).collect(), Vec::new());
        for (file, read) in
            files.iter().zip(futures::stream::iter(reads).buffered(PARALLEL_READS).collect::<Vec<_>>().await)
        {
            if let Err(Error::Damaged { place, .. }) = read {
                tracing::warn!("{place} is damaged; its names are found again in the points, without types and units");
                self.damaged.push((*file).clone());
                self.lacks_names = true;
            } else {
                rows.extend(read?);
            }
        }
        Ok(rows)
    }
}
