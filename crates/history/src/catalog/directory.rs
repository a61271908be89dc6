//! One directory of logs, and its catalog.
//!
//! The catalog is stored twice. Each process keeps a local copy. The server that records a cluster also publishes the
//! catalogs of that cluster's folders to the archive, so that a new viewer need not read every log.

use std::collections::BTreeMap;
use std::io::{self, BufReader, BufWriter};
use std::path::PathBuf;
use std::sync::Arc;

use archive::disk::{self, Existing, blocking};
use archive::{Expect, Location, Storage, layout};

use super::entry::{CatalogEntry, LogKind};
use super::versions::FORMAT;
use crate::cache_files::{compressor, file_stem};
use crate::log::Log;
use crate::settings::HistorySettings;

/// How many objects S3 returns for one request of a listing.
const LISTING_PAGE_LEN: usize = 1000;

/// The entries of a catalog, by the name of their log.
type Entries = BTreeMap<String, Arc<CatalogEntry>>;

/// Why a directory is searched for logs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// It is one of a cluster's folders in the archive.
    Archive,
    /// The setting `--history` names it.
    Setting,
    /// A cluster has recorded that Spark writes event logs straight to this directory on S3. Other clusters may write
    /// there too.
    External,
}

/// A directory of logs of one kind.
pub(super) struct LogDirectory {
    pub origin: Origin,
    /// The cluster that its applications count for.
    pub cluster: String,
    pub location: Location,
    pub storage: Result<Arc<dyn Storage>, archive::Error>,
    pub entries: Entries,
    /// Whether this process publishes the catalog to the archive.
    pub is_published: bool,
    /// Why the cluster's list of external directories could not be read. Only its folder of Spark logs sets this.
    pub external_list_error: Option<archive::Error>,
    /// Why the last listing failed.
    listing_error: Option<archive::Error>,
    /// The errors of the subdirectories that the last listing had to skip. Spark closes the directory of each rolling
    /// log to other users, and that must not hide the other logs.
    denied_subdirectories: Vec<archive::Error>,
    kind: LogKind,
    local_catalog: Option<PathBuf>,
    /// The cluster's folder of catalogs, if this directory is in the archive.
    published_catalogs: Option<Arc<dyn Storage>>,
    /// How many objects the last listing returned.
    object_count: usize,
    has_been_listed: bool,
    changes: Changes,
}

/// Which of their consumers have yet to see the latest entries.
struct Changes {
    are_unreported: bool,
    are_unsaved: bool,
}

/// A log that is new or has changed since its entry was made.
pub(super) struct UnreadLog {
    pub log: Log,
    kind: LogKind,
    storage: Arc<dyn Storage>,
    directory_url: String,
}

impl LogDirectory {
    pub fn new(settings: &HistorySettings, cluster: &str, kind: LogKind, location: Location, origin: Origin) -> Self {
        let is_in_archive = origin == Origin::Archive;
        let catalogs = settings.archive.join(cluster).join(layout::CATALOGS);
        let cache_dir = settings.cache_dir.as_ref();
        Self {
            origin,
            cluster: cluster.to_owned(),
            storage: settings.access.storage(&location),
            entries: Entries::new(),
            is_published: is_in_archive && settings.is_recording && Some(cluster) == settings.cluster.as_deref(),
            external_list_error: None,
            listing_error: None,
            denied_subdirectories: Vec::new(),
            kind,
            local_catalog: cache_dir.map(|dir| dir.join(file_stem(&location)).with_extension("catalog")),
            published_catalogs: if is_in_archive { settings.access.storage(&catalogs).ok() } else { None },
            object_count: 0,
            has_been_listed: false,
            changes: Changes { are_unreported: true, are_unsaved: false },
            location,
        }
    }

    /// How many requests it takes to list the directory on S3.
    pub fn listing_requests(&self) -> usize {
        self.object_count / LISTING_PAGE_LEN + 1
    }

    /// The errors because of which logs may be missing from the catalog.
    pub fn errors(&self) -> impl Iterator<Item = &archive::Error> {
        self.listing_error.iter().chain(&self.external_list_error).chain(&self.denied_subdirectories)
    }

    /// Starts from the local catalog, unless there are entries already. If that is missing or damaged, the logs are
    /// simply read again.
    pub async fn load_local_catalog(&mut self) {
        if !self.has_been_listed
            && self.entries.is_empty()
            && let Some(file) = self.local_catalog.clone()
        {
            self.entries = blocking(move || decode(&std::fs::read(file)?)).await.unwrap_or_default();
        }
    }

    /// Lists the directory, drops the entries of logs that are gone, and returns the logs that must be read.
    pub async fn list(&mut self) -> Vec<UnreadLog> {
        let outcome = self.try_list().await;
        self.listing_error = outcome.as_ref().err().cloned();
        outcome.unwrap_or_default()
    }

    async fn try_list(&mut self) -> Result<Vec<UnreadLog>, archive::Error> {
        let storage = self.storage.clone()?;
        let (objects, denied_subdirectories) = storage.list_readable().await?;
        self.denied_subdirectories = denied_subdirectories;
        self.object_count = objects.len();

        // Entries move back as their logs are found, so those that remain here belong to logs that are gone.
        let mut not_found = std::mem::take(&mut self.entries);
        let mut unread = Vec::new();
        for log in self.kind.find_logs(objects) {
            let log = log.with_true_length(&*storage).await;
            self.entries.extend(not_found.remove_entry(&log.name));
            if !self.reuse(self.entries.get(&log.name).cloned(), &log) {
                unread.push(log);
            }
        }
        if !not_found.is_empty() {
            self.mark_changed();
        }

        // The published catalog is fetched only once. After that, few logs change between two listings.
        let is_first_listing = !std::mem::replace(&mut self.has_been_listed, true);
        if is_first_listing && !unread.is_empty() {
            let published = self.read_published_catalog().await.unwrap_or_default();
            unread.retain(|log| !self.reuse(published.get(&log.name).cloned(), log));
        }
        let directory_url = self.location.to_string();
        let to_read =
            |log| UnreadLog { log, kind: self.kind, storage: storage.clone(), directory_url: directory_url.clone() };
        Ok(unread.into_iter().map(to_read).collect())
    }

    /// Takes `candidate` as the entry of `log` if it was read from the same files, and returns whether it did.
    fn reuse(&mut self, candidate: Option<Arc<CatalogEntry>>, log: &Log) -> bool {
        let Some(candidate) = candidate.filter(|entry| entry.log.files == log.files && !entry.is_unreachable()) else {
            return false;
        };
        // A log can change while its files do not, as when Spark closes a rolling log by renaming its status file.
        let current = self.entries.get(&log.name);
        if current.is_none_or(|current| *current.log != *log || current.content != candidate.content) {
            let log = if *candidate.log == *log { candidate.log.clone() } else { Arc::new(log.clone()) };
            self.insert(CatalogEntry { log, content: candidate.content.clone() });
        }
        true
    }

    pub fn insert(&mut self, entry: CatalogEntry) {
        // When the storage fails, an outdated entry is better than none. The next listing still finds it outdated.
        if self.entries.get(&entry.log.name).is_some_and(|current| **current == entry || entry.is_unreachable()) {
            return;
        }
        self.entries.insert(entry.log.name.clone(), Arc::new(entry));
        self.mark_changed();
    }

    fn mark_changed(&mut self) {
        self.changes = Changes { are_unreported: true, are_unsaved: true };
    }

    /// Whether the entries have changed since the last call.
    pub fn take_has_changed(&mut self) -> bool {
        std::mem::take(&mut self.changes.are_unreported)
    }

    /// Stores the catalog if it has changed. A failure only costs the next reader time, so it is only logged.
    pub async fn save(&mut self) {
        if std::mem::take(&mut self.changes.are_unsaved)
            && let Err(error) = self.try_save().await
        {
            tracing::warn!("{error}");
        }
    }

    async fn try_save(&self) -> Result<(), archive::Error> {
        let entries: Vec<_> = self.entries.values().cloned().collect();
        let local_catalog = self.local_catalog.clone();
        let encoding = blocking(move || {
            let bytes = encode(&entries)?;
            if let Some(file) = local_catalog {
                // A viewer may have no data directory that it can write to.
                disk::publish_bytes(&file, &bytes, Existing::Replace).ok();
            }
            Ok(bytes)
        });
        let bytes = encoding.await.map_err(|cause| archive::Error::io("encode a catalog", &cause))?;
        if self.is_published
            && let Some(catalogs) = &self.published_catalogs
        {
            catalogs.put(&self.published_key(), Expect::Anything, bytes.into()).await?;
        }
        Ok(())
    }

    async fn read_published_catalog(&self) -> Option<Entries> {
        let (_, bytes) = self.published_catalogs.as_ref()?.read(&self.published_key(), 0..u64::MAX).await.ok()?;
        blocking(move || decode(&bytes)).await.ok()
    }

    fn published_key(&self) -> String {
        format!("{FORMAT}/{}.json.zst", self.kind.folder())
    }
}

impl UnreadLog {
    /// Reads the log. Returns the URL of its directory, and the entry to insert there.
    pub async fn read(self) -> (String, CatalogEntry) {
        (self.directory_url, CatalogEntry::read(self.kind, self.storage, self.log).await)
    }
}

fn encode(entries: &[Arc<CatalogEntry>]) -> io::Result<Vec<u8>> {
    let mut writer = BufWriter::new(compressor(Vec::new())?);
    serde_json::to_writer(&mut writer, entries)?;
    writer.into_inner()?.finish()
}

fn decode(bytes: &[u8]) -> io::Result<Entries> {
    let entries: Vec<Arc<CatalogEntry>> = serde_json::from_reader(BufReader::new(zstd::Decoder::new(bytes)?))?;
    Ok(entries.into_iter().map(|entry| (entry.log.name.clone(), entry)).collect())
}
