//! All of a cluster's tables, and the picture of them that queries see.

use std::sync::Arc;

use archive::Storage;
use series::{Bucket, Container, Point};

use crate::catalog::CatalogTables;
use crate::files::{self, SeriesFile};
use crate::holdings::Archived;
use crate::layout::{Level, period_of};
use crate::outbox::Outbox;
use crate::stages::Shared;
use crate::table::{Mode, Table};
use crate::terms::Terms;
use crate::wal::Marker;
use crate::{Error, copies, records};

pub(crate) struct Tables {
    pub storage: Arc<dyn Storage>,
    pub points: Table,
    pub rollups: Table,
    pub containers: Table,
    pub names: CatalogTables,
    mode: Mode,
    /// The last batch whose commit was begun.
    pub attempted: Option<Marker>,
    /// Set while recent files are copied to local disk.
    outbox: Option<Arc<Outbox>>,
    /// What queries see.
    published: Option<([Option<u64>; 2], Terms)>,
}

impl Tables {
    pub async fn open(storage: Arc<dyn Storage>, mode: Mode, shared: &Arc<Shared>) -> Result<Self, Error> {
        let points = Table::open(&storage, mode, "points", &files::schema::<Point>(), &["hour"]).await?;
        let (buckets, reports) = (files::schema::<Bucket>(), records::schema::<Container>()?);
        let (rollups, containers, names) = tokio::try_join!(
            Box::pin(Table::open(&storage, mode, "rollups", &buckets, &["level", "hour"])),
            Box::pin(Table::open(&storage, mode, "containers", &reports, &["hour"])),
            Box::pin(CatalogTables::open(&storage, mode, &shared.catalog)),
        )?;
        let mut tables =
            Self { storage, points, rollups, containers, names, mode, attempted: None, outbox: None, published: None };
        tables.publish(shared).await?;
        tables.relearn_names(shared).await?;
        shared.write().settled_version = tables.points.version().unwrap_or_default();
        Ok(tables)
    }

    /// Catches up with all writers, and commits the names that are new here.
    ///
    /// Points go first: whoever changed them had committed their names, roll-ups and terms before.
    pub async fn refresh(&mut self, shared: &Arc<Shared>) -> Result<(), Error> {
        self.points.refresh().await?;
        self.names.load(&shared.catalog).await?;
        self.rollups.refresh().await?;
        self.relearn_names(shared).await?;
        shared.forget_removed_names(&Vec::new(), |_, _| true)?;
        if self.mode == Mode::Record {
            self.names.save(&shared.catalog).await?;
        }
        self.publish(shared).await
    }

    async fn relearn_names(&mut self, shared: &Arc<Shared>) -> Result<(), Error> {
        if self.names.lacks_names() {
            self.publish(shared).await?;
            tokio::task::block_in_place(|| self.names.relearn(shared))?;
        }
        Ok(())
    }

    /// From the next refresh on.
    pub fn copy_recent_files_to(&mut self, outbox: Arc<Outbox>) {
        (self.outbox, self.published) = (Some(outbox), None);
    }

    /// Has the next refresh look at each file anew.
    pub fn forget_picture(&mut self) {
        self.published = None;
    }

    /// Copies of all tables.
    pub fn swept(&self) -> Vec<Table> {
        [&self.points, &self.rollups, &self.containers].into_iter().chain(self.names.tables()).cloned().collect()
    }

    /// Shows queries the tables as they were last read, under the present terms.
    pub async fn publish(&mut self, shared: &Shared) -> Result<(), Error> {
        // Version 0 is the table's creation.
        let terms = if self.points.version().max(self.rollups.version()) > Some(0) {
            Terms::load_existing(&*self.storage).await?
        } else {
            Terms::load(&*self.storage).await?
        };
        let state = Some(([self.points.version(), self.rollups.version()], terms.clone()));
        if self.published == state {
            return Ok(());
        }
        let mut files = Vec::new();
        for table in [&self.points, &self.rollups] {
            let open = |file| SeriesFile::new(&self.storage, table.directory.key_of(&file), file, None);
            files.extend(table.files()?.into_iter().map(open));
        }
        if let Some(outbox) = &self.outbox
            && !copies::localize(&mut files, outbox, shared).await
        {
            // If the archive has just gone, the last picture is the one that can still be read.
            Terms::load(&*self.storage).await?;
        }
        let mut archived =
            Archived { terms, version: self.points.version().unwrap_or_default(), ..Archived::default() };
        for file in files {
            let period_ms = period_of(&file.listed).unwrap_or_default();
            if let Some(level) = Level::of(&file.listed) {
                archived.rollups.entry((level, period_ms)).or_default().push(file);
            } else if let Some(level) = Level::of_imported(&file.listed) {
                archived.imported.entry(level).or_default().push(file);
            } else if file.listed.partition("level").is_none() {
                archived.hours.entry(period_ms).or_default().push(file);
            }
        }
        shared.digests.prune(&archived);
        shared.write().archived = Arc::new(archived);
        self.published = state;
        Ok(())
    }
}
