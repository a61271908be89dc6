//! A Delta table in the archive: opening, listing its files, and appending.

use std::collections::HashMap;
use std::sync::Arc;

use archive::{Expect, Location, Storage};
use arrow_schema::Schema;
use bytes::Bytes;
use deltalake_core::kernel::engine::arrow_conversion::TryIntoKernel;
use deltalake_core::kernel::transaction::{CommitBuilder, CommitProperties};
use deltalake_core::kernel::{Action, Add, StructType, Transaction};
use deltalake_core::logstore::{StorageConfig, default_logstore};
use deltalake_core::operations::create::CreateBuilder;
use deltalake_core::protocol::{DeltaOperation, SaveMode};
use deltalake_core::table::state::DeltaTableState;
use deltalake_core::{DeltaTable, DeltaTableError};
use object_store::prefix::PrefixStore;

use crate::Error;
use crate::objects::Objects;
use crate::wal::Marker;

const FORMAT_PROPERTY: &str = "howdah.format";
const FORMAT_VERSION: u32 = 1;

pub(crate) struct Table {
    name: &'static str,
    storage: Arc<dyn Storage>,
    delta: DeltaTable,
}

/// A Parquet file of a table.
#[derive(Debug, Clone)]
pub(crate) struct DataFile {
    /// Below the table's directory.
    pub path: String,
    pub len: u64,
    /// Delta's statistics, as JSON.
    pub stats: Option<String>,
}

/// How a commit treats the commits that others made since the last refresh.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Commit {
    /// It does not depend on them, and is marked so that it is never made twice.
    Blind(Marker),
    /// It fails if there are any.
    Exclusive,
}

impl Table {
    /// Opens the table called `name`, and creates it if there is none.
    pub async fn open(
        storage: &Arc<dyn Storage>,
        name: &'static str,
        schema: &Schema,
        partition: Option<&str>,
    ) -> Result<Self, Error> {
        let place = storage.location().join(name);
        let failed = |error: DeltaTableError| Error::table(&place, &error);
        let root = Objects(storage.clone());
        // The URL only has to lead from the root store to the table.
        let url = url::Url::parse(&format!("howdah:///{name}/")).map_err(|error| Error::table(&place, &error))?;
        let log = default_logstore(
            Arc::new(PrefixStore::new(root.clone(), name)),
            Arc::new(root),
            &url,
            &StorageConfig::default(),
        );

        let is_absent = async || Ok::<_, Error>(storage.list(&format!("{name}/_delta_log"), "").await?.is_empty());
        if is_absent().await? {
            let columns: StructType = schema.try_into_kernel().map_err(|error| Error::table(&place, &error))?;
            let created = CreateBuilder::new()
                .with_log_store(log.clone())
                .with_table_name(name)
                .with_columns(columns.fields().cloned())
                .with_partition_columns(partition)
                .with_configuration([(FORMAT_PROPERTY, Some(FORMAT_VERSION.to_string()))])
                .with_raise_if_key_not_exists(false)
                .with_commit_properties(CommitProperties::default().with_max_retries(0))
                .await;
            // Another collector may have been quicker.
            if let Err(error) = created
                && is_absent().await?
            {
                return Err(failed(error));
            }
        }
        let mut table = Self { name, storage: storage.clone(), delta: DeltaTable::new(log) };
        table.refresh().await?;
        Ok(table)
    }

    /// Catches up with the commits of all writers.
    pub async fn refresh(&mut self) -> Result<(), Error> {
        self.delta.update_state().await.map_err(|error| self.failed(&error))?;
        let place = self.place().to_string();
        match self.state()?.metadata().configuration().get(FORMAT_PROPERTY) {
            Some(found) if found.parse() == Ok(FORMAT_VERSION) => Ok(()),
            Some(found) => Err(Error::NewerFormat { place, found: found.clone() }),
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
            })
            .collect())
    }

    /// The key of a file in the storage.
    pub fn key_of(&self, file: &DataFile) -> String {
        format!("{}/{}", self.name, file.path)
    }

    pub async fn download(&self, file: &DataFile) -> Result<Bytes, Error> {
        Ok(self.storage.read(&self.key_of(file), 0..u64::MAX).await?.1)
    }

    /// Stores a file that no reader sees until it is committed.
    pub async fn upload(&self, file: &DataFile, bytes: Bytes) -> Result<(), Error> {
        self.storage.put(&self.key_of(file), Expect::Anything, bytes).await?;
        Ok(())
    }

    /// After an error the commit may still have landed, so its files must stay.
    pub async fn commit(&mut self, files: &[DataFile], commit: Commit) -> Result<(), Error> {
        // Cleaning the log lists all of it, which is too much for every commit.
        let properties = CommitProperties::default().with_cleanup_expired_logs(Some(false));
        let properties = match commit {
            Commit::Exclusive => properties.with_max_retries(0),
            Commit::Blind(marker) => {
                properties.with_application_transaction(Transaction::new(app_id(marker), marker.segment.cast_signed()))
            }
        };
        let state = self.state()?;
        let partition_by = Some(state.metadata().partition_columns().to_vec());
        let operation = DeltaOperation::Write { mode: SaveMode::Append, partition_by, predicate: None };
        let committed = CommitBuilder::from(properties)
            .with_actions(files.iter().map(|file| Action::Add(file.to_action())).collect())
            // An append reads nothing, so another writer's removal of files cannot conflict with it.
            .with_read_files(Vec::new())
            .build(Some(state), self.delta.log_store(), operation)
            .await;
        self.delta.state = Some(committed.map_err(|error| self.failed(&error))?.snapshot());
        Ok(())
    }

    /// As of the last refresh.
    pub async fn has_committed(&self, marker: Marker) -> Result<bool, Error> {
        let last = self.state()?.transaction_version(&*self.delta.log_store(), app_id(marker)).await;
        Ok(last.map_err(|error| self.failed(&error))? >= Some(marker.segment.cast_signed()))
    }

    pub fn version(&self) -> Option<u64> {
        self.delta.version()
    }

    pub fn place(&self) -> Location {
        self.storage.location().join(self.name)
    }

    fn state(&self) -> Result<&DeltaTableState, Error> {
        self.delta.snapshot().map_err(|error| self.failed(&error))
    }

    fn failed(&self, error: &DeltaTableError) -> Error {
        Error::table(self.place(), error)
    }
}

impl DataFile {
    /// A name that no other writer picks. `dir` is empty or like `hour=2026-01-31T23/`.
    pub fn fresh_path(dir: &str) -> String {
        format!("{dir}{:032x}.zstd.parquet", rand::random::<u128>())
    }

    fn to_action(&self) -> Add {
        let partitions = self.path.split('/').filter_map(|dir| dir.split_once('='));
        Add {
            path: self.path.clone(),
            partition_values: partitions
                .map(|(column, value)| (column.to_owned(), Some(value.to_owned())))
                .collect::<HashMap<_, _>>(),
            size: self.len.cast_signed(),
            modification_time: chrono::Utc::now().timestamp_millis(),
            data_change: true,
            stats: self.stats.clone(),
            ..Add::default()
        }
    }
}

fn app_id(marker: Marker) -> String {
    format!("howdah-{:032x}", marker.writer)
}
