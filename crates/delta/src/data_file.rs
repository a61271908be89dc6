//! A Parquet file as a table's log describes it.

use bytes::Bytes;
use deltalake_core::kernel::{Add, Remove};

/// A finished Parquet file in memory.
pub struct EncodedFile {
    pub bytes: Bytes,
    /// Delta's statistics for the file, as JSON.
    pub stats: Option<String>,
}

/// A Parquet file of a table. Two are equal if their paths are, because a path is never used twice.
#[derive(Debug, Clone)]
pub struct DataFile {
    /// The path below the table's directory. Folders of the form `column=value` give the file's partition.
    pub path: String,
    pub len: u64,
    /// Delta's statistics for the file, as JSON.
    pub stats: Option<String>,
    /// When the file was uploaded, in Unix milliseconds. Until then, it is the time at which it was encoded.
    pub written_ms: i64,
}

/// Returns a path with a random part between `prefix` and `suffix`, so that no other writer picks the same.
pub fn unique_path(prefix: &str, suffix: &str) -> String {
    format!("{prefix}{:032x}{suffix}.parquet", rand::random::<u128>())
}

impl DataFile {
    /// Describes a file that is not uploaded yet.
    pub fn new(path: String, encoded: &EncodedFile, now_ms: i64) -> Self {
        Self { path, len: encoded.bytes.len() as u64, stats: encoded.stats.clone(), written_ms: now_ms }
    }

    /// The folders of the path, which are empty in a table without partitions.
    pub fn dir(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(dir, _)| dir)
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The file's value of a partition column.
    pub fn partition(&self, column: &str) -> Option<&str> {
        self.partitions().find_map(|(name, value)| (name == column).then_some(value))
    }

    /// The number of rows according to the statistics, or zero if the file has none.
    pub fn row_count(&self) -> usize {
        let stats = self.stats.as_deref().and_then(|stats| serde_json::from_str::<serde_json::Value>(stats).ok());
        stats.and_then(|stats| stats["numRecords"].as_u64()).unwrap_or_default() as usize
    }

    pub(crate) fn add_action(&self) -> Add {
        let partition_values = self.partitions().map(|(name, value)| (name.to_owned(), Some(value.to_owned())));
        Add {
            path: self.path.clone(),
            partition_values: partition_values.collect(),
            size: self.len.cast_signed(),
            modification_time: self.written_ms,
            data_change: true,
            stats: self.stats.clone(),
            ..Add::default()
        }
    }

    pub(crate) fn remove_action(&self, now_ms: i64) -> Remove {
        let Add { path, partition_values, size, .. } = self.add_action();
        Remove {
            path,
            data_change: true,
            deletion_timestamp: Some(now_ms),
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
