//! Keeps the catalog and its Delta tables in step.
//!
//! Ids are assigned by a commit that fails if anyone else has committed meanwhile. The loser reads
//! the winner's rows and chooses again, so a committed id is unique and never changes.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::sync::{Arc, PoisonError, RwLock};

use archive::Storage;
use futures::StreamExt;

use super::relearn::relearn;
use super::rows::{HostRow, MetricRow, NameRow, RetiredRow};
use super::{Catalog, Names};
use crate::Error;
use crate::records::{self, Record};
use crate::stages::Shared;
use crate::table::{DataFile, Mode, Table};

const PARALLEL_READS: usize = 16;
/// Beyond this many, a table's files are merged with its next new rows.
const MAX_FILES: usize = 32;

pub(crate) struct CatalogTables {
    metrics: NameTable<MetricRow>,
    hosts: NameTable<HostRow>,
    /// It is created when the first name is retired. A view assigns no ids, so it never opens this.
    retired: Option<NameTable<RetiredRow>>,
    /// The versions of the other two tables when `retired` was last read. It matters only once they change.
    versions_at_retired: [Option<u64>; 2],
    storage: Arc<dyn Storage>,
    mode: Mode,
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
        let hosts = NameTable::open(storage, mode, catalog).await?;
        let mut tables =
            Self { metrics, hosts, retired: None, versions_at_retired: [None; 2], storage: storage.clone(), mode };
        tables.load_retired(catalog).await?;
        Ok(tables)
    }

    /// Reads what other collectors have added or removed.
    pub async fn load(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        self.metrics.table.refresh().await?;
        self.hosts.table.refresh().await?;
        // An id is reserved before its name is removed, so in this order no removed name's id looks free.
        self.load_retired(catalog).await?;
        self.metrics.load_new_files(catalog).await?;
        self.hosts.load_new_files(catalog).await
    }

    /// Commits what is new here.
    pub async fn save(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        self.save_without(catalog, &Names::default()).await
    }

    /// Reserves the ids of `names`, and removes their rows.
    pub async fn retire(&mut self, catalog: &RwLock<Catalog>, names: &Names) -> Result<(), Error> {
        self.open_retired(catalog).await?;
        catalog.write().unwrap_or_else(PoisonError::into_inner).reserve_uuids(names);
        self.save_without(catalog, names).await
    }

    /// Whether a file has been found damaged since the last [`Self::relearn`].
    pub fn lacks_names(&self) -> bool {
        self.metrics.lacks_names || self.hosts.lacks_names
    }

    /// Finds all names again, and has them all saved. Blocks.
    pub fn relearn(&mut self, shared: &Arc<Shared>) -> Result<(), Error> {
        relearn(shared)?;
        shared.write_catalog().unsave_all();
        (self.metrics.lacks_names, self.hosts.lacks_names) = (false, false);
        Ok(())
    }

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        [&self.metrics.table, &self.hosts.table].into_iter().chain(self.retired.iter().map(|retired| &retired.table))
    }

    async fn save_without(&mut self, catalog: &RwLock<Catalog>, retiring: &Names) -> Result<(), Error> {
        while let Some(retired) = &mut self.retired {
            // Nothing can bring back the rows of a damaged file of this table, so nothing is waited for.
            retired.lacks_names = false;
            if retired.try_save(catalog, &Names::default()).await? {
                break;
            }
        }
        while !self.metrics.try_save(catalog, retiring).await? {
            self.load(catalog).await?;
        }
        while !self.hosts.try_save(catalog, retiring).await? {
            self.load(catalog).await?;
        }
        Ok(())
    }

    async fn load_retired(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        let versions = [self.metrics.table.version(), self.hosts.table.version()];
        if self.mode == Mode::View || versions == self.versions_at_retired {
            return Ok(());
        }
        if self.retired.is_some() || Table::exists(&*self.storage, RetiredRow::TABLE).await? {
            self.open_retired(catalog).await?;
        }
        self.versions_at_retired = versions;
        Ok(())
    }

    /// Opens or creates the table `retired`, and reads what is new in it.
    async fn open_retired(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        let Some(retired) = &mut self.retired else {
            self.retired = Some(Box::pin(NameTable::open(&self.storage, self.mode, catalog)).await?);
            return Ok(());
        };
        retired.table.refresh().await?;
        retired.load_new_files(catalog).await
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

    /// Commits the unsaved rows, and removes those of the `retiring` names. Returns false if another commit came
    /// first, which may be this attempt. The table is then refreshed, and another attempt is worth it.
    async fn try_save(&mut self, catalog: &RwLock<Catalog>, retiring: &Names) -> Result<bool, Error> {
        self.load_new_files(catalog).await?;
        let mut rows = R::unsaved(&catalog.read().unwrap_or_else(PoisonError::into_inner));
        let mut replaced = self.table.files()?;
        let has_work = !rows.is_empty() || replaced.iter().any(|file| self.damaged.contains(file));
        if !has_work && retiring.is_empty() {
            return Ok(true);
        }
        let replaces_all = replaced.len() >= MAX_FILES || !retiring.is_empty();
        replaced.retain(|file| replaces_all || self.damaged.contains(file));
        let (left, kept): (Vec<R>, _) =
            self.read(&replaced).await?.into_iter().partition(|row| row.leaves_with(retiring));
        if self.lacks_names {
            let place = self.table.directory.place().to_string();
            return Err(Error::Damaged { place, remedy: "the next flush mends it".into() });
        }
        if !has_work && left.is_empty() {
            return Ok(true);
        }
        rows.extend(kept);
        let encoded = records::encode(&rows)?;
        let file = DataFile::new(DataFile::fresh_path("", ""), &encoded);
        let file = self.table.directory.upload(file, encoded.bytes).await?;
        let version = self.table.version();
        let Err(error) = self.table.commit_alone(&[file], &replaced).await else {
            return self.load_new_files(catalog).await.map(|()| true);
        };
        self.table.refresh().await?;
        if self.table.version() == version { Err(error) } else { Ok(false) }
    }

    /// Only a commit that replaces all files can remove a name, so only then are the rows compared with the catalog.
    async fn load_new_files(&mut self, catalog: &RwLock<Catalog>) -> Result<(), Error> {
        let live = self.table.files()?;
        let new: Vec<DataFile> = live.iter().filter(|file| !self.loaded_files.contains(&file.path)).cloned().collect();
        let rows = self.read(&new).await?;
        let is_whole_table = !self.loaded_files.is_empty()
            && new.len() == live.len()
            && live.iter().all(|file| !self.damaged.contains(file));
        R::load(rows, is_whole_table, &mut catalog.write().unwrap_or_else(PoisonError::into_inner));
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
                tracing::warn!(
                    "{place} is damaged; the names that have points are found again in them, without types and units"
                );
                self.damaged.push((*file).clone());
                self.lacks_names = true;
            } else {
                rows.extend(read?);
            }
        }
        Ok(rows)
    }
}
