//! All of a cluster's tables, and the picture of them that queries see.

use std::sync::Arc;

use archive::Storage;
use arrow_schema::DataType;
use series::{Bucket, Container, Point};

use crate::catalog::CatalogTables;
use crate::files::{self, SeriesFile};
use crate::holdings::Archived;
use crate::layout::{Level, period_of};
use crate::stages::Shared;
use crate::table::Table;
use crate::terms::Terms;
use crate::wal::Marker;
use crate::{Error, records};

pub(crate) struct Tables {
    pub storage: Arc<dyn Storage>,
    pub points: Table,
    pub rollups: Table,
    pub containers: Table,
    names: CatalogTables,
    /// The last batch whose commit was begun.
    pub attempted: Option<Marker>,
    /// What queries see.
    published: Option<([Option<u64>; 2], Terms)>,
}

impl Tables {
    /// Creates those that are missing.
    pub async fn open(storage: Arc<dyn Storage>, shared: &Shared) -> Result<Self, Error> {
        let points = Table::open(&storage, "points", &files::schema::<Point>(&DataType::Utf8), &["hour"]).await?;
        let (buckets, reports) = (files::schema::<Bucket>(&DataType::Utf8), records::schema::<Container>()?);
        let (rollups, containers, names) = tokio::try_join!(
            Box::pin(Table::open(&storage, "rollups", &buckets, &["level", "hour"])),
            Box::pin(Table::open(&storage, "containers", &reports, &["hour"])),
            Box::pin(CatalogTables::open(&storage, &shared.catalog)),
        )?;
        let mut tables = Self { storage, points, rollups, containers, names, attempted: None, published: None };
        tables.publish(shared).await?;
        Ok(tables)
    }

    /// Catches up with all writers, and commits the names that are new here.
    ///
    /// Points go first: whoever changed them had committed their names, roll-ups and terms before.
    pub async fn refresh(&mut self, shared: &Shared) -> Result<(), Error> {
        self.points.refresh().await?;
        self.names.sync(&shared.catalog).await?;
        self.rollups.refresh().await?;
        self.publish(shared).await
    }

    /// Copies of all tables.
    pub fn swept(&self) -> Vec<Table> {
        [&self.points, &self.rollups, &self.containers].into_iter().chain(self.names.tables()).cloned().collect()
    }

    async fn publish(&mut self, shared: &Shared) -> Result<(), Error> {
        let terms = Terms::load(&*self.storage).await?;
        let state = Some(([self.points.version(), self.rollups.version()], terms.clone()));
        if self.published == state {
            return Ok(());
        }
        let mut archived = Archived { terms, ..Archived::default() };
        for file in self.points.files()? {
            let hour = archived.hours.entry(period_of(&file).unwrap_or_default()).or_default();
            hour.push(SeriesFile::new(&self.storage, self.points.directory.key_of(&file), file));
        }
        for file in self.rollups.files()? {
            if let Some(period) = Level::of(&file).zip(period_of(&file)) {
                let file = SeriesFile::new(&self.storage, self.rollups.directory.key_of(&file), file);
                archived.rollups.entry(period).or_default().push(file);
            }
        }
        shared.write().archived = Arc::new(archived);
        self.published = state;
        Ok(())
    }
}
