//! The crate's entry point, which lists applications and loads them. It also decides how often the archive is listed.
//!
//! Listing costs requests to S3, so the list is refreshed only when somebody asks for it. The one exception is a
//! recording server, which refreshes its own cluster's catalogs now and then.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use archive::ErrorKind;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::catalog::{self, ApplicationInfo, Attempt, Listing, LogDirectories, Scope};
use crate::error::Error;
use crate::index::{IndexCache, LoadedApplication};
use crate::settings::HistorySettings;

/// An archive that can be listed in this many requests is listed afresh for every caller.
const MAX_REQUESTS_OF_SMALL_ARCHIVE: usize = 20;
/// The list of a larger archive is reused for this many times as long as the listing took.
const REUSE_FACTOR: u32 = 10;
/// The shortest pause between two refreshes of a recording server's catalogs.
const MIN_PUBLISH_INTERVAL: Duration = Duration::from_mins(10);
/// The pause is this long for each request of the listing, so that a long history costs no more requests an hour.
const PUBLISH_INTERVAL_PER_REQUEST: Duration = Duration::from_mins(3);

/// The applications of all clusters in an archive. It needs Tokio's multi-threaded runtime.
pub struct History {
    settings: Arc<HistorySettings>,
    /// The lock is held for a whole refresh, so only one runs at a time.
    directories: tokio::sync::Mutex<LogDirectories>,
    listing: watch::Receiver<Arc<Listing>>,
    last_refresh: Mutex<Option<CompletedRefresh>>,
    indexes: IndexCache,
}

/// A refresh of all directories that has ended.
#[derive(Clone, Copy)]
struct CompletedRefresh {
    began: Instant,
    /// Until when its list is handed out without another refresh.
    fresh_until: Instant,
}

impl History {
    /// Deletes the local catalogs and indexes of older versions of howdah. It reads nothing from the archive yet.
    pub fn new(mut settings: HistorySettings) -> Arc<Self> {
        settings.cache_dir = settings.cache_dir.as_deref().map(catalog::prepare_cache_dir);
        let settings = Arc::new(settings);
        let (announcer, listing) = watch::channel(Arc::default());
        Arc::new(Self {
            directories: tokio::sync::Mutex::new(LogDirectories::new(settings.clone(), announcer)),
            listing,
            last_refresh: Mutex::default(),
            indexes: IndexCache::new(settings.cache_dir.clone(), settings.memory_bytes),
            settings,
        })
    }

    pub fn settings(&self) -> &HistorySettings {
        &self.settings
    }

    /// Returns the latest list without any request to the archive. It may be old, incomplete or still empty.
    pub fn last_listing(&self) -> Arc<Listing> {
        self.listing.borrow().clone()
    }

    /// Returns every application. The list is up to date, except that in a large archive it may be a short while old.
    pub async fn list(self: &Arc<Self>) -> Arc<Listing> {
        let last_refresh = *self.last_refresh.lock();
        if last_refresh.is_none_or(|last| Instant::now() >= last.fresh_until) {
            self.spawn_refresh().await.ok();
        }
        self.last_listing()
    }

    /// Finds an application by its id. If `cluster` is not given, the server's own is preferred.
    ///
    /// The archive is listed again unless the application is known, has `attempt`, and ended long ago.
    pub async fn find(
        self: &Arc<Self>,
        cluster: Option<&str>,
        id: &str,
        attempt: Option<&str>,
    ) -> Result<Arc<ApplicationInfo>, Error> {
        let find = || self.last_listing().find(cluster, self.settings.cluster.as_deref(), id);
        let has_attempt = |info: &Arc<ApplicationInfo>| attempt.is_none() || info.attempt(attempt).is_ok();
        match find().ok().filter(has_attempt) {
            Some(info) if info.is_settled(self.last_listing().time_ms) => return Ok(info),
            Some(_) => _ = self.list().await,
            None => {
                // The first refresh of a large archive takes long, so this returns as soon as the log has turned up.
                let mut listings = self.listing.clone();
                let mut refresh = self.spawn_refresh();
                while !find().is_ok_and(|info| !info.attempts.is_empty() && has_attempt(&info)) {
                    tokio::select! {
                        _ = &mut refresh => break,
                        _ = listings.changed() => {}
                    }
                }
            }
        }
        // If a directory could not be listed, the application may well exist.
        find().map_err(|error| self.last_listing().failure.clone().map_or(error, Error::Storage))
    }

    /// Reads what is new in the event log of `attempt`, which is one of the attempts of `info`.
    ///
    /// The reading goes on if the caller gives up, so that a request that has timed out succeeds when it is repeated.
    pub async fn open(self: &Arc<Self>, info: &ApplicationInfo, attempt: &Attempt) -> Result<LoadedApplication, Error> {
        match self.load(attempt).await {
            // Spark's cleaner may have deleted this copy of the log while another directory still has one.
            Err(Error::NotFound(_)) => {
                self.spawn_refresh().await?;
                let info = self.last_listing().find(Some(&info.cluster), None, &info.id)?;
                self.load(info.attempt(attempt.summary.attempt.as_deref())?).await
            }
            loaded => loaded,
        }
    }

    async fn load(self: &Arc<Self>, attempt: &Attempt) -> Result<LoadedApplication, Error> {
        let history = self.clone();
        let attempt = attempt.clone();
        tokio::spawn(async move { history.indexes.load(&attempt.storage, &attempt.log).await }).await?
    }

    /// Does the background work, and never returns.
    ///
    /// A viewer only gets its first list ready. A recording server keeps its cluster's catalogs in the archive up to
    /// date, so that viewers can start from them.
    pub async fn run(self: Arc<Self>) -> Infallible {
        if !self.settings.is_recording {
            self.spawn_refresh();
            return std::future::pending().await;
        }
        // While the cluster has no catalogs, viewers must read every log. So deleted ones are replaced at once.
        let had_old_catalogs = self.delete_old_catalogs().await > 0;
        let mut pause = if had_old_catalogs { Duration::ZERO } else { MIN_PUBLISH_INTERVAL };
        loop {
            tokio::time::sleep(pause).await;
            let mut directories = self.directories.lock().await;
            directories.add_clusters(self.settings.cluster.as_slice());
            directories.refresh(&Scope::Published).await;
            pause = publish_interval(directories.published_listing_requests());
        }
    }

    /// Deletes the catalogs that older versions left in the server's own cluster, and returns how many there were.
    /// After a transient failure it waits and tries again.
    async fn delete_old_catalogs(&self) -> usize {
        let HistorySettings { archive, access, cluster: Some(cluster), .. } = &*self.settings else { return 0 };
        loop {
            let error = match catalog::delete_old_catalogs(access, &archive.join(cluster)).await {
                Ok(deleted) => return deleted,
                Err(error) => error,
            };
            tracing::warn!("the catalogs of an older howdah may hold secrets, and could not be deleted: {error}");
            if error.kind != ErrorKind::Transient {
                return 0;
            }
            tokio::time::sleep(MIN_PUBLISH_INTERVAL).await;
        }
    }

    /// Starts a task that ends once a refresh that began after this call has ended. Callers that queue up during one
    /// refresh share the next.
    fn spawn_refresh(self: &Arc<Self>) -> JoinHandle<()> {
        let history = self.clone();
        let asked = Instant::now();
        tokio::spawn(async move {
            let mut directories = history.directories.lock().await;
            if history.last_refresh.lock().is_some_and(|last| last.began > asked) {
                return;
            }
            let began = Instant::now();
            let scope = directories.discover().await;
            let discovery_time = began.elapsed();
            let listing_time = discovery_time + directories.refresh(&scope).await;
            let fresh_until = Instant::now() + reuse_time(directories.listing_requests(), listing_time);
            *history.last_refresh.lock() = Some(CompletedRefresh { began, fresh_until });
        })
    }
}

/// How long a list is reused after a listing that took `requests` and `listing_time`.
fn reuse_time(requests: usize, listing_time: Duration) -> Duration {
    if requests > MAX_REQUESTS_OF_SMALL_ARCHIVE { listing_time * REUSE_FACTOR } else { Duration::ZERO }
}

/// How long a recording server pauses after a listing of its own folders that took `requests`.
fn publish_interval(requests: usize) -> Duration {
    MIN_PUBLISH_INTERVAL.max(PUBLISH_INTERVAL_PER_REQUEST * requests as u32)
}

#[cfg(test)]
mod tests {
    use archive::{Access, Location, layout};
    use chrono::DateTime;
    use clock::Clock;
    use xtask::EventLog;

    use super::*;

    #[test]
    fn only_a_large_archive_is_listed_less_often() {
        let second = Duration::from_secs(1);
        assert_eq!([20, 21].map(|requests| reuse_time(requests, second)), [Duration::ZERO, 10 * second]);
        assert_eq!([3, 100].map(publish_interval), [10, 300].map(Duration::from_mins));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn the_archive_is_listed_for_an_application_until_it_has_long_been_over() {
        let dir = tempfile::tempdir().unwrap();
        let clock = Clock::manual(DateTime::from_timestamp(1_700_000_000, 0).unwrap());
        let logs = dir.path().join("c").join(layout::SPARK_LOGS);
        archive::disk::create_dir(&logs).unwrap();
        std::fs::write(logs.join("app-1"), EventLog::start("app-1", "test", "worker1", clock.now_ms()).end()).unwrap();
        let history = History::new(HistorySettings {
            archive: Location::Local(dir.path().into()),
            access: Access::default(),
            cluster: None,
            is_recording: false,
            directories: Vec::new(),
            cache_dir: None,
            memory_bytes: 1 << 20,
            clock: clock.clone(),
        });
        // The second listing is too early to show that the application is over for good, and the third is not.
        for (minutes, is_listed) in [(0, true), (10, true), (10, true), (10, false)] {
            clock.advance(Duration::from_mins(minutes));
            history.find(None, "app-1", None).await.unwrap();
            assert_eq!(history.last_listing().time_ms == clock.now_ms(), is_listed, "at {}", clock.now());
        }
    }
}
