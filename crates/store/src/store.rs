//! The store's front: appends, queries and flushes.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use archive::disk::{Lock, blocking};
use archive::{Location, Storage};
use futures::{StreamExt, TryStreamExt};
use series::{Metadata, Name, Report, Series};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;

use crate::head::Head;
use crate::outbox::Outbox;
use crate::selection::Answer;
use crate::stages::{self, Batch, FULL_HEAD_SIZE, Shared};
use crate::uploader::Uploader;
use crate::wal::{self, Applier};
use crate::{Error, Selection};

const LOCK: &str = "collector";
/// Leaves time for the upload within the promised minute.
const FLUSH_INTERVAL: Duration = Duration::from_secs(50);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
const MAX_MEMORY: usize = 3 * FULL_HEAD_SIZE;
const PARALLEL_READS: usize = 16;

/// One cluster's metrics.
pub struct Store {
    location: Location,
    shared: Arc<Shared>,
    wal: wal::Writer,
    outbox: Arc<Outbox>,
    packing: Mutex<()>,
    uploader: Mutex<Uploader>,
    _lock: Lock,
}

/// A data directory that no other store uses.
pub struct DataDir {
    lock: Lock,
    path: PathBuf,
}

impl Store {
    /// Claims `data_dir` for one store.
    pub fn lock(data_dir: &Path) -> Result<DataDir, Error> {
        Ok(DataDir { lock: Lock::acquire(data_dir, LOCK, "collect metrics")?, path: data_dir.to_owned() })
    }

    /// Opens the tables in `storage`, creating those that are missing, and replays the WAL.
    pub async fn open(DataDir { lock, path }: DataDir, storage: Arc<dyn Storage>) -> Result<Self, Error> {
        let data_dir = &path;
        let (location, wal_dir) = (storage.location().clone(), wal_dir(data_dir));
        wal::bind(&wal_dir, &location)?;
        let shared = Arc::<Shared>::default();
        let uploader = Uploader::open(storage, &shared).await?;
        let segments = wal::segments(&wal_dir)?;
        let store = Self {
            location,
            wal: wal::Writer::start(&wal_dir, segments.last().copied().unwrap_or(0), shared.clone())?,
            shared,
            outbox: Arc::new(Outbox::empty(data_dir.join("outbox"))?),
            packing: Mutex::default(),
            uploader: Mutex::new(uploader),
            _lock: lock,
        };
        // One at a time, so that a long outage's backlog never has to fit in memory.
        for segment in segments {
            let (sealed, reports) = wal::replay(&wal_dir, segment)?;
            store.shared.apply(reports);
            store.shared.seal(sealed);
            store.pack().await?;
        }
        Ok(store)
    }

    /// Whether a collector runs on `data_dir`.
    pub fn is_running(data_dir: &Path) -> bool {
        Lock::is_held(data_dir, LOCK)
    }

    /// Whether `data_dir` holds points that may be missing from the archive.
    pub fn has_unflushed_points(data_dir: &Path) -> Result<bool, Error> {
        Ok(!wal::segments(&wal_dir(data_dir))?.is_empty())
    }

    /// Where the tables are.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Returns once the points are synced to the WAL. From then on queries find them.
    pub async fn append(&self, mut reports: Vec<Report>) -> Result<(), Error> {
        reports.retain(|report| !report.series.points.is_empty());
        if reports.is_empty() {
            return Ok(());
        }
        if self.shared.read().heads().map(Head::size).sum::<usize>() > MAX_MEMORY {
            return Err(Error::Busy);
        }
        self.wal.append(reports).await
    }

    /// The selected series that have points in the range, in the order of their names.
    pub async fn select(&self, selection: &Selection) -> Result<Vec<Series>, Error> {
        let mut answer = Answer::new(selection);
        let (packed, archived) = {
            let stages = self.shared.read();
            stages.heads().try_for_each(|head| head.select(&mut answer))?;
            (stages.packed.clone(), stages.archived.clone())
        };
        let files = stages::files(&packed, &archived).filter(|file| file.may_hold(selection));
        let reads: Vec<_> = files.map(|file| Box::pin(file.select(selection))).collect();
        let mut reads = futures::stream::iter(reads).buffer_unordered(PARALLEL_READS);
        while let Some(found) = reads.try_next().await? {
            found
                .into_iter()
                .try_for_each(|series| answer.add(&series.metric, &series.host, series.points.into_iter()))?;
        }
        answer.finish()
    }

    /// The time of the newest point, in Unix milliseconds.
    pub fn last_ms(&self) -> Option<i64> {
        let stages = self.shared.read();
        let in_files = stages::files(&stages.packed, &stages.archived).filter_map(|file| Some(file.span_ms?.1));
        in_files.chain(stages.heads().filter_map(Head::last_ms)).max()
    }

    /// Every metric, in the order of its names.
    pub fn metadata(&self) -> Vec<Metadata> {
        self.shared.read_catalog().metadata()
    }

    /// Every app.
    pub fn apps(&self) -> BTreeSet<Name> {
        self.shared.read_catalog().apps_by_host().values().flatten().cloned().collect()
    }

    /// The apps that each host has reported for.
    pub fn apps_by_host(&self) -> BTreeMap<Name, BTreeSet<Name>> {
        self.shared.read_catalog().apps_by_host().clone()
    }

    /// Returns once every point that was acknowledged before the call is committed to the archive.
    pub async fn flush(&self) -> Result<(), Error> {
        self.wal.seal().await?;
        self.pack().await?;
        self.upload().await
    }

    /// Refuses further points and flushes. With nothing to flush it does not need the archive.
    pub async fn close(&self) -> Result<(), Error> {
        self.wal.close().await?;
        self.pack().await?;
        if self.shared.read().packed.is_empty() { Ok(()) } else { self.upload().await }
    }

    /// Flushes about every minute, for ever. While the archive is away, batches wait on disk.
    pub async fn keep_flushing(&self) -> Infallible {
        let packed = Notify::new();
        let packer = async {
            loop {
                timeout(FLUSH_INTERVAL, self.shared.head_is_full.notified()).await.ok();
                persist(|| async { self.wal.seal().await.and(self.pack().await) }).await;
                packed.notify_one();
            }
        };
        let uploader = async {
            loop {
                persist(|| self.upload()).await;
                packed.notified().await;
            }
        };
        tokio::select! {
            never = packer => never,
            never = uploader => never,
        }
    }

    async fn pack(&self) -> Result<(), Error> {
        let _alone = self.packing.lock().await;
        loop {
            let Some((sealed, head)) = self.shared.read().frozen.front().cloned() else { return Ok(()) };
            let outbox = self.outbox.clone();
            let packed = blocking(move || Ok(outbox.pack(&head))).await;
            let parcels = packed.map_err(|cause| archive::Error::io("encode points", &cause))??;
            let mut stages = self.shared.write();
            stages.frozen.pop_front();
            stages.packed.push_back(Arc::new(Batch { sealed, parcels }));
        }
    }

    async fn upload(&self) -> Result<(), Error> {
        Box::pin(self.uploader.lock().await.upload(&self.shared)).await
    }
}

fn wal_dir(data_dir: &Path) -> PathBuf {
    data_dir.join("wal")
}

/// Tries until it works, and warns once.
async fn persist<F: Future<Output = Result<(), Error>>>(attempt: impl Fn() -> F) {
    let Err(error) = attempt().await else { return };
    tracing::warn!("{error}; points wait in the data directory");
    loop {
        tokio::time::sleep(RETRY_INTERVAL).await;
        if attempt().await.is_ok() {
            return tracing::info!("points are flushed again");
        }
    }
}
