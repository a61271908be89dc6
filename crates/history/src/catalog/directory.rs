//! One directory of logs, and what each of them tells. That catalog is kept on local disk and in the
//! archive's `apps/`, so that a log is read for the list only once.

use std::collections::BTreeMap;
use std::io::{self, BufReader, BufWriter};
use std::path::PathBuf;
use std::sync::Arc;

use archive::disk::{self, Existing, blocking};
use archive::{ErrorKind, Expect, Location, Storage};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::HistorySettings;
use super::versions::{FOLDER, FORMAT};
use crate::indexes::{cache_name, packer};
use crate::log::Log;
use crate::tez::{self, Timeline};
use crate::yarn::{self, YarnRecord, YarnSummary};
use crate::{AttemptSummary, Error, mask};

/// As on S3.
const LISTING_PAGE_LEN: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Spark,
    Timeline,
    Yarn,
}

/// How a directory came to be on the list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// It is a folder of the archive.
    Archive,
    /// `--history` names it.
    Setting,
    /// A cluster has noted that Spark writes there. Other clusters may write there too.
    External,
}

pub(super) struct Shelf {
    pub origin: Origin,
    pub cluster: String,
    pub location: Location,
    pub storage: Result<Arc<dyn Storage>, archive::Error>,
    /// By the log's name.
    pub entries: BTreeMap<String, Arc<Entry>>,
    /// Why the last listing failed.
    pub failure: Option<archive::Error>,
    /// Why the cluster's note of external directories could not be read.
    pub note_failure: Option<archive::Error>,
    /// Spark closes each rolling log's directory to other users. One such hides no other log.
    pub closed: Vec<archive::Error>,
    kind: Kind,
    local_file: Option<PathBuf>,
    /// The cluster's `apps/`.
    shared: Option<Arc<dyn Storage>>,
    may_publish: bool,
    state: Freshness,
    objects: usize,
}

#[derive(Default)]
struct Freshness {
    is_loaded: bool,
    is_shown: bool,
    is_saved: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub log: Arc<Log>,
    pub digest: Digest,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Digest {
    Spark(Arc<AttemptSummary>),
    Timeline(Arc<Timeline>),
    Yarn(Vec<Arc<YarnSummary>>),
    /// Until the log changes.
    Unreadable(String),
    /// It is tried again at each look.
    Unreachable(String),
}

/// A log that is new or has changed.
pub(super) struct Unread {
    pub log: Log,
    kind: Kind,
    storage: Arc<dyn Storage>,
    shelf: String,
}

impl Digest {
    /// What could not be read.
    pub fn flaw(&self) -> Option<&String> {
        match self {
            Self::Unreadable(cause) | Self::Unreachable(cause) => Some(cause),
            Self::Timeline(timeline) => timeline.flaw.as_ref(),
            Self::Spark(_) | Self::Yarn(_) => None,
        }
    }
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Spark, Self::Timeline, Self::Yarn];

    pub fn folder(self) -> &'static str {
        match self {
            Self::Spark => "sparklogs",
            Self::Timeline => "ytslogs",
            Self::Yarn => "yarn",
        }
    }
}

impl Shelf {
    pub fn new(settings: &HistorySettings, cluster: &str, kind: Kind, location: Location, origin: Origin) -> Self {
        let is_in_archive = origin == Origin::Archive;
        let shared = is_in_archive.then(|| settings.access.storage(&settings.archive.join(cluster).join(FOLDER)).ok());
        Self {
            origin,
            cluster: cluster.to_owned(),
            storage: settings.access.storage(&location),
            entries: BTreeMap::new(),
            failure: None,
            note_failure: None,
            closed: Vec::new(),
            kind,
            local_file: settings
                .cache_dir
                .as_ref()
                .map(|dir| dir.join(cache_name(&location)).with_extension("catalog")),
            shared: shared.flatten(),
            may_publish: is_in_archive && settings.is_recording && Some(cluster) == settings.cluster.as_deref(),
            state: Freshness { is_saved: true, ..Freshness::default() },
            objects: 0,
            location,
        }
    }

    pub fn is_published(&self) -> bool {
        self.may_publish
    }

    pub fn listing_requests(&self) -> usize {
        self.objects / LISTING_PAGE_LEN + 1
    }

    /// Starts from the local catalog. One that is missing or damaged only costs time.
    pub async fn load(&mut self) {
        if let Some(file) = self.local_file.clone().filter(|_| !self.state.is_loaded && self.entries.is_empty()) {
            self.entries = blocking(move || decode(&std::fs::read(file)?)).await.unwrap_or_default();
        }
    }

    /// Drops what is gone, and returns what must be read.
    pub async fn list(&mut self) -> Vec<Unread> {
        let listed = async {
            let storage = self.storage.clone()?;
            storage.list_readable().await.map(|listed| (storage, listed))
        };
        let (storage, (objects, closed)) = match listed.await {
            Ok(listed) => listed,
            Err(error) => {
                self.failure = Some(error);
                return Vec::new();
            }
        };
        (self.failure, self.closed, self.objects) = (None, closed, objects.len());
        let logs = match self.kind {
            Kind::Spark => Log::group(objects),
            Kind::Timeline => tez::group(&objects),
            Kind::Yarn => {
                objects.iter().filter(|object| object.key.starts_with("application_")).map(Log::single).collect()
            }
        };
        let (mut before, mut unread) = (std::mem::take(&mut self.entries), Vec::new());
        for log in logs {
            let log = log.measured(&*storage).await;
            self.entries.extend(before.remove_entry(&log.name));
            if !self.adopt(self.entries.get(&log.name).cloned(), &log) {
                unread.push(log);
            }
        }
        if !before.is_empty() {
            self.state = Freshness { is_loaded: self.state.is_loaded, ..Freshness::default() };
        }
        if !std::mem::replace(&mut self.state.is_loaded, true) && !unread.is_empty() {
            let shared = self.read_shared().await.unwrap_or_default();
            unread.retain(|log| !self.adopt(shared.get(&log.name).cloned(), log));
        }
        unread
            .into_iter()
            .map(|log| Unread { log, kind: self.kind, storage: storage.clone(), shelf: self.location.to_string() })
            .collect()
    }

    /// Keeps `known` if it was read from the same files as `log` has.
    fn adopt(&mut self, known: Option<Arc<Entry>>, log: &Log) -> bool {
        let is_valid =
            |known: &Arc<Entry>| known.log.files == log.files && !matches!(known.digest, Digest::Unreachable(_));
        let Some(known) = known.filter(is_valid) else { return false };
        if self.entries.get(&log.name).is_none_or(|held| *held.log != *log || held.digest != known.digest) {
            self.put(Entry {
                log: if *known.log == *log { known.log.clone() } else { Arc::new(log.clone()) },
                digest: known.digest.clone(),
            });
        }
        true
    }

    pub fn put(&mut self, entry: Entry) {
        let known = self.entries.get(&entry.log.name);
        // What was read before is better than nothing, and it is still out of date at the next look.
        if known.is_some_and(|known| **known == entry || matches!(entry.digest, Digest::Unreachable(_))) {
            return;
        }
        (self.state.is_shown, self.state.is_saved) = (false, false);
        self.entries.insert(entry.log.name.clone(), Arc::new(entry));
    }

    /// Whether it has changed since the last call.
    pub fn take_news(&mut self) -> bool {
        !std::mem::replace(&mut self.state.is_shown, true)
    }

    /// A failure only costs the next reader time.
    pub async fn save(&mut self) {
        if std::mem::replace(&mut self.state.is_saved, true) {
            return;
        }
        let (entries, file): (Vec<_>, _) = (self.entries.values().cloned().collect(), self.local_file.clone());
        let saving = async {
            let bytes = blocking(move || {
                let mut packed = BufWriter::new(packer(Vec::new())?);
                serde_json::to_writer(&mut packed, &entries)?;
                let bytes = packed.into_inner()?.finish()?;
                file.map(|file| disk::publish_bytes(&file, &bytes, Existing::Replace).ok());
                Ok(bytes)
            });
            let bytes = bytes.await.map_err(|cause| archive::Error::io("encode a catalog", &cause))?;
            match self.shared.as_ref().filter(|_| self.may_publish) {
                Some(shared) => shared.put(&self.shared_key(), Expect::Anything, bytes.into()).await.map(drop),
                None => Ok(()),
            }
        };
        saving.await.unwrap_or_else(|error| tracing::warn!("{error}"));
    }

    async fn read_shared(&self) -> Option<BTreeMap<String, Arc<Entry>>> {
        let (_, bytes) = self.shared.as_ref()?.read(&self.shared_key(), 0..u64::MAX).await.ok()?;
        blocking(move || decode(&bytes)).await.ok()
    }

    fn shared_key(&self) -> String {
        format!("{FORMAT}/{}.json.zst", self.kind.folder())
    }
}

impl Unread {
    /// With the name of its shelf.
    pub async fn read(self) -> (String, Entry) {
        let (storage, log) = (self.storage.clone(), self.log.clone());
        let digest = match self.kind {
            Kind::Spark => {
                spawn_blocking(move || AttemptSummary::read(&storage, &log).map(Arc::new).map(Digest::Spark)).await
            }
            Kind::Timeline => {
                spawn_blocking(move || Timeline::read(&storage, &log).map(Arc::new).map(Digest::Timeline)).await
            }
            Kind::Yarn => Ok(read_records(&*storage, &log).await),
        };
        let digest = digest.map_err(Error::from).flatten().unwrap_or_else(|error| match error {
            Error::Storage(error) => Digest::Unreachable(error.to_string()),
            // A parser may quote the text that it could not read.
            other => Digest::Unreadable(mask(&other.to_string()).into_owned()),
        });
        (self.shelf, Entry { log: Arc::new(self.log), digest })
    }
}

async fn read_records(storage: &dyn Storage, log: &Log) -> Result<Digest, Error> {
    let masked = |application: YarnRecord| Arc::new(application.summary.masked());
    match yarn::read(storage, &log.name).await {
        Err(error) if error.kind == ErrorKind::Refused => Err(Error::Unreadable(error.to_string())),
        read => Ok(Digest::Yarn(read?.into_iter().map(masked).collect())),
    }
}

fn decode(bytes: &[u8]) -> io::Result<BTreeMap<String, Arc<Entry>>> {
    let entries: Vec<Arc<Entry>> = serde_json::from_reader(BufReader::new(zstd::Decoder::new(bytes)?))?;
    Ok(entries.into_iter().map(|entry| (entry.log.name.clone(), entry)).collect())
}
