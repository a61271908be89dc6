//! Which files make up a log, and how their bytes become lines.

pub(crate) mod codec;
mod lines;

use std::collections::BTreeMap;

use archive::{Location, Object, Storage};
pub(crate) use lines::{Lines, Place, Source};
use serde::{Deserialize, Serialize};

use crate::Error;

const IN_PROGRESS: &str = ".inprogress";
const MARKER_PREFIX: &str = "appstatus_";

/// The files that tell of one application, or of one attempt of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Log {
    /// The key of a single file without `.inprogress`, or a directory.
    pub name: String,
    /// In the order to read them.
    pub files: Vec<File>,
    pub is_rolling: bool,
    /// Its writer has not closed it.
    pub is_open: bool,
    /// The first part that a rolling log lacks.
    pub gap: Option<u64>,
    pub modified_ms: i64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct File {
    pub key: String,
    pub len: u64,
    pub version: String,
}

impl Log {
    /// The event logs among the objects of a directory. Names with a dot in front are passed over, as Spark does.
    pub fn group(objects: Vec<Object>) -> Vec<Self> {
        let (mut singles, mut rolling) = (BTreeMap::<String, Self>::new(), BTreeMap::<String, Vec<Object>>::new());
        for object in objects {
            if object.key.split('/').any(|part| part.starts_with('.')) || object.key.ends_with("_$folder$") {
                continue;
            }
            let (dir, name) = split(&object.key);
            if name.starts_with(MARKER_PREFIX) || part_number(name).is_some() {
                rolling.entry(dir.to_owned()).or_default().push(object);
            } else if !split(dir).1.starts_with("eventlog_v2_") {
                // In a sorted listing the final name comes before its stale twin.
                let log = Self::single(&object);
                singles.entry(log.name.clone()).or_insert(log);
            }
        }
        singles.into_values().chain(rolling.into_iter().map(|(dir, objects)| Self::rolling(dir, &objects))).collect()
    }

    pub fn single(object: &Object) -> Self {
        let name = object.key.strip_suffix(IN_PROGRESS);
        Self { is_open: name.is_some(), ..Self::of(name.unwrap_or(&object.key).to_owned(), [object]) }
    }

    pub fn of<'a>(name: String, objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut log = Self { name, ..Self::default() };
        for object in objects {
            log.files.push(File { key: object.key.clone(), len: object.len, version: object.version.0.clone() });
            log.modified_ms = log.modified_ms.max(object.modified_ms());
        }
        log.files.shrink_to_fit();
        log
    }

    /// A compacted part has lost events, so it is read only in the place of parts that are gone.
    fn rolling(dir: String, objects: &[Object]) -> Self {
        let (mut parts, mut compacted, mut is_open) = (BTreeMap::new(), BTreeMap::new(), true);
        for object in objects.iter().filter(|object| !object.key.ends_with(IN_PROGRESS)) {
            match part_number(split(&object.key).1) {
                Some(number) if object.key.rsplit('.').next() == Some("compact") => {
                    _ = compacted.insert(number, object);
                }
                Some(number) => _ = parts.entry(number).or_insert(object),
                None => is_open = false,
            }
        }
        let mut first = 1;
        if let Some((last, compacted)) = compacted.pop_last()
            && (parts.range(..=last).count() as u64) < last
        {
            (parts, first) = (parts.split_off(&last), last);
            parts.insert(last, compacted);
        }
        let gap = (first..=u64::MAX).zip(parts.keys()).find(|(due, found)| due != *found).map(|(due, _)| due);
        Self { is_rolling: true, is_open, gap, ..Self::of(dir, parts.into_values()) }
    }

    /// The same event log as it is now.
    pub async fn look_again(&self, storage: &dyn Storage) -> Result<Self, Error> {
        let found = if self.is_rolling {
            Self::group(storage.list(&self.name, "").await?).into_iter().find(|log| log.name == self.name)
        } else {
            // The final name comes again, since the rename may fall between the first two.
            let mut found = None;
            for key in [self.name.clone(), format!("{}{IN_PROGRESS}", self.name), self.name.clone()] {
                if found.is_none() {
                    found = storage.head(&key).await?.as_ref().map(Self::single);
                }
            }
            found
        };
        let log = found.ok_or_else(|| Error::Unknown(format!("{} is gone", storage.location().join(&self.name))))?;
        Ok(log.measured(storage).await)
    }

    /// A listing of HDFS does not show how long an open file is.
    pub async fn measured(mut self, storage: &dyn Storage) -> Self {
        if let (true, Location::Hdfs { .. }, Some(last)) = (self.is_open, storage.location(), self.files.last_mut())
            && let Ok(Some(object)) = storage.head(&last.key).await
        {
            (last.len, last.version) = (object.len, object.version.0);
        }
        self
    }

    /// Its URL, if it lies in `directory`.
    pub fn place(&self, directory: &Location) -> String {
        directory.join(if let [only] = &self.files[..] { &only.key } else { &self.name }).to_string()
    }

    pub fn len(&self) -> u64 {
        self.files.iter().map(|file| file.len).sum()
    }
}

impl File {
    /// Without its directory, and the same before and after its writer's rename.
    pub fn name(&self) -> &str {
        split(self.key.strip_suffix(IN_PROGRESS).unwrap_or(&self.key)).1
    }
}

fn split(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

fn part_number(name: &str) -> Option<u64> {
    name.strip_prefix("events_")?.split_once('_')?.0.parse().ok()
}
