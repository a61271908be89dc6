//! Finds all the directories that hold logs, and brings their catalogs up to date.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use archive::external::{self, Content};
use archive::{ErrorKind, Location};
use futures::{StreamExt, stream};
use tokio::sync::watch;
use tokio::time::Instant;

use super::directory::{LogDirectory, Origin, UnreadLog};
use super::entry::LogKind;
use super::listing::Listing;
use crate::settings::HistorySettings;

const PARALLEL_LISTINGS: usize = 16;
const PARALLEL_READS: usize = 32;
/// While many logs are being read, the list so far is announced this often.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
/// While many logs are being read, the catalogs are saved this often, so that a restart loses little work.
const SAVE_INTERVAL: Duration = Duration::from_mins(1);

/// Every directory that has been found so far.
pub(crate) struct LogDirectories {
    settings: Arc<HistorySettings>,
    by_url: BTreeMap<String, LogDirectory>,
    /// Announces each new list of applications.
    listing: watch::Sender<Arc<Listing>>,
}

/// The directories that a refresh covers.
pub(crate) enum Scope {
    /// The directories of these clusters, and all external ones.
    Clusters {
        clusters: Vec<String>,
        /// Why the archive's root could not be listed, so that other clusters may be missing.
        root_error: Option<archive::Error>,
    },
    /// The directories whose catalogs this process publishes.
    Published,
}

impl LogDirectories {
    pub fn new(settings: Arc<HistorySettings>, listing: watch::Sender<Arc<Listing>>) -> Self {
        Self { settings, by_url: BTreeMap::new(), listing }
    }

    /// Finds the archive's clusters, and adds their directories. Returns the scope that covers them.
    pub async fn discover(&mut self) -> Scope {
        let HistorySettings { archive, access, cluster: own_cluster, .. } = &*self.settings;
        let (mut clusters, root_error) = match async { access.storage(archive)?.folders().await }.await {
            Ok(folders) => (folders, None),
            // A role may be limited to its own cluster's folder, and that is no fault.
            Err(error) if error.kind == ErrorKind::Denied => (Vec::new(), None),
            Err(error) => (Vec::new(), Some(error)),
        };
        clusters.retain(|folder| !folder.starts_with('.') && Some(folder) != own_cluster.as_ref());
        clusters.extend(own_cluster.clone());
        self.add_clusters(&clusters);
        self.add_external_directories(&clusters).await;
        Scope::Clusters { clusters, root_error }
    }

    /// Adds the folders that each of `clusters` has in the archive, and the directories of `--history`.
    pub fn add_clusters(&mut self, clusters: &[String]) {
        let settings = self.settings.clone();
        for cluster in clusters {
            for kind in LogKind::ALL {
                self.add(cluster, kind, settings.archive.join(cluster).join(kind.folder()), Origin::Archive);
            }
        }
        if let Some(own_cluster) = &settings.cluster {
            for directory in &settings.directories {
                self.add(own_cluster, LogKind::Spark, directory.clone(), Origin::Setting);
            }
        }
    }

    /// Adds the directories on S3 that Spark writes its event logs to. Agents do not copy those logs to the archive.
    /// They record the directories there instead, and the logs are read where they are.
    async fn add_external_directories(&mut self, clusters: &[String]) {
        let settings = self.settings.clone();
        let mut reads = Vec::new();
        for cluster in clusters {
            let folder = settings.archive.join(cluster);
            let access = &settings.access;
            reads.push(async move { external::list(access, &folder, Content::EventLogs).await });
        }
        let lists: Vec<_> = stream::iter(reads).buffered(PARALLEL_LISTINGS).collect().await;
        for (cluster, list) in clusters.iter().zip(lists) {
            // After a failure there may be no external directory to report it, so the folder of shipped logs does.
            let shipped_logs = settings.archive.join(cluster).join(LogKind::Spark.folder());
            if let Some(directory) = self.by_url.get_mut(&shipped_logs.to_string()) {
                directory.external_list_error = list.as_ref().err().cloned();
            }
            for location in list.unwrap_or_default() {
                self.add(cluster, LogKind::Spark, location, Origin::External);
            }
        }
    }

    /// A directory that is known already stays as it is, so one that several clusters share is read only once.
    fn add(&mut self, cluster: &str, kind: LogKind, location: Location, origin: Origin) {
        let entry = self.by_url.entry(location.to_string());
        entry.or_insert_with(|| LogDirectory::new(&self.settings, cluster, kind, location, origin));
    }

    /// Lists the directories in `scope`, reads the logs that have changed, announces the new list of applications and
    /// saves the catalogs. Returns how long the listing alone took.
    pub async fn refresh(&mut self, scope: &Scope) -> Duration {
        let loads: Vec<_> = self.in_scope(scope).map(LogDirectory::load_local_catalog).collect();
        stream::iter(loads).buffer_unordered(PARALLEL_LISTINGS).count().await;

        let listing_began = Instant::now();
        let listings: Vec<_> = self.in_scope(scope).map(LogDirectory::list).collect();
        let mut unread: Vec<_> = stream::iter(listings).buffer_unordered(PARALLEL_LISTINGS).concat().await;
        let listing_time = listing_began.elapsed();

        // Users mostly look for recent applications, so those are read first.
        unread.sort_by_key(|unread| Reverse(unread.log.modified_ms));
        let mut pending = unread.len();
        let mut entries = stream::iter(unread).map(UnreadLog::read).buffer_unordered(PARALLEL_READS);
        let mut last_announced = listing_began;
        let mut last_saved = Instant::now();
        while let Some((directory_url, entry)) = entries.next().await {
            if let Some(directory) = self.by_url.get_mut(&directory_url) {
                directory.insert(entry);
            }
            pending -= 1;
            if last_announced.elapsed() > PROGRESS_INTERVAL {
                self.announce(pending, scope);
                last_announced = Instant::now();
            }
            if last_saved.elapsed() > SAVE_INTERVAL {
                self.save().await;
                last_saved = Instant::now();
            }
        }
        self.announce(0, scope);
        self.save().await;
        listing_time
    }

    /// How many requests it takes to list all directories.
    pub fn listing_requests(&self) -> usize {
        self.by_url.values().map(LogDirectory::listing_requests).sum()
    }

    /// How many requests it takes to list the directories whose catalogs this process publishes.
    pub fn published_listing_requests(&self) -> usize {
        self.by_url.values().filter(|directory| directory.is_published).map(LogDirectory::listing_requests).sum()
    }

    fn in_scope(&mut self, scope: &Scope) -> impl Iterator<Item = &mut LogDirectory> {
        self.by_url.values_mut().filter(move |directory| match scope {
            Scope::Clusters { clusters, .. } => {
                directory.origin == Origin::External || clusters.contains(&directory.cluster)
            }
            Scope::Published => directory.is_published,
        })
    }

    /// Makes a new list of applications from the catalogs as they are, with `pending` logs still to be read.
    fn announce(&mut self, pending: usize, scope: &Scope) {
        let mut has_changed = false;
        for directory in self.by_url.values_mut() {
            has_changed |= directory.take_has_changed();
        }
        let unchanged = (!has_changed).then(|| self.listing.borrow().applications.clone());
        let root_error = match scope {
            Scope::Clusters { root_error, .. } => root_error.clone(),
            Scope::Published => None,
        };
        let directories: Vec<_> = self.by_url.values().collect();
        let now_ms = self.settings.clock.now_ms();
        // Joining the catalogs of a large archive takes long enough to hold up other tasks.
        let listing =
            tokio::task::block_in_place(|| Listing::new(&directories, unchanged, pending, root_error, now_ms));
        self.listing.send_replace(Arc::new(listing));
    }

    async fn save(&mut self) {
        for directory in self.by_url.values_mut() {
            directory.save().await;
        }
    }
}
