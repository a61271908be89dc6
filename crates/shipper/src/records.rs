//! What a mirror believes its destination holds, and how far it trusts that.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{SystemTime, UNIX_EPOCH};

use archive::{Object, Version};

use crate::fingerprint::Fingerprint;
use crate::layout::{Job, Keys, Task, split};
use crate::rotation::first_sight;
use crate::source::{Entry, FileId, Stamp};

#[derive(Debug, Clone)]
pub(crate) struct Record {
    pub object: Object,
    /// Of an earlier version, if someone else has written since.
    pub known: Option<Known>,
}

/// What is known about the content of one version of an object.
#[derive(Debug, Clone)]
pub(crate) struct Known {
    pub version: Version,
    pub fingerprint: Fingerprint,
    /// The source file, as it was when it last began with these bytes.
    pub source: Option<Stamp>,
    /// Nothing more can be due unless the source's listing changes.
    pub is_settled: bool,
    /// When this process last compared every byte with the source.
    pub proven_at: Option<SystemTime>,
}

impl Record {
    pub fn current(&self) -> Option<&Known> {
        self.known.as_ref().filter(|known| known.version == self.object.version)
    }

    pub fn source_id(&self) -> Option<FileId> {
        Some(self.known.as_ref()?.source?.id)
    }

    pub fn settled_as(&self) -> Option<Stamp> {
        self.current().filter(|known| known.is_settled)?.source
    }
}

#[derive(Default)]
pub(crate) struct Records {
    pub by_key: BTreeMap<String, Record>,
    /// Keys to look at in the destination before their next use: a write failed and may have
    /// landed, or another shipper is at work on them.
    pub doubted: HashSet<String>,
    /// In-progress names that could only be emptied, not deleted.
    pub undeletable: HashSet<String>,
    /// Rotating files that need no key, as they were then.
    pub passed_over: HashMap<FileId, Stamp>,
    /// The edges of rotations that the ledger does not know, so that each is fetched once.
    pub unknown_edges: HashMap<String, u64>,
    /// Of the oldest rotation in the destination.
    first_sight: Option<SystemTime>,
}

impl Records {
    /// Also returns the keys of `known` that the destination lacks.
    pub fn new(objects: Vec<Object>, mut known: HashMap<String, Known>) -> (Self, Vec<String>) {
        let first_sight = objects.iter().filter_map(|object| first_sight(&object.key)).min();
        let record = |object: Object| (object.key.clone(), Record { known: known.remove(&object.key), object });
        let by_key = objects.into_iter().map(record).collect();
        (Self { by_key, first_sight, ..Self::default() }, known.into_keys().collect())
    }

    /// What the destination held when the ledger was last written. It serves until the destination is listed.
    pub fn from_ledger(known: HashMap<String, Known>) -> Self {
        let object = |(key, known): (&String, &Known)| Object {
            key: key.clone(),
            len: known.fingerprint.len,
            version: known.version.clone(),
            modified: UNIX_EPOCH,
        };
        Self::new(known.iter().map(object).collect(), known).0
    }

    /// When howdah came. The destination remembers that when the ledger is new.
    pub fn mirrored_since(&self, by_ledger: Option<SystemTime>) -> SystemTime {
        self.first_sight.into_iter().chain(by_ledger).min().unwrap_or(UNIX_EPOCH)
    }

    pub fn keys(&self) -> Keys<'_, Record> {
        Keys(&self.by_key)
    }

    /// Whether a task is known to be done, without any request.
    pub fn is_done(&self, task: &Task) -> bool {
        match task {
            Task::Ship(job) => self.is_shipped(job),
            Task::Retire { key, .. } => {
                self.undeletable.contains(key) || !(self.by_key.contains_key(key) || self.doubted.contains(key))
            }
            Task::Rotate(entries) => self.unsettled(entries).is_empty(),
        }
    }

    /// The files of one directory that may hold bytes which the archive lacks.
    pub fn unsettled<'a>(&self, entries: &'a [Entry]) -> Vec<&'a Entry> {
        let dir = entries.first().map_or("", |entry| split(&entry.path).0);
        let settled: HashMap<FileId, Stamp> = self
            .keys()
            .in_dir(dir)
            .filter_map(|(_, record)| record.settled_as())
            .map(|stamp| (stamp.id, stamp))
            .collect();
        let is_quiet =
            |stamp: &Stamp| [&settled, &self.passed_over].iter().any(|quiet| quiet.get(&stamp.id) == Some(stamp));
        entries.iter().filter(|entry| !is_quiet(&entry.stamp)).collect()
    }

    /// How many bytes a task has to send, as far as listings tell.
    pub fn listed_backlog(&self, task: &Task) -> u64 {
        match task {
            Task::Ship(job) => {
                let archived = self.by_key.get(&job.key).or_else(|| self.by_key.get(job.twin.as_ref()?));
                job.entry.stamp.len.saturating_sub(archived.map_or(0, |record| record.object.len))
            }
            Task::Retire { .. } | Task::Rotate(_) => 0,
        }
    }

    /// How much of the file `id` the object at `key` accounts for. A torn chunk that was held back counts too.
    pub fn archived_len(&self, key: &str, id: FileId) -> u64 {
        let Some(record) = self.by_key.get(key) else { return 0 };
        match record.current().and_then(|known| known.source) {
            Some(source) if source.id == id => source.len,
            Some(_) => 0,
            None => record.object.len,
        }
    }

    /// How much of the rotating file at `path` is archived, as far as its id tells.
    pub fn archived_len_of_rotation(&self, path: &str, stamp: Stamp) -> u64 {
        // An object that is longer, and older, is of what the file held before it was cut short.
        let is_stale = |source: &Stamp| source.len > stamp.len && source.changed_ns < stamp.changed_ns;
        let source = self.continued_by(path, stamp.id).and_then(|record| record.known.as_ref()?.source);
        source.filter(|source| !is_stale(source)).map_or(0, |source| source.len)
    }

    /// The object in the directory of `path` that the file `id` was last shipped to.
    pub fn continued_by(&self, path: &str, id: FileId) -> Option<&Record> {
        let records = self.keys().in_dir(split(path).0).map(|(_, record)| record);
        records.filter(|record| record.source_id() == Some(id)).last()
    }

    fn is_shipped(&self, job: &Job) -> bool {
        self.by_key.get(&job.key).and_then(Record::settled_as) == Some(job.entry.stamp)
    }
}
