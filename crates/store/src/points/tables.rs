//! All Delta tables of a cluster, and the publishing of the manifest that queries read.
//!
//! A `Db` keeps these behind one asynchronous lock, so the commits of one process never race each other. Queries do not
//! take that lock.

use std::sync::Arc;

use archive::Storage;
use archive::layout::metrics::{CONTAINERS, POINTS, ROLLUPS, SAMPLES};
use chrono::DateTime;
use control::ArchiveSettings;
use delta::{Mode, Root, Table, records};
use samples::Sample;
use series::{Bucket, Point};

use super::catalog::CatalogTables;
use super::container_row::ContainerRow;
use super::level::{LEVEL_COLUMN, Level};
use super::manifest::PointsManifest;
use super::name_search::{forget_removed_names, recover_names};
use super::shared::Shared;
use crate::engine::batch::TableFiles;
use crate::engine::files::{SeriesFile, arrow_schema, hour_of};
use crate::engine::flush::{Destination, Outbox, use_local_copies};
use crate::engine::losses::Loss;
use crate::engine::manifest::committed_files;
use crate::engine::wal::SegmentId;
use crate::error::Error;

pub(crate) struct Tables {
    pub storage: Arc<dyn Storage>,
    pub points: Table,
    pub rollups: Table,
    pub containers: Table,
    /// An archive of version 1 lacks this table until it is opened for writing.
    pub samples: Option<Table>,
    pub catalog: CatalogTables,
    shared: Arc<Shared>,
    mode: Mode,
    /// Is set if recent files are to be copied to local disk.
    outbox: Option<Arc<Outbox>>,
    /// What the current manifest was built from.
    published: Option<ManifestInputs>,
}

#[derive(PartialEq)]
struct ManifestInputs {
    points_version: Option<u64>,
    rollups_version: Option<u64>,
    samples_version: Option<u64>,
    settings: ArchiveSettings,
}

impl Tables {
    /// Opens all tables, loads the catalog and publishes the first manifest.
    pub async fn open(storage: Arc<dyn Storage>, mode: Mode, shared: Arc<Shared>) -> Result<Self, Error> {
        let root = Root { storage: storage.clone(), mode, clock: shared.clock.clone() };
        let open = async |name, schema, partitions| Ok::<_, Error>(Table::open(&root, name, schema, partitions).await?);
        let point_schema = arrow_schema::<Point>();
        let bucket_schema = arrow_schema::<Bucket>();
        let container_schema = records::schema::<ContainerRow>()?;
        // This table goes first and alone, so that nothing is created in an archive of a newer howdah.
        let points = open(POINTS, &point_schema, &["hour"]).await?;
        let (rollups, containers, mut samples, catalog) = tokio::try_join!(
            Box::pin(open(ROLLUPS, &bucket_schema, &[LEVEL_COLUMN, "hour"])),
            Box::pin(open(CONTAINERS, &container_schema, &["hour"])),
            Box::pin(open_samples_if_present(&root)),
            Box::pin(CatalogTables::open(&root, &shared.catalog)),
        )?;
        // An archive of version 1 gains this table only now, so that one which cannot be opened stays untouched.
        if samples.is_none() && mode == Mode::ReadWrite {
            samples = Some(Box::pin(open_samples(&root)).await?);
        }
        let mut tables = Self {
            storage,
            points,
            rollups,
            containers,
            samples,
            catalog,
            shared,
            mode,
            outbox: None,
            published: None,
        };
        tables.publish().await?;
        tables.recover_names_if_needed().await?;
        tables.shared.buffer.write().settled_version = tables.points.version().unwrap_or_default();
        Ok(tables)
    }

    /// Makes every later manifest read its recent files from copies in `outbox`.
    pub fn keep_local_copies_in(&mut self, outbox: Arc<Outbox>) {
        self.outbox = Some(outbox);
        self.invalidate_manifest();
    }

    /// Makes the next refresh build a new manifest even if no table has changed.
    pub fn invalidate_manifest(&mut self) {
        self.published = None;
    }

    pub fn all(&self) -> impl Iterator<Item = &Table> {
        [&self.points, &self.rollups, &self.containers].into_iter().chain(&self.samples).chain(self.catalog.tables())
    }

    /// Gives queries a manifest of the tables as they were last refreshed, with the archive's current settings.
    pub async fn publish(&mut self) -> Result<(), Error> {
        let points_version = self.points.version();
        let rollups_version = self.rollups.version();
        let samples_version = self.samples.as_ref().and_then(Table::version);
        let has_had_files = points_version.max(rollups_version).max(samples_version) > Some(0);
        let settings = if has_had_files {
            ArchiveSettings::load_existing(&*self.storage).await?
        } else {
            ArchiveSettings::load(&*self.storage).await?
        };
        let inputs = ManifestInputs { points_version, rollups_version, samples_version, settings: settings.clone() };
        if self.published.as_ref() == Some(&inputs) {
            return Ok(());
        }

        let mut files = committed_files::<Point>(&self.points)?;
        files.extend(committed_files::<Bucket>(&self.rollups)?);
        let point_file_count = files.len();
        files.extend(self.samples.as_ref().map(committed_files::<Sample>).transpose()?.into_iter().flatten());
        if let Some(outbox) = &self.outbox {
            let known = self.shared.buffer.read().all_files().cloned().collect();
            if !use_local_copies(&mut files, known, outbox, end_ms).await {
                // This read fails if the archive has just become unreachable. The old manifest then stays in place,
                // which is better, because all of its recent files are local.
                ArchiveSettings::load(&*self.storage).await?;
            }
        }
        let sample_files = files.split_off(point_file_count);
        let mut manifest = PointsManifest::new(files, settings, points_version.unwrap_or_default());
        manifest.samples_version = samples_version.unwrap_or_default();
        for file in sample_files {
            manifest.samples.entry(hour_of(&file.listed).unwrap_or_default()).or_default().push(file);
        }
        self.shared.sample_merge_cache.evict_obsolete(&manifest.samples);
        self.shared.merge_cache.evict_obsolete(&manifest.hours);
        self.shared.buffer.write().manifest = Arc::new(manifest);
        self.published = Some(inputs);
        Ok(())
    }

    pub fn samples_mut(&mut self) -> &mut Table {
        self.samples.as_mut().expect("a writable store has created the table")
    }

    async fn refresh_samples(&mut self) -> Result<(), Error> {
        let root = Root { storage: self.storage.clone(), mode: self.mode, clock: self.shared.clock.clone() };
        match &mut self.samples {
            Some(table) => table.refresh().await?,
            none => *none = Box::pin(open_samples_if_present(&root)).await?,
        }
        Ok(())
    }

    async fn recover_names_if_needed(&mut self) -> Result<(), Error> {
        if self.catalog.needs_recovery() {
            self.publish().await?;
            tokio::task::block_in_place(|| recover_names(&self.shared))?;
            self.catalog.mark_as_recovered(&self.shared.catalog);
        }
        Ok(())
    }
}

impl Destination for Tables {
    /// Reads the commits of all writers, commits the names that are new here, and publishes a manifest.
    ///
    /// A writer commits names, roll-ups and settings before the change to `points` that depends on them. Reading
    /// `points` first therefore never shows such a change without them.
    async fn refresh(&mut self) -> Result<(), Error> {
        self.points.refresh().await?;
        self.catalog.load(&self.shared.catalog).await?;
        self.rollups.refresh().await?;
        self.refresh_samples().await?;
        self.recover_names_if_needed().await?;
        forget_removed_names(&self.shared, &Vec::new(), |_, _| true)?;
        if self.mode == Mode::ReadWrite {
            self.catalog.save(&self.shared.catalog).await?;
        }
        self.shared.pack_silent_names().await;
        self.publish().await
    }

    fn table(&mut self, name: &str) -> &mut Table {
        match name {
            POINTS => &mut self.points,
            CONTAINERS => &mut self.containers,
            SAMPLES => self.samples_mut(),
            _ => unreachable!("the head writes no rows for the table {name}"),
        }
    }

    /// A batch may have waited so long that the day of some of its points has expired. No roll-up will count those.
    fn late_rows(&self, files: &TableFiles, id: SegmentId) -> Option<Loss> {
        let manifest = self.shared.manifest();
        let late = files.hours.iter().filter(|hour| files.table == POINTS && manifest.is_sealed(hour.hour_ms));
        let count: u64 = late.map(|hour| hour.file.counts.all).sum();
        if count == 0 {
            return None;
        }
        let end = DateTime::from_timestamp_millis(manifest.settings.sealed_before_ms)?;
        let tables = self.storage.location();
        Some(Loss {
            subject: tables.to_string(),
            occurrence: format!("{:x} {}", id.writer, id.number),
            summary: format!(
                "{count} points from before {end} reached {tables} after their day had expired, and are in no roll-up"
            ),
        })
    }
}

async fn open_samples_if_present(root: &Root) -> Result<Option<Table>, Error> {
    if Table::exists(&*root.storage, SAMPLES).await? { open_samples(root).await.map(Some) } else { Ok(None) }
}

async fn open_samples(root: &Root) -> Result<Table, Error> {
    Ok(Table::open(root, SAMPLES, &arrow_schema::<Sample>(), &["hour"]).await?)
}

/// The time up to which a file has data. A roll-up's rows are dated at their start, so there its period tells.
fn end_ms(file: &SeriesFile) -> i64 {
    match Level::of_rollup(&file.listed).zip(hour_of(&file.listed)) {
        Some((level, start_ms)) => start_ms + level.period().ms(),
        None => file.last_ms().unwrap_or_default(),
    }
}
