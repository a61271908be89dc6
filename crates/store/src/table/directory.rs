//! A table's Parquet files, apart from its log.

use std::sync::Arc;

use archive::{Expect, Location, Storage};
use bytes::Bytes;
use chrono::Utc;
use deltalake_core::kernel::{Add, Remove};
use series::Step;

use crate::Error;
use crate::files::{Encoded, sums};
use crate::records::{self, Record};

/// Where a table's files lie.
#[derive(Clone)]
pub(crate) struct Directory {
    pub(super) name: &'static str,
    pub(super) storage: Arc<dyn Storage>,
}

/// A Parquet file of a table. Two are equal if their paths are.
#[derive(Debug, Clone)]
pub(crate) struct DataFile {
    /// Below the table's directory.
    pub path: String,
    pub len: u64,
    /// Delta's statistics, as JSON.
    pub stats: Option<String>,
    /// When it was uploaded, or until then made, in Unix milliseconds.
    pub written_ms: i64,
}

impl Directory {
    pub fn place(&self) -> Location {
        self.storage.location().join(self.name)
    }

    /// The key of a file in the storage.
    pub fn key_of(&self, file: &DataFile) -> String {
        format!("{}/{}", self.name, file.path)
    }

    /// Stores a file that no reader sees until it is committed.
    pub async fn upload(&self, file: DataFile, bytes: Bytes) -> Result<DataFile, Error> {
        let (written_ms, mut file) = (Utc::now().timestamp_millis(), file);
        // A sweep may just be deleting what an attempt left under this path hours ago.
        if written_ms - file.written_ms > Step::Hour.ms() && !file.dir().is_empty() {
            file.path = format!(
                "{}/{}",
                file.dir(),
                file.name().replacen('-', &format!("-{}_", written_ms / Step::Hour.ms()), 1)
            );
        }
        self.storage.put(&self.key_of(&file), Expect::Anything, bytes).await?;
        Ok(DataFile { written_ms, ..file })
    }

    pub async fn records<R: Record>(&self, file: &DataFile) -> Result<Vec<R>, Error> {
        let (place, read) = (self.place().join(&file.path), self.storage.read(&self.key_of(file), 0..u64::MAX).await);
        let (_, bytes) = read.map_err(|error| Error::of_listed_file(&place, error))?;
        if sums::is_damaged(&bytes) {
            let remedy = "a collector of this archive sets it aside when it is asked again".into();
            return Err(Error::Damaged { place: place.to_string(), remedy });
        }
        records::decode(bytes).map_err(|error| Error::table(place, &error))
    }
}

impl DataFile {
    pub fn new(path: String, encoded: &Encoded) -> Self {
        Self {
            path,
            len: encoded.bytes.len() as u64,
            stats: encoded.stats.clone(),
            written_ms: Utc::now().timestamp_millis(),
        }
    }

    /// A path that no other writer picks.
    pub fn fresh_path(prefix: &str, suffix: &str) -> String {
        format!("{prefix}{:032x}{suffix}.parquet", rand::random::<u128>())
    }

    pub fn dir(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(dir, _)| dir)
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn partition(&self, column: &str) -> Option<&str> {
        self.partitions().find_map(|(name, value)| (name == column).then_some(value))
    }

    pub(super) fn addition(&self) -> Add {
        Add {
            path: self.path.clone(),
            partition_values: self
                .partitions()
                .map(|(name, value)| (name.to_owned(), Some(value.to_owned())))
                .collect(),
            size: self.len.cast_signed(),
            modification_time: self.written_ms,
            data_change: true,
            stats: self.stats.clone(),
            ..Add::default()
        }
    }

    pub(super) fn removal(&self) -> Remove {
        let Add { path, partition_values, size, .. } = self.addition();
        Remove {
            path,
            data_change: true,
            deletion_timestamp: Some(Utc::now().timestamp_millis()),
            extended_file_metadata: Some(true),
            partition_values: Some(partition_values),
            size: Some(size),
            ..Remove::default()
        }
    }

    fn partitions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.dir().split('/').filter_map(|dir| dir.split_once('='))
    }
}

impl PartialEq for DataFile {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}
