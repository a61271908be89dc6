//! A Delta table in the archive: opening it, listing its files, and changing them.

mod directory;
mod log_copies;
mod objects;

use std::sync::Arc;
use std::time::Duration;

use archive::Storage;
use arrow_schema::{DataType, Field, Schema};
use chrono::{TimeDelta, Utc};
use deltalake_core::kernel::engine::arrow_conversion::TryIntoKernel;
use deltalake_core::kernel::transaction::{CommitBuilder, CommitProperties};
use deltalake_core::kernel::{Action, StructType, Transaction};
use deltalake_core::logstore::{StorageConfig, default_logstore};
use deltalake_core::operations::create::CreateBuilder;
use deltalake_core::operations::vacuum::{Clock, VacuumMode};
use deltalake_core::protocol::checkpoints::cleanup_expired_logs_for;
use deltalake_core::protocol::{DeltaOperation, SaveMode};
use deltalake_core::table::state::DeltaTableState;
use deltalake_core::{DeltaTable, DeltaTableError};
pub(crate) use directory::{DataFile, Directory};
use object_store::prefix::PrefixStore;
use objects::Objects;

use crate::Error;
use crate::wal::Marker;

const LOG_DIR: &str = "_delta_log";
/// Names the last checkpoint.
const HINT: &str = "_last_checkpoint";
const FORMAT_PROPERTY: &str = "howdah.format";
const FORMAT_VERSION: u32 = 1;
/// A start, and each commit, goes through all commits since the last checkpoint.
const COMMITS_PER_CHECKPOINT: u32 = 10;
/// How often a change of files is tried while other writers keep committing first.
const MAX_ATTEMPTS: u64 = 20;
/// How long a file outlives its place in the table, for readers that are under way.
const GRACE: TimeDelta = TimeDelta::hours(6);
const LOG_RETENTION: TimeDelta = TimeDelta::hours(24);

#[derive(Clone)]
pub(crate) struct Table {
    pub directory: Directory,
    delta: DeltaTable,
    objects: Objects,
    refreshed_ms: i64,
}

/// Whether a table that is missing is created.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Record,
    View,
}

#[derive(Debug)]
struct StoppedClock(i64);

impl Table {
    /// Opens the table called `name`. `schema` is that of its files.
    pub async fn open(
        storage: &Arc<dyn Storage>,
        mode: Mode,
        name: &'static str,
        schema: &Schema,
        partitions: &[&str],
    ) -> Result<Self, Error> {
        let place = storage.location().join(name);
        let objects = Objects::new(storage.clone(), mode);
        // The URL only has to lead from the root store to the table.
        let url = url::Url::parse(&format!("howdah:///{name}/")).map_err(|error| Error::table(&place, &error))?;
        let log = default_logstore(
            Arc::new(PrefixStore::new(objects.clone(), name)),
            Arc::new(objects.clone()),
            &url,
            &StorageConfig::default(),
        );

        if mode == Mode::Record && !Self::exists(&**storage, name).await? {
            let partition_fields = partitions.iter().map(|name| Arc::new(Field::new(*name, DataType::Utf8, false)));
            let schema = Schema::new(schema.fields().iter().cloned().chain(partition_fields).collect::<Vec<_>>());
            let columns: StructType = (&schema).try_into_kernel().map_err(|error| Error::table(&place, &error))?;
            let interval = |time: TimeDelta| Some(format!("interval {} hours", time.num_hours()));
            let created = CreateBuilder::new()
                .with_log_store(log.clone())
                .with_table_name(name)
                .with_columns(columns.fields().cloned())
                .with_partition_columns(partitions.iter().copied())
                .with_configuration([
                    (FORMAT_PROPERTY, Some(FORMAT_VERSION.to_string())),
                    ("delta.checkpointInterval", Some(COMMITS_PER_CHECKPOINT.to_string())),
                    ("delta.deletedFileRetentionDuration", interval(GRACE)),
                    ("delta.logRetentionDuration", interval(LOG_RETENTION)),
                ])
                .with_raise_if_key_not_exists(false)
                .with_commit_properties(CommitProperties::default().with_max_retries(0))
                .await;
            // Another collector may have been quicker.
            if let Err(error) = created
                && !Self::exists(&**storage, name).await?
            {
                return Err(Error::table(&place, &error));
            }
        }
        let directory = Directory { name, storage: storage.clone() };
        let mut table = Self { directory, delta: DeltaTable::new(log), objects, refreshed_ms: 0 };
        table.refresh().await?;
        Ok(table)
    }

    /// Whether the table called `name` was ever created.
    pub async fn exists(storage: &dyn Storage, name: &str) -> Result<bool, Error> {
        // Only a young table lacks the hint. An old one's log takes long to list.
        let log = format!("{name}/{LOG_DIR}");
        Ok(storage.head(&format!("{log}/{HINT}")).await?.is_some() || !storage.list(&log, "").await?.is_empty())
    }

    /// Catches up with the commits of all writers.
    pub async fn refresh(&mut self) -> Result<(), Error> {
        let (now_ms, mut delta) = (Utc::now().timestamp_millis(), self.delta.clone());
        // After a long outage, the commits that follow our version may have left the log.
        if now_ms - self.refreshed_ms > GRACE.num_milliseconds() {
            delta.state = None;
        }
        if let Err(error) = delta.update_state().await {
            self.objects.forget();
            return Err(self.unreadable(&error));
        }
        (self.delta, self.refreshed_ms) = (delta, now_ms);
        let place = self.directory.place().to_string();
        let format = self.state()?.metadata().configuration().get(FORMAT_PROPERTY);
        match format.and_then(|text| text.parse::<u32>().ok()) {
            Some(found) if found > FORMAT_VERSION => Err(Error::NewerFormat { place, found: found.to_string() }),
            Some(_) => {
                self.objects.copies.complete().await;
                Ok(())
            }
            None => Err(Error::Table {
                place,
                cause: "it is not one of howdah's tables; choose another --archive or --cluster".into(),
            }),
        }
    }

    pub fn files(&self) -> Result<Vec<DataFile>, Error> {
        let files = self.state()?.log_data();
        Ok(files
            .iter()
            .map(|file| DataFile {
                path: file.path().into_owned(),
                len: file.size().unsigned_abs(),
                stats: file.stats(),
                written_ms: file.modification_time(),
            })
            .collect())
    }

    /// Adds files whatever others have committed, under a marker so that it is never done twice.
    /// After an error the commit may still have landed, so its files must stay.
    pub async fn append(&mut self, files: &[DataFile], marker: Marker) -> Result<(), Error> {
        let transaction = Transaction::new(app_id(marker), marker.segment.cast_signed());
        self.commit(files, &[], CommitProperties::default().with_application_transaction(transaction)).await
    }

    /// Changes files, and fails if anyone has committed since the last refresh.
    pub async fn commit_alone(&mut self, added: &[DataFile], removed: &[DataFile]) -> Result<(), Error> {
        self.commit(added, removed, CommitProperties::default().with_max_retries(0)).await
    }

    /// Adds files in the place of those that `choose` picks from the live ones. False if it declines.
    pub async fn replace(
        &mut self,
        added: &[DataFile],
        choose: impl Fn(&[DataFile]) -> Option<Vec<DataFile>>,
    ) -> Result<bool, Error> {
        self.refresh().await?;
        let mut attempts = 0;
        loop {
            let live = self.files()?;
            let version = self.version();
            if added.iter().any(|file| live.contains(file)) {
                return Ok(true);
            }
            let Some(removed) = choose(&live) else { return Ok(false) };
            let Err(error) = self.commit_alone(added, &removed).await else { return Ok(true) };
            attempts += 1;
            // Writers that have collided should not collide again.
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..10 * attempts))).await;
            // Another round is worth it only if someone has committed, which may be this attempt.
            self.refresh().await?;
            if self.version() == version || attempts == MAX_ATTEMPTS {
                return Err(error);
            }
        }
    }

    /// Deletes files that left the table or never joined it, and old entries of the log. Returns how many.
    pub async fn sweep(mut self, now_ms: i64) -> Result<usize, Error> {
        self.refresh().await?;
        let vacuum = self.delta.clone().vacuum().with_mode(VacuumMode::Full).parallel_scan(false);
        let vacuum = vacuum
            .with_clock(Arc::new(StoppedClock(now_ms)))
            .with_commit_properties(plain(CommitProperties::default()));
        let (_, vacuumed) = vacuum.await.map_err(|error| self.failed(&error))?;
        let (version, cutoff_ms) = (self.state()?.version(), now_ms - LOG_RETENTION.num_milliseconds());
        let cleaned = cleanup_expired_logs_for(version, &*self.delta.log_store(), cutoff_ms, None).await;
        Ok(vacuumed.files_deleted.len() + cleaned.map_err(|error| self.failed(&error))?)
    }

    /// As of the last refresh.
    pub async fn has_committed(&self, marker: Marker) -> Result<bool, Error> {
        let last = self.state()?.transaction_version(&*self.delta.log_store(), app_id(marker)).await;
        Ok(last.map_err(|error| self.failed(&error))? >= Some(marker.segment.cast_signed()))
    }

    pub fn version(&self) -> Option<u64> {
        self.delta.version()
    }

    async fn commit(
        &mut self,
        added: &[DataFile],
        removed: &[DataFile],
        properties: CommitProperties,
    ) -> Result<(), Error> {
        // A sweep takes an old file that is in no commit for a crash's leavings.
        if added.iter().any(|file| Utc::now().timestamp_millis() - file.written_ms > GRACE.num_milliseconds() / 2) {
            let cause = "its new files were written too long ago to be committed".into();
            return Err(Error::Table { place: self.directory.place().to_string(), cause });
        }
        let state = self.state()?;
        let partition_by = Some(state.metadata().partition_columns().to_vec());
        let mode = if removed.is_empty() { SaveMode::Append } else { SaveMode::Overwrite };
        let additions = added.iter().map(|file| Action::Add(file.addition()));
        let committed = CommitBuilder::from(plain(properties))
            .with_actions(additions.chain(removed.iter().map(|file| Action::Remove(file.removal()))).collect())
            // An append reads nothing, so another writer's removal of files cannot conflict with it.
            .with_read_files(Vec::new())
            .build(Some(state), self.delta.log_store(), DeltaOperation::Write { mode, partition_by, predicate: None })
            .await;
        self.delta.state = Some(committed.map_err(|error| self.failed(&error))?.snapshot());
        Ok(())
    }

    fn state(&self) -> Result<&DeltaTableState, Error> {
        self.delta.snapshot().map_err(|error| self.failed(&error))
    }

    fn unreadable(&self, error: &DeltaTableError) -> Error {
        match self.failed(error) {
            // Delta's kernel has only the text of a failure of the storage.
            Error::Table { place, cause } if cause.starts_with("Kernel error") => {
                Error::Table { place, cause: format!("{cause}; if a file in its {LOG_DIR} is damaged, restore it") }
            }
            other => other,
        }
    }

    fn failed(&self, error: &DeltaTableError) -> Error {
        Error::table(self.directory.place(), error)
    }
}

impl Clock for StoppedClock {
    fn current_timestamp_millis(&self) -> i64 {
        self.0
    }
}

/// Cleaning the log lists all of it, which is too much for every commit.
fn plain(properties: CommitProperties) -> CommitProperties {
    properties.with_cleanup_expired_logs(Some(false))
}

fn app_id(marker: Marker) -> String {
    format!("howdah-{:032x}", marker.writer)
}
