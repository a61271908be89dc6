//! Works out which files make up a log.
//!
//! Spark writes an event log either as one file, or as a rolling log in a directory of numbered parts:
//!
//! ```text
//! <id>[.<codec>][.inprogress]
//! eventlog_v2_<id>/appstatus_<id>[.inprogress]            an empty file that tells whether the log is open
//! eventlog_v2_<id>/events_<number>_<id>[.<codec>][.compact]
//! ```

use std::collections::BTreeMap;

use archive::{Location, Object, Storage};
use serde::{Deserialize, Serialize};

use crate::error::Error;

/// The suffix that Spark removes when it closes a log.
pub(crate) const IN_PROGRESS: &str = ".inprogress";
pub(crate) const ROLLING_DIR_PREFIX: &str = "eventlog_v2_";
pub(crate) const STATUS_FILE_PREFIX: &str = "appstatus_";

/// The files that are read together: an event log, the timeline files of one Tez application, or one object of YARN's
/// records. Catalogs store this as JSON, so the fields must keep their names.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Log {
    /// The key of the directory, or that of the single file without `.inprogress`.
    pub name: String,
    /// The files, in the order in which they must be read.
    pub files: Vec<LogFile>,
    pub is_rolling: bool,
    /// Whether the writer has not closed the log. It may still be writing, or it may have died.
    pub is_open: bool,
    /// The number of the first part that a rolling log lacks.
    pub gap: Option<u64>,
    /// When the newest of the files was last written.
    pub modified_ms: i64,
}

/// One file of a log, as it was when it was listed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogFile {
    pub key: String,
    pub len: u64,
    /// The storage's version of the file, which changes whenever it is written.
    pub version: String,
}

impl Log {
    /// Groups the sorted listing of a directory into event logs. Like Spark, it ignores names that start with a dot.
    pub fn find_event_logs(objects: Vec<Object>) -> Vec<Self> {
        let mut single_files = BTreeMap::<String, Self>::new();
        let mut rolling_dirs = BTreeMap::<String, Vec<Object>>::new();
        for object in objects {
            let is_hidden = object.key.split('/').any(|part| part.starts_with('.'));
            let is_directory_marker = object.key.ends_with("_$folder$");
            if is_hidden || is_directory_marker {
                continue;
            }
            let name = file_name(&object.key);
            let dir = parent(&object.key);
            if name.starts_with(STATUS_FILE_PREFIX) || part_number(name).is_some() {
                rolling_dirs.entry(dir.to_owned()).or_default().push(object);
            } else if !file_name(dir).starts_with(ROLLING_DIR_PREFIX) {
                // A closed log sorts before a stale copy that still ends in `.inprogress`, so the closed one is kept.
                let log = Self::single(&object);
                single_files.entry(log.name.clone()).or_insert(log);
            }
        }
        let rolling = rolling_dirs.into_iter().map(|(dir, objects)| Self::rolling(dir, &objects));
        single_files.into_values().chain(rolling).collect()
    }

    /// A log of one file.
    pub fn single(object: &Object) -> Self {
        let final_name = object.key.strip_suffix(IN_PROGRESS);
        let name = final_name.unwrap_or(&object.key).to_owned();
        Self { is_open: final_name.is_some(), ..Self::new(name, [object]) }
    }

    /// A closed log of `objects`, in that order.
    pub fn new<'a>(name: String, objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut log = Self { name, ..Self::default() };
        for object in objects {
            log.files.push(LogFile { key: object.key.clone(), len: object.len, version: object.version.0.clone() });
            log.modified_ms = log.modified_ms.max(object.modified_ms());
        }
        log.files.shrink_to_fit();
        log
    }

    /// Orders the parts of a rolling log.
    ///
    /// The History Server may compact the parts up to some number into one file, which drops the events of finished
    /// jobs. That file is therefore used only if some of the parts that it replaces are gone.
    fn rolling(dir: String, objects: &[Object]) -> Self {
        let mut parts = BTreeMap::new();
        let mut compacted = BTreeMap::new();
        let mut is_open = true;
        for object in objects.iter().filter(|object| !object.key.ends_with(IN_PROGRESS)) {
            let Some(number) = part_number(file_name(&object.key)) else {
                // This is the status file, and it has its final name.
                is_open = false;
                continue;
            };
            if object.key.rsplit('.').next() == Some("compact") {
                compacted.insert(number, object);
            } else {
                parts.entry(number).or_insert(object);
            }
        }
        let mut first_number = 1;
        if let Some((last_replaced, compacted)) = compacted.pop_last()
            && (parts.range(..=last_replaced).count() as u64) < last_replaced
        {
            parts = parts.split_off(&last_replaced);
            parts.insert(last_replaced, compacted);
            first_number = last_replaced;
        }
        let mut numbers = (first_number..=u64::MAX).zip(parts.keys());
        let gap = numbers.find(|(expected, found)| expected != *found).map(|(expected, _)| expected);
        Self { is_rolling: true, is_open, gap, ..Self::new(dir, parts.into_values()) }
    }

    /// Asks the storage for the present state of this event log.
    pub async fn refreshed(&self, storage: &dyn Storage) -> Result<Self, Error> {
        let found = if self.is_rolling {
            let objects = storage.list(&self.name, "").await?;
            Self::find_event_logs(objects).into_iter().find(|log| log.name == self.name)
        } else {
            self.find_single_file(storage).await?
        };
        let log = found.ok_or_else(|| Error::NotFound(format!("{} is gone", storage.location().join(&self.name))))?;
        Ok(log.with_true_length(storage).await)
    }

    async fn find_single_file(&self, storage: &dyn Storage) -> Result<Option<Self>, archive::Error> {
        let open_name = format!("{}{IN_PROGRESS}", self.name);
        // The final name is tried twice, because Spark may rename the file between the first two requests.
        for key in [&self.name, &open_name, &self.name] {
            if let Some(object) = storage.head(key).await? {
                return Ok(Some(Self::single(&object)));
            }
        }
        Ok(None)
    }

    /// Corrects the length of the last file if it is open on HDFS, where a listing lags behind what was written.
    pub async fn with_true_length(mut self, storage: &dyn Storage) -> Self {
        if self.is_open
            && matches!(storage.location(), Location::Hdfs { .. })
            && let Some(last) = self.files.last_mut()
            && let Ok(Some(object)) = storage.head(&last.key).await
        {
            last.len = object.len;
            last.version = object.version.0;
        }
        self
    }

    /// Whether the writer may still append to `file`, which is one of this log's.
    pub fn may_grow(&self, file: &LogFile) -> bool {
        self.is_open && self.files.last() == Some(file)
    }

    /// Returns the log's URL, given the directory in which it was found.
    pub fn url(&self, directory: &Location) -> String {
        let key = if let [only] = &self.files[..] { &only.key } else { &self.name };
        directory.join(key).to_string()
    }

    /// The total length of the files, in bytes.
    pub fn len(&self) -> u64 {
        self.files.iter().map(|file| file.len).sum()
    }
}

impl LogFile {
    /// The file's name without `.inprogress`, so that it stays the same when Spark closes the log.
    pub fn name(&self) -> &str {
        file_name(self.key.strip_suffix(IN_PROGRESS).unwrap_or(&self.key))
    }
}

fn file_name(key: &str) -> &str {
    key.rsplit_once('/').map_or(key, |(_, name)| name)
}

fn parent(key: &str) -> &str {
    key.rsplit_once('/').map_or("", |(dir, _)| dir)
}

/// Returns the number in a name of the form `events_<number>_<id>`.
fn part_number(name: &str) -> Option<u64> {
    name.strip_prefix("events_")?.split_once('_')?.0.parse().ok()
}
