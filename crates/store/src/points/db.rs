//! Puts the parts of a store together, and has the operations that its appender, querier and compactor all need.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use archive::Storage;
use clock::Clock;
use control::ArchiveSettings;
use control::peer::News;
use delta::Mode;
use incidents::IncidentLog;
use series::RetentionOverride;
use tokio::sync::Mutex;

use super::head::PointsHead;
use super::manifest::PointsManifest;
use super::repair::repair_series_files;
use super::shared::Shared;
use super::tables::Tables;
use crate::data_dir::DataDir;
use crate::engine::compaction::TrustedTime;
use crate::engine::flush::Destination;
use crate::engine::ingester::Ingester;
use crate::engine::limits::MemoryLimits;
use crate::engine::losses::Losses;
use crate::engine::manifest::Manifest;
use crate::engine::peers::{LocalStore, Membership};
use crate::engine::wal;
use crate::error::Error;
use crate::log_retention;

/// An operation may need several repairs. A read stops at the first damaged file, and a damaged local copy may hide
/// that the file in the archive is damaged too.
const MAX_ATTEMPTS_WITH_REPAIR: usize = 8;

/// The parts of a cluster's folder in the archive that a writable store uses.
pub struct ClusterStorage {
    /// The cluster's folder itself, in which the store expires the logs.
    pub folder: Arc<dyn Storage>,
    /// The folder of the metric tables.
    pub tables: Arc<dyn Storage>,
    /// Where lost points and dead collectors are recorded.
    pub incidents: IncidentLog,
}

/// How to open a writable store.
pub struct OpenOptions {
    /// The kinds of retention to change. They are stored in the archive, and so apply to later runs too.
    pub retention: RetentionOverride,
    /// The KMS key that the storage encrypts with. It is stored in the archive, for commands that are given none.
    pub kms_key: Option<String>,
    /// The limits of the process.
    pub limits: MemoryLimits,
    /// Dates new files and incidents, and drives retention.
    pub clock: Clock,
}

pub(crate) struct Db {
    /// The folder of the tables.
    pub storage: Arc<dyn Storage>,
    pub shared: Arc<Shared>,
    pub tables: Mutex<Tables>,
    writer: Option<Writer>,
}

/// The parts that only a writable store has.
pub(crate) struct Writer {
    pub ingester: Ingester<PointsHead, PointsManifest>,
    pub data_dir: DataDir,
    pub membership: Membership,
    pub trusted_time: TrustedTime,
    pub cluster_folder: Arc<dyn Storage>,
    /// This process has deleted all logs from before this time.
    pub logs_expired_before_ms: AtomicI64,
}

impl Db {
    pub async fn open_read_only(storage: Arc<dyn Storage>, limits: MemoryLimits, clock: Clock) -> Result<Self, Error> {
        let shared = Arc::new(Shared::new(limits, clock));
        let tables = Box::pin(Tables::open(storage.clone(), Mode::ReadOnly, shared.clone())).await?;
        Ok(Self { storage, shared, tables: Mutex::new(tables), writer: None })
    }

    pub async fn open_writable(
        data_dir: DataDir,
        cluster: ClusterStorage,
        options: OpenOptions,
    ) -> Result<Self, Error> {
        let ClusterStorage { folder: cluster_folder, tables: storage, incidents } = cluster;
        let OpenOptions { retention, kms_key, limits, clock } = options;

        let wal_dir = data_dir.wal_dir();
        wal::check_versions(&wal_dir)?;
        let membership = Membership::new(storage.clone(), incidents.clone(), &wal_dir, clock.clone());
        wal::bind_to_archive(&data_dir, storage.location(), || membership.mark_wal_as_new())?;
        let losses = Losses::open(&wal_dir, incidents, clock.clone())?;

        // These two reads fail for the files of a newer howdah, before anything is written to the archive.
        ArchiveSettings::load(&*storage).await?;
        TrustedTime::stored_ms(&*storage).await?;

        let shared = Arc::new(Shared::new(limits, clock.clone()));
        let mut tables = Box::pin(Tables::open(storage.clone(), Mode::ReadWrite, shared.clone())).await?;
        let apply_options = |stored: ArchiveSettings| ArchiveSettings {
            retention: stored.retention.with(retention),
            kms_key: kms_key.clone().or(stored.kms_key),
            ..stored
        };
        ArchiveSettings::update(&*storage, apply_options).await?;
        tables.publish().await?;
        let trusted_time = start_trusted_time(&tables, &shared, &*cluster_folder).await?;

        let max_wal_bytes = shared.limits.max_wal_bytes;
        let ingester =
            Ingester::start(&data_dir, shared.buffer.clone(), shared.clone(), losses, max_wal_bytes, clock).await?;
        let logs_expired_before_ms = AtomicI64::new(i64::MIN);
        let writer = Writer { ingester, data_dir, membership, trusted_time, cluster_folder, logs_expired_before_ms };
        Ok(Self { storage, shared, tables: Mutex::new(tables), writer: Some(writer) })
    }

    pub fn is_read_only(&self) -> bool {
        self.writer.is_none()
    }

    pub fn writer(&self) -> Result<&Writer, Error> {
        self.writer.as_ref().ok_or(Error::ReadOnly)
    }

    /// Reads what other processes have committed.
    pub async fn refresh(&self) -> Result<(), Error> {
        Box::pin(self.tables.lock().await.refresh()).await
    }

    /// Commits every point that was acknowledged before the call.
    pub async fn flush(&self) -> Result<(), Error> {
        self.writer()?.ingester.seal_and_persist().await?;
        self.commit().await
    }

    /// Flushes this collector and then all others.
    pub async fn flush_all(&self) -> Result<(), Error> {
        self.flush().await?;
        match self.shared.peers.get() {
            Some(peers) => peers.flush_all(self).await,
            None => Ok(()),
        }
    }

    /// Commits the batches in the outbox, and records the losses that have been noticed.
    pub async fn commit(&self) -> Result<(), Error> {
        let ingester = &self.writer()?.ingester;
        let commit = || async { Box::pin(ingester.commit(&mut *self.tables.lock().await)).await };
        let committed = self.with_repair(commit).await;
        // Both are tried, since a role may be allowed to write only one of the two folders.
        let recorded = ingester.losses.record().await;
        committed.and(recorded)
    }

    /// Runs `work`. If it finds a damaged file, a writable store repairs that and runs it again.
    pub async fn with_repair<T, F: Future<Output = Result<T, Error>>>(&self, work: impl Fn() -> F) -> Result<T, Error> {
        for _ in 1..MAX_ATTEMPTS_WITH_REPAIR {
            match work().await {
                Err(Error::Damaged { .. }) if !self.is_read_only() => Box::pin(self.repair()).await?,
                outcome => return outcome,
            }
        }
        work().await
    }

    /// Repairs the files that were found damaged outside [`Self::with_repair`], as happens in a scan.
    pub async fn repair_if_needed(&self) -> Result<(), Error> {
        let has_damage = self.shared.buffer.read().all_files().any(|file| file.is_damaged());
        if has_damage && !self.is_read_only() { Box::pin(self.repair()).await } else { Ok(()) }
    }

    async fn repair(&self) -> Result<(), Error> {
        let ingester = &self.writer()?.ingester;
        repair_series_files(&mut *self.tables.lock().await, ingester).await
    }
}

impl LocalStore for Db {
    fn version(&self) -> u64 {
        self.shared.buffer.read().manifest.version
    }

    fn learn_series(&self, news: &News) {
        self.shared.register(&news.names);
    }

    async fn refresh(&self) -> Result<(), Error> {
        Db::refresh(self).await
    }
}

/// Loads the trusted time. If the archive has none, it starts from the newest thing that was written there.
///
/// The result is stored at once, before this process writes anything that a later one could take as evidence that a
/// wrong clock is right.
async fn start_trusted_time(tables: &Tables, shared: &Shared, cluster: &dyn Storage) -> Result<TrustedTime, Error> {
    let now_ms = shared.clock.now_ms();
    let manifest = shared.manifest();
    let mut known_ms = TrustedTime::stored_ms(&*tables.storage).await?;
    if known_ms.is_none() {
        let containers = tables.containers.files()?;
        known_ms = containers.iter().map(|file| file.written_ms).chain(manifest.last_upload_ms()).max();
    }
    if known_ms.is_none() {
        known_ms = manifest.files().map(|file| file.listed.written_ms).max();
    }
    // Listing the logs takes long, and is worth it only if they can expire.
    if known_ms.is_none() && manifest.settings.retention.log_horizon_ms(now_ms).is_some() {
        known_ms = log_retention::last_written_ms(cluster).await?;
    }
    let trusted_time = TrustedTime::starting_at(known_ms.unwrap_or(now_ms));
    trusted_time.sync(&*tables.storage, now_ms).await?;
    Ok(trusted_time)
}
