//! The list of applications, kept up to date on demand. Nothing is listed or read while nobody asks,
//! but for a slow round that keeps a recording cluster's catalogs in the archive.

mod external;
mod listed;
mod listing;
mod shelf;
mod versions;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use archive::{Access, ErrorKind, Location};
use clock::Clock;
use futures::StreamExt;
use futures::stream::iter;
pub use listed::{ApplicationInfo, ApplicationStatus, Attempt};
pub use listing::{Listing, Problem};
use shelf::{Kind, Origin, Shelf};
use tokio::sync::watch;
use tokio::task::JoinHandle;
pub use versions::delete_old_catalogs;

use crate::indexes::Indexes;
use crate::{Error, LoadedApplication};

const PARALLEL_LISTINGS: usize = 16;
const PARALLEL_READS: usize = 32;
/// A listing of more requests serves for [`PAUSE_FACTOR`] times as long as it took.
const FEW_REQUESTS: usize = 20;
const PAUSE_FACTOR: u32 = 10;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
const SAVING_INTERVAL: Duration = Duration::from_mins(1);
const ROUND_INTERVAL: Duration = Duration::from_mins(10);
/// A round pauses this long for each request of its listing, so their rate does not grow with the history.
const PAUSE_PER_REQUEST: Duration = Duration::from_mins(3);

/// Where applications are looked for.
pub struct HistorySettings {
    /// All its clusters are covered.
    pub archive: Location,
    /// How to reach it.
    pub access: Access,
    /// The server's own, which `directories` belong to. It is covered even if the archive's root cannot be listed.
    pub cluster: Option<String>,
    /// Whether this process may write that cluster's catalogs.
    pub is_recording: bool,
    /// More directories of Spark event logs.
    pub directories: Vec<Location>,
    /// For local copies of catalogs and indexes.
    pub cache_dir: Option<PathBuf>,
    /// For applications that are not in use, in bytes.
    pub memory_bytes: usize,
    /// Tells the time of each listing.
    pub clock: Clock,
}

/// The applications of an archive.
pub struct History {
    settings: HistorySettings,
    shelves: tokio::sync::Mutex<BTreeMap<String, Shelf>>,
    listing: watch::Sender<Arc<Listing>>,
    /// When the last whole look began, and for how long it serves.
    last_look: Mutex<Option<(Instant, Duration)>>,
    indexes: Indexes,
}

impl History {
    /// Deletes the local catalogs and indexes of older versions, and reads nothing yet.
    pub fn new(settings: impl Into<HistorySettings>) -> Arc<Self> {
        let mut settings = settings.into();
        if let Some(dir) = &mut settings.cache_dir {
            versions::delete_old_caches(dir);
            dir.push(versions::FORMAT.to_string());
        }
        let indexes = Indexes::new(settings.cache_dir.clone(), settings.memory_bytes);
        Arc::new(Self {
            settings,
            shelves: tokio::sync::Mutex::default(),
            listing: watch::Sender::default(),
            last_look: Mutex::default(),
            indexes,
        })
    }

    /// Where it looks.
    pub fn settings(&self) -> &HistorySettings {
        &self.settings
    }

    /// As far as it has got, with no request.
    pub fn last_listing(&self) -> Arc<Listing> {
        self.listing.borrow().clone()
    }

    /// Every application as of now, or of a short while ago in a large archive.
    pub async fn list(self: &Arc<Self>) -> Arc<Listing> {
        let last_look = *self.last_look.lock().unwrap_or_else(PoisonError::into_inner);
        if last_look.is_none_or(|(began, lifetime)| began.elapsed() >= lifetime) {
            self.look().await.ok();
        }
        self.last_listing()
    }

    /// Looks again unless it has long ended. With no `cluster`, the server's own comes first.
    pub async fn find(
        self: &Arc<Self>,
        cluster: Option<&str>,
        id: &str,
        attempt: Option<&str>,
    ) -> Result<Arc<ApplicationInfo>, Error> {
        let find = || self.last_listing().find(cluster, self.settings.cluster.as_deref(), id);
        let has_attempt = |listed: &Arc<ApplicationInfo>| attempt.is_none() || listed.attempt(attempt).is_ok();
        match find().ok().filter(has_attempt) {
            Some(listed) if listed.is_settled(self.last_listing().time_ms) => return Ok(listed),
            Some(_) => _ = self.list().await,
            None => {
                // A first look at a large archive takes long, and shows the newest applications first.
                let (mut changes, mut look) = (self.listing.subscribe(), self.look());
                while !find().is_ok_and(|listed| !listed.attempts.is_empty() && has_attempt(&listed)) {
                    tokio::select! {
                        _ = &mut look => break,
                        _ = changes.changed() => {}
                    }
                }
            }
        }
        find().map_err(|error| self.last_listing().failure.clone().map_or(error, Error::Storage))
    }

    /// Reads what is new in the attempt's log. That goes on if the caller gives up.
    pub async fn open(
        self: &Arc<Self>,
        listed: &ApplicationInfo,
        attempt: &Attempt,
    ) -> Result<LoadedApplication, Error> {
        match self.open_copy(attempt).await {
            // Spark's cleaner may have taken this copy and left another.
            Err(Error::Unknown(_)) => {
                self.look().await?;
                let again = self.last_listing().find(Some(&listed.cluster), None, &listed.id)?;
                self.open_copy(again.attempt(attempt.summary.attempt.as_deref())?).await
            }
            opened => opened,
        }
    }

    async fn open_copy(self: &Arc<Self>, attempt: &Attempt) -> Result<LoadedApplication, Error> {
        let (history, attempt) = (self.clone(), attempt.clone());
        tokio::spawn(async move { history.indexes.open(&attempt.storage, attempt.log()).await }).await?
    }

    /// A viewer gets its list ready. A recorder keeps its cluster's catalogs, so that viewers start from them.
    pub async fn run(self: Arc<Self>) -> Infallible {
        if !self.settings.is_recording {
            self.look();
            return std::future::pending().await;
        }
        // Viewers would have to read every log while the cluster has no catalog, so new ones are written at once.
        let had_old_catalogs = self.delete_old_catalogs().await > 0;
        let mut pause = if had_old_catalogs { Duration::ZERO } else { ROUND_INTERVAL };
        loop {
            tokio::time::sleep(pause).await;
            let mut shelves = self.shelves.lock().await;
            self.add_shelves(&mut shelves, self.settings.cluster.as_slice());
            self.refresh(&mut shelves, Shelf::is_published, None).await;
            let requests: usize =
                shelves.values().filter(|shelf| shelf.is_published()).map(Shelf::listing_requests).sum();
            pause = ROUND_INTERVAL.max(PAUSE_PER_REQUEST * requests as u32);
        }
    }

    /// Deletes the own cluster's catalogs of older versions, and returns their number. It waits out a passing failure.
    async fn delete_old_catalogs(&self) -> usize {
        let HistorySettings { archive, access, cluster: Some(cluster), .. } = &self.settings else { return 0 };
        loop {
            let error = match delete_old_catalogs(access, &archive.join(cluster)).await {
                Ok(deleted) => return deleted,
                Err(error) => error,
            };
            tracing::warn!("the catalogs of an older howdah may hold secrets, and could not be deleted: {error}");
            if error.kind != ErrorKind::Transient {
                return 0;
            }
            tokio::time::sleep(ROUND_INTERVAL).await;
        }
    }

    /// Ends after a look that began after this call. Callers that wait together share one.
    fn look(self: &Arc<Self>) -> JoinHandle<()> {
        let (history, asked) = (self.clone(), Instant::now());
        tokio::spawn(async move {
            let mut shelves = history.shelves.lock().await;
            let last_look = || history.last_look.lock().unwrap_or_else(PoisonError::into_inner);
            if last_look().is_some_and(|(began, _)| began > asked) {
                return;
            }
            let (began, HistorySettings { archive, access, cluster, .. }) = (Instant::now(), &history.settings);
            let folders = async { access.storage(archive)?.folders().await }.await;
            let mut clusters = folders.clone().unwrap_or_default();
            clusters.retain(|folder| !folder.starts_with('.') && Some(folder) != cluster.as_ref());
            clusters.extend(cluster.clone());
            // A role may be limited to its own cluster.
            let failure = folders.err().filter(|error| error.kind != ErrorKind::Denied);
            history.add_shelves(&mut shelves, &clusters);
            external::add_shelves(&history.settings, &clusters, &mut shelves).await;
            let is_wanted = |shelf: &Shelf| shelf.origin == Origin::External || clusters.contains(&shelf.cluster);
            let cost = began.elapsed() + history.refresh(&mut shelves, is_wanted, failure).await;
            let is_large = shelves.values().map(Shelf::listing_requests).sum::<usize>() > FEW_REQUESTS;
            *last_look() = Some((began, if is_large { began.elapsed() + cost * PAUSE_FACTOR } else { Duration::ZERO }));
        })
    }

    /// Adds the shelves that `clusters` lack: those of their folders in the archive, and those of `--history`.
    fn add_shelves(&self, shelves: &mut BTreeMap<String, Shelf>, clusters: &[String]) {
        let HistorySettings { archive, cluster: own, directories, .. } = &self.settings;
        let mut add = |cluster: &str, kind, location: Location, origin| {
            let shelf = shelves.entry(location.to_string());
            shelf.or_insert_with(|| Shelf::new(&self.settings, cluster, kind, location, origin));
        };
        for cluster in clusters {
            for kind in Kind::ALL {
                add(cluster, kind, archive.join(cluster).join(kind.folder()), Origin::Archive);
            }
        }
        if let Some(own) = own {
            for directory in directories {
                add(own, Kind::Spark, directory.clone(), Origin::Setting);
            }
        }
    }

    /// Brings the wanted shelves up to date, and returns how long their listing took.
    async fn refresh(
        &self,
        shelves: &mut BTreeMap<String, Shelf>,
        is_wanted: impl Fn(&Shelf) -> bool,
        failure: Option<archive::Error>,
    ) -> Duration {
        let loads: Vec<_> = shelves.values_mut().filter(|shelf| is_wanted(shelf)).map(Shelf::load).collect();
        iter(loads).buffer_unordered(PARALLEL_LISTINGS).count().await;
        let began = Instant::now();
        let wanted = shelves.values_mut().filter(|shelf| is_wanted(shelf));
        let listings: Vec<_> = wanted.map(Shelf::list).collect();
        let mut unread: Vec<_> = iter(listings).buffer_unordered(PARALLEL_LISTINGS).concat().await;
        let (cost, mut pending) = (began.elapsed(), unread.len());

        unread.sort_by_key(|unread| std::cmp::Reverse(unread.log.modified_ms));
        let mut entries = iter(unread).map(shelf::Unread::read).buffer_unordered(PARALLEL_READS);
        let (mut shown, mut saved) = (began, Instant::now());
        while let Some((shelf, entry)) = entries.next().await {
            if let Some(shelf) = shelves.get_mut(&shelf) {
                shelf.put(entry);
            }
            pending -= 1;
            if shown.elapsed() > PROGRESS_INTERVAL {
                self.show(shelves, pending, failure.as_ref());
                shown = Instant::now();
            }
            if saved.elapsed() > SAVING_INTERVAL {
                save(shelves).await;
                saved = Instant::now();
            }
        }
        self.show(shelves, 0, failure.as_ref());
        save(shelves).await;
        cost
    }

    fn show(&self, shelves: &mut BTreeMap<String, Shelf>, pending: usize, failure: Option<&archive::Error>) {
        let has_changed = shelves.values_mut().map(Shelf::take_news).filter(|is_news| *is_news).count() > 0;
        let before = Some(self.last_listing()).filter(|_| !has_changed);
        let listing = tokio::task::block_in_place(|| {
            Listing::new(shelves.values(), before.as_deref(), pending, failure, self.settings.clock.now_ms())
        });
        self.listing.send_replace(Arc::new(listing));
    }
}

async fn save(shelves: &mut BTreeMap<String, Shelf>) {
    for shelf in shelves.values_mut() {
        shelf.save().await;
    }
}
