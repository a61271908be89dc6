//! What a mirror believes that its destination holds.
//!
//! The cache is filled from one listing of the destination and from the ledger, and is updated after each write. It
//! lets a cycle tell, without a request, which files have nothing new. Nothing here does I/O.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{SystemTime, UNIX_EPOCH};

use archive::{Object, Version};

use crate::file::{Entry, FileId, FileStat};
use crate::fingerprint::Fingerprint;
use crate::layout::{Task, Upload, rotating};
use crate::paths::{Keys, split};

#[derive(Default)]
pub(crate) struct ObjectCache {
    pub by_key: BTreeMap<String, CachedObject>,
    /// The keys that must be looked up in the destination before their next use, because a write failed and may still
    /// have landed, or because another shipper may be writing them.
    pub invalidated: HashSet<String>,
    /// The in-progress keys that were emptied because howdah may not delete them.
    pub undeletable: HashSet<String>,
    /// The rotating files that need no key, because they are empty or too old. Each is examined again if it changes.
    pub skipped: HashMap<FileId, FileStat>,
    /// The checksums of the edges of rotations that the ledger does not know, so that each is fetched only once.
    pub fetched_edges: HashMap<String, u64>,
    /// When the oldest rotation in the destination was first seen.
    oldest_rotation: Option<SystemTime>,
}

#[derive(Debug, Clone)]
pub(crate) struct CachedObject {
    pub object: Object,
    /// Describes an earlier version of the object if someone else has written it since.
    pub content: Option<Content>,
}

/// What is known about the bytes of one version of an object.
#[derive(Debug, Clone)]
pub(crate) struct Content {
    pub version: Version,
    pub fingerprint: Fingerprint,
    /// The source file, as it was when it was last found to begin with these bytes.
    pub source: Option<FileStat>,
    /// Whether the source file needs no further look for as long as it is listed as `source`.
    pub is_settled: bool,
    /// When this process last compared every byte with the source file.
    pub compared_at: Option<SystemTime>,
}

impl CachedObject {
    /// The content, unless it describes an earlier version.
    pub fn current_content(&self) -> Option<&Content> {
        self.content.as_ref().filter(|content| content.version == self.object.version)
    }

    pub fn source_id(&self) -> Option<FileId> {
        Some(self.content.as_ref()?.source?.id)
    }

    /// The source file that this object is a complete and settled copy of.
    pub fn settled_source(&self) -> Option<FileStat> {
        self.current_content().filter(|content| content.is_settled)?.source
    }
}

impl ObjectCache {
    /// Joins a listing of the destination with the ledger's `contents`. Also returns the keys that only the ledger has.
    pub fn new(objects: Vec<Object>, mut contents: HashMap<String, Content>) -> (Self, Vec<String>) {
        let oldest_rotation = objects.iter().filter_map(|object| rotating::first_seen(&object.key)).min();
        let with_content =
            |object: Object| (object.key.clone(), CachedObject { content: contents.remove(&object.key), object });
        let by_key = objects.into_iter().map(with_content).collect();
        (Self { by_key, oldest_rotation, ..Self::default() }, contents.into_keys().collect())
    }

    /// What the destination held when the ledger was last written. This serves until the destination is listed.
    pub fn from_ledger(contents: HashMap<String, Content>) -> Self {
        let object = |(key, content): (&String, &Content)| Object {
            key: key.clone(),
            len: content.fingerprint.len,
            version: content.version.clone(),
            modified: UNIX_EPOCH,
        };
        Self::new(contents.iter().map(object).collect(), contents).0
    }

    /// When howdah began to mirror this source. If the ledger is new, the keys of the rotations still tell that.
    pub fn mirrored_since(&self, ledger_created_at: Option<SystemTime>) -> SystemTime {
        self.oldest_rotation.into_iter().chain(ledger_created_at).min().unwrap_or(UNIX_EPOCH)
    }

    pub fn keys(&self) -> Keys<'_, CachedObject> {
        Keys(&self.by_key)
    }

    /// The objects in the same directory as `path`, in key order.
    pub fn beside<'a>(&'a self, path: &str) -> impl Iterator<Item = &'a CachedObject> + use<'a> {
        self.keys().in_dir(split(path).0).map(|(_, cached)| cached)
    }

    /// Whether a task is known to be done.
    pub fn is_done(&self, task: &Task) -> bool {
        match task {
            Task::Ship(upload) => self.is_shipped(upload),
            Task::Retire { key, .. } => {
                let may_exist = self.by_key.contains_key(key) || self.invalidated.contains(key);
                !may_exist || self.undeletable.contains(key)
            }
            Task::Rotate(entries) => self.unsettled(entries).is_empty(),
        }
    }

    /// Of the rotating files of one directory, returns those that may hold bytes which the archive lacks.
    pub fn unsettled<'a>(&self, entries: &'a [Entry]) -> Vec<&'a Entry> {
        let Some(first) = entries.first() else { return Vec::new() };
        let settled: HashMap<FileId, FileStat> =
            self.beside(&first.path).filter_map(CachedObject::settled_source).map(|stat| (stat.id, stat)).collect();
        let needs_nothing =
            |stat: &FileStat| settled.get(&stat.id) == Some(stat) || self.skipped.get(&stat.id) == Some(stat);
        entries.iter().filter(|entry| !needs_nothing(&entry.stat)).collect()
    }

    /// How many bytes a task has to send, as far as the listings tell.
    pub fn listed_backlog(&self, task: &Task) -> u64 {
        match task {
            Task::Ship(upload) => {
                let archived =
                    self.by_key.get(&upload.key).or_else(|| self.by_key.get(upload.in_progress_key.as_ref()?));
                upload.entry.stat.len.saturating_sub(archived.map_or(0, |cached| cached.object.len))
            }
            Task::Retire { .. } | Task::Rotate(_) => 0,
        }
    }

    /// How many bytes of the file `id` the object at `key` accounts for. A torn chunk that was held back counts too.
    pub fn archived_len(&self, key: &str, id: FileId) -> u64 {
        let Some(cached) = self.by_key.get(key) else { return 0 };
        match cached.current_content().and_then(|content| content.source) {
            Some(source) if source.id == id => source.len,
            Some(_) => 0,
            None => cached.object.len,
        }
    }

    /// How many bytes of the rotating file at `path` are archived, as far as its id tells.
    pub fn archived_len_of_rotation(&self, path: &str, stat: FileStat) -> u64 {
        // An object that is both longer and older holds what the file had before it was truncated.
        let is_stale = |source: &FileStat| source.len > stat.len && source.changed_ns < stat.changed_ns;
        let source = self.last_shipped_to(path, stat.id).and_then(|cached| cached.content.as_ref()?.source);
        source.filter(|source| !is_stale(source)).map_or(0, |source| source.len)
    }

    /// The object in the directory of `path` that the rotating file `id` was last shipped to.
    pub fn last_shipped_to(&self, path: &str, id: FileId) -> Option<&CachedObject> {
        self.beside(path).filter(|cached| cached.source_id() == Some(id)).last()
    }

    fn is_shipped(&self, upload: &Upload) -> bool {
        self.by_key.get(&upload.key).and_then(CachedObject::settled_source) == Some(upload.entry.stat)
    }
}
