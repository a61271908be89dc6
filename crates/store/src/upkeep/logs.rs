//! Deleting the cluster's logs once they are past their retention.

use std::collections::{BTreeMap, BTreeSet};

use archive::{Object, Storage};
use futures::{StreamExt, stream};

use crate::Error;

/// The folders of a cluster that hold logs. In two of them, a directory whose name starts as given here is one log:
/// a rolling event log, or an application's timeline files.
const FOLDERS: [(&str, Option<&str>); 4] =
    [("sparklogs", Some("eventlog_v2_")), ("ytslogs", Some("application_")), ("logs", None), ("yarnlogs", None)];
const PARALLEL_DELETES: usize = 16;
/// A log that cannot be deleted holds up no other, but a role that may delete nothing should not try a million times.
const MAX_FAILURES: usize = 100;

/// Files that are of no use without each other, so they expire together with the youngest.
struct Log {
    /// The key of the only file, or of the directory.
    root: String,
    /// In key order. So a rolling log loses its `appstatus` file first, and no reader takes the rest for a whole log.
    files: Vec<Object>,
}

/// When any log was last written.
pub(crate) async fn newest_ms(cluster: &dyn Storage) -> Result<Option<i64>, Error> {
    let mut newest_ms = None;
    for folder in FOLDERS {
        newest_ms = newest_ms.max(logs_in(cluster, folder).await?.iter().map(Log::written_ms).max());
    }
    Ok(newest_ms)
}

/// What [`expire`] did, in files.
#[derive(Default)]
pub(super) struct Expired {
    pub deleted: usize,
    /// Those that only the later horizon would have deleted.
    pub held: usize,
}

/// Deletes the logs that were last written before `horizon_ms`, and counts those from then to `later_horizon_ms`.
pub(super) async fn expire(cluster: &dyn Storage, horizon_ms: i64, later_horizon_ms: i64) -> Result<Expired, Error> {
    let mut expired = Expired::default();
    let mut failures = Vec::new();
    for folder in FOLDERS {
        let mut logs = logs_in(cluster, folder).await?;
        let held = logs.iter().filter(|log| (horizon_ms..later_horizon_ms).contains(&log.written_ms()));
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

async fn logs_in(cluster: &dyn Storage, (folder, prefix): (&str, Option<&str>)) -> Result<Vec<Log>, Error> {
    let mut by_root = BTreeMap::<String, Vec<Object>>::new();
    for file in cluster.list(folder, "").await? {
        by_root.entry(root_of(&file.key, prefix).to_owned()).or_default().push(file);
    }
    Ok(by_root.into_iter().map(|(root, files)| Log { root, files }).collect())
}

/// `key` up to its first part that starts with `prefix`, or all of it.
fn root_of<'a>(key: &'a str, prefix: Option<&str>) -> &'a str {
    let start = prefix.and_then(|prefix| key.find(&format!("/{prefix}")));
    let end = start.and_then(|start| Some(start + 1 + key[start + 1..].find('/')?));
    &key[..end.unwrap_or(key.len())]
}

impl Log {
    fn written_ms(&self) -> i64 {
        self.files.iter().map(Object::modified_ms).max().unwrap_or_default()
    }

    /// The directories above its files, but for the cluster's folder of logs itself.
    fn directories(&self) -> impl Iterator<Item = String> {
        self.files
            .iter()
            .flat_map(|file| file.key.match_indices('/').skip(1).map(|(end, _)| file.key[..end].to_owned()))
    }

    /// Returns how many files were deleted. A long listing may be old by now, so the log is looked at again first.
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
