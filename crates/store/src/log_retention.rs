//! Deletes a cluster's shipped logs once they are past their retention.
//!
//! The store does this as part of compaction, because it has the retention settings and the trusted time.

use std::collections::{BTreeMap, BTreeSet};

use archive::{Object, Storage, layout};
use futures::{StreamExt, stream};

use crate::error::Error;

const FOLDERS: [LogFolder; 4] = [
    LogFolder { name: layout::SPARK_LOGS, log_dir_prefix: Some("eventlog_v2_") },
    LogFolder { name: layout::TIMELINE_LOGS, log_dir_prefix: Some("application_") },
    LogFolder { name: layout::HOST_LOGS, log_dir_prefix: None },
    LogFolder { name: layout::AGGREGATED_LOGS, log_dir_prefix: None },
];
const PARALLEL_DELETES: usize = 16;
/// A log that cannot be deleted holds up no other, but a role that may delete nothing should not try a million times.
const MAX_FAILURES: usize = 100;

/// A folder of a cluster that holds logs.
#[derive(Clone, Copy)]
struct LogFolder {
    name: &'static str,
    /// A directory whose name starts with this is one log: a rolling event log, or an application's timeline files.
    /// Any other file is a log by itself.
    log_dir_prefix: Option<&'static str>,
}

/// Files that are of no use without each other, and so expire together with the youngest.
struct Log {
    /// The key of the only file, or of the directory.
    root: String,
    /// In key order. So a rolling log loses its `appstatus` file first, and no reader takes the rest for a whole log.
    files: Vec<Object>,
}

/// The numbers of files that [`expire`] has dealt with.
#[derive(Default)]
pub(crate) struct ExpiredLogs {
    pub deleted: usize,
    /// The files that are kept only because the clock is not trusted.
    pub held: usize,
}

/// When any log of the cluster was last written.
pub(crate) async fn last_written_ms(cluster: &dyn Storage) -> Result<Option<i64>, Error> {
    let mut newest_ms = None;
    for folder in FOLDERS {
        newest_ms = newest_ms.max(logs_in(cluster, folder).await?.iter().map(Log::written_ms).max());
    }
    Ok(newest_ms)
}

/// Deletes the logs that were last written before `horizon_ms`, which follows from the trusted time. Logs from between
/// that and `clock_horizon_ms`, which follows from this machine's clock, are only counted.
pub(crate) async fn expire(
    cluster: &dyn Storage,
    horizon_ms: i64,
    clock_horizon_ms: i64,
) -> Result<ExpiredLogs, Error> {
    let mut expired = ExpiredLogs::default();
    let mut failures = Vec::new();
    for folder in FOLDERS {
        let mut logs = logs_in(cluster, folder).await?;
        let held = logs.iter().filter(|log| (horizon_ms..clock_horizon_ms).contains(&log.written_ms()));
        expired.held += held.map(|log| log.files.len()).sum::<usize>();
        logs.retain(|log| log.written_ms() < horizon_ms);

        let directories: BTreeSet<String> = logs.iter().flat_map(Log::directories).collect();
        let mut deletes = stream::iter(logs).map(|log| log.delete(cluster)).buffer_unordered(PARALLEL_DELETES);
        while failures.len() < MAX_FAILURES
            && let Some(outcome) = deletes.next().await
        {
            match outcome {
                Ok(count) => expired.deleted += count,
                Err(error) => failures.push(error),
            }
        }
        // In reverse order, each directory comes before its parent.
        for directory in directories.iter().rev() {
            failures.extend(cluster.remove_empty_folder(directory).await.err());
        }
    }
    failures.into_iter().next().map_or(Ok(expired), |error| Err(error.into()))
}

async fn logs_in(cluster: &dyn Storage, folder: LogFolder) -> Result<Vec<Log>, Error> {
    let mut by_root = BTreeMap::<String, Vec<Object>>::new();
    for file in cluster.list(folder.name, "").await? {
        let root = folder.log_dir_prefix.and_then(|prefix| log_dir_of(&file.key, prefix)).unwrap_or(&file.key);
        by_root.entry(root.to_owned()).or_default().push(file);
    }
    Ok(by_root.into_iter().map(|(root, files)| Log { root, files }).collect())
}

/// The outermost directory of `key` whose name starts with `prefix`.
fn log_dir_of<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    let name_start = key.find(&format!("/{prefix}"))? + 1;
    let name_len = key[name_start..].find('/')?;
    Some(&key[..name_start + name_len])
}

impl Log {
    fn written_ms(&self) -> i64 {
        self.files.iter().map(Object::modified_ms).max().unwrap_or_default()
    }

    /// Every directory above one of the log's files, except for the [`LogFolder`] itself.
    fn directories(&self) -> impl Iterator<Item = String> {
        self.files
            .iter()
            .flat_map(|file| file.key.match_indices('/').skip(1).map(|(end, _)| file.key[..end].to_owned()))
    }

    /// Deletes the log unless it has changed since it was listed, which may be long ago. Returns the number of files.
    async fn delete(self, cluster: &dyn Storage) -> Result<usize, archive::Error> {
        let files = if self.files.iter().any(|file| file.key == self.root) {
            Vec::from_iter(cluster.head(&self.root).await?)
        } else {
            cluster.list(&self.root, "").await?
        };
        let is_unchanged = |file: &Object| {
            let listed = self.files.binary_search_by(|listed| listed.key.cmp(&file.key));
            listed.is_ok_and(|index| self.files[index].version == file.version)
        };
        if !files.iter().all(is_unchanged) {
            return Ok(0);
        }
        for file in &files {
            cluster.delete(&file.key).await?;
        }
        Ok(files.len())
    }
}
