//! The store's front: appends and queries.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use archive::disk::Lock;
use archive::{Location, Storage};
use chrono::Utc;
use incidents::IncidentLog;
use serde::{Deserialize, Serialize};
use series::{
    Container, LAST_TIME_MS, REACH_MS, Retention, RetentionOverride, Selection, Series, SeriesIndex, Step, Treatment,
    WriteBatch,
};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::block_in_place;

use crate::files::QueryStats;
use crate::head::Head;
use crate::losses::Losses;
use crate::outbox::Outbox;
use crate::peers::{Peers, Roster};
use crate::reading::{LatestValues, range};
use crate::routine::UpkeepState;
use crate::stages::Shared;
use crate::table::{Mode, Table};
use crate::tables::Tables;
use crate::terms::Terms;
use crate::upkeep::TrustedTime;
use crate::wal::{self, Applier, Record};
use crate::{Disk, Error, Level, MemoryLimits, Scan, ScanRequest, upkeep};

const LOCK: &str = "collector";
/// Hadoop's sinks wait 10 s for a reply and never retry, so a request waits for room before it is refused.
const PATIENCE_FOR_ROOM: Duration = Duration::from_secs(8);
const PARALLEL_QUERIES: usize = 4;

/// One cluster's metrics.
pub struct Store {
    location: Location,
    pub(crate) shared: Arc<Shared>,
    /// `None` in a view.
    recorder: Option<Recorder>,
    pub(crate) tables: Mutex<Tables>,
    pub(crate) tending: Mutex<()>,
    pub(crate) upkeep_state: std::sync::Mutex<UpkeepState>,
    pub(crate) clock: upkeep::Clock,
    latest: LatestValues,
    queries: Semaphore,
}

/// What a store has only if it writes.
pub(crate) struct Recorder {
    pub wal: wal::Writer,
    pub outbox: Mutex<Arc<Outbox>>,
    pub data_dir: DataDir,
    pub losses: Losses,
    pub roster: Roster,
    pub trusted_time: TrustedTime,
    /// The cluster's folder, in which its logs expire.
    pub folder: Arc<dyn Storage>,
    /// This process has expired all logs from before this time.
    pub finished_log_horizon_ms: AtomicI64,
}

/// The parts of a cluster's folder in the archive that a store writes to.
pub struct Cluster {
    /// The folder itself. The store expires the logs in it.
    pub folder: Arc<dyn Storage>,
    /// The folder of the metric tables.
    pub tables: Arc<dyn Storage>,
    /// Where losses and dead collectors are recorded.
    pub incidents: IncidentLog,
}

/// A data directory that no other store uses.
pub struct DataDir {
    _lock: Lock,
    pub(crate) path: PathBuf,
}

/// Work that the store has yet to do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Backlog {
    /// Sealed parts of the WAL that are not in the archive. Normally none or one.
    pub unflushed_batches: usize,
    /// Hours that have ended and are not rolled up. Normally none or one.
    pub unrolled_hours: usize,
    /// Why the last round of upkeep failed.
    pub upkeep_failure: Option<String>,
    /// Set while files are kept only because the clock is not trusted. It tells the operator what to do.
    pub held_expiry: Option<String>,
    /// Other collectors of the archive that do not answer. Their last points wait for their next start.
    pub silent_collectors: Vec<String>,
    /// Losses of points that are not recorded as incidents in the archive yet. Normally none.
    pub losses: Vec<String>,
}

impl Store {
    /// Claims `data_dir` for one store.
    pub fn lock(data_dir: &Path) -> Result<DataDir, Error> {
        Ok(DataDir { _lock: Lock::acquire(data_dir, LOCK, "collect metrics")?, path: data_dir.to_owned() })
    }

    /// Opens the tables of `cluster`, creating those that are missing, and replays the WAL.
    /// The archive remembers what `retention` changes, and the `kms_key` that its storage uses.
    pub async fn open(
        data_dir: DataDir,
        cluster: Cluster,
        retention: RetentionOverride,
        kms_key: Option<String>,
        budget: MemoryLimits,
    ) -> Result<Self, Error> {
        let wal_dir = wal_dir(&data_dir.path);
        wal::check_versions(&wal_dir)?;
        let Cluster { folder, tables: storage, incidents } = cluster;
        let roster = Roster::new(storage.clone(), incidents.clone(), &wal_dir);
        wal::bind(&wal_dir, storage.location(), || roster.mark_wal_as_new())?;
        let losses = Losses::open(&wal_dir, incidents, Utc::now())?;
        let wished = |terms: Terms| Terms {
            retention: terms.retention.with(retention),
            kms_key: kms_key.clone().or(terms.kms_key),
            ..terms
        };
        // Nothing is written before all is known to be of this version.
        Terms::load(&*storage).await?;
        TrustedTime::stored_ms(&*storage).await?;
        let mut store = Self::on(storage.clone(), Mode::Record, budget).await?;
        Terms::update(&*storage, wished).await?;
        store.tables.get_mut().publish(&store.shared).await?;
        let trusted_time = store.start_trusted_time(&*storage, &*folder, Utc::now().timestamp_millis()).await?;
        let segments = wal::segments(&wal_dir)?;
        store.recorder = Some(Recorder {
            wal: wal::Writer::start(
                &wal_dir,
                segments.last().copied().unwrap_or(0),
                store.budget().wal_len,
                store.shared.clone(),
            )?,
            outbox: Mutex::new(Arc::new(Outbox::empty(data_dir.path.join("outbox"))?)),
            data_dir,
            losses,
            roster,
            trusted_time,
            folder,
            finished_log_horizon_ms: AtomicI64::new(i64::MIN),
        });
        // One at a time, so that a long outage's backlog never has to fit in memory.
        for segment in segments {
            let (sealed, records, loss) = wal::replay(&wal_dir, segment)?;
            if let Some(loss) = loss {
                store.recorder()?.losses.note(loss, Utc::now())?;
            }
            records.into_iter().for_each(|record| store.shared.apply(record));
            store.shared.seal(sealed);
            store.pack().await?;
        }
        // If this fails, the first flush tries again and says why.
        store.recorder()?.losses.record().await.ok();
        Ok(store)
    }

    /// Opens the tables in `storage` to read them. It writes nothing, there or on this machine.
    pub async fn view(storage: Arc<dyn Storage>, budget: MemoryLimits) -> Result<Self, Error> {
        Self::on(storage, Mode::View, budget).await
    }

    async fn on(storage: Arc<dyn Storage>, mode: Mode, budget: MemoryLimits) -> Result<Self, Error> {
        let shared = Arc::new(Shared::new(budget));
        Ok(Self {
            location: storage.location().clone(),
            tables: Mutex::new(Box::pin(Tables::open(storage, mode, &shared)).await?),
            shared,
            recorder: None,
            tending: Mutex::default(),
            upkeep_state: std::sync::Mutex::default(),
            clock: upkeep::Clock::default(),
            latest: LatestValues::default(),
            queries: Semaphore::new(PARALLEL_QUERIES),
        })
    }

    /// Whether it was opened with [`Self::view`].
    pub fn is_view(&self) -> bool {
        self.recorder.is_none()
    }

    /// Whether a store was ever opened on `storage`.
    pub async fn exists_in(storage: &dyn Storage) -> Result<bool, Error> {
        Table::exists(storage, "points").await
    }

    /// The KMS key that the tables in `storage` were last opened with.
    pub async fn kms_key_of(storage: &dyn Storage) -> Result<Option<String>, Error> {
        Ok(Terms::load(storage).await?.kms_key)
    }

    /// How long the cluster whose tables are in `storage` keeps its data. This opens no table.
    pub async fn retention_of(storage: &dyn Storage) -> Result<Retention, Error> {
        Ok(Terms::load(storage).await?.retention)
    }

    /// Whether a collector runs on `data_dir`.
    pub fn is_running(data_dir: &Path) -> bool {
        Lock::is_held(data_dir, LOCK)
    }

    /// Whether `data_dir` holds points, or the record of a loss, that may be missing from the archive.
    pub fn has_unflushed_points(data_dir: &Path) -> Result<bool, Error> {
        wal::has_backlog(&wal_dir(data_dir))
    }

    /// Its limits.
    pub fn budget(&self) -> &MemoryLimits {
        &self.shared.budget
    }

    /// The volume of its WAL. A view has none.
    pub fn disk(&self) -> Option<Disk> {
        Disk::of(&wal_dir(&self.recorder.as_ref()?.data_dir.path)).ok()
    }

    /// Where the tables are.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The storage that the tables are in.
    pub async fn storage(&self) -> Arc<dyn Storage> {
        self.tables.lock().await.storage.clone()
    }

    /// Returns once the points are synced to the WAL. From then on queries find them. Of a filtered
    /// metric only the name is kept. Points must not be older than [`Self::horizon_ms`].
    pub async fn append(&self, reports: impl Into<WriteBatch>) -> Result<(), Error> {
        self.recorder()?;
        let mut reports: WriteBatch = reports.into();
        if reports.filtered_points() > 0 {
            let (mut kept, mut filtered) = (WriteBatch::default(), WriteBatch::default());
            for (heading, points) in reports.iter() {
                let list = if heading.treatment == Treatment::Filtered { &mut filtered } else { &mut kept };
                list.push(&heading, &reports.points()[points]);
            }
            self.shared.observe(&filtered.to_vec());
            reports = kept;
        }
        if reports.points().is_empty() { Ok(()) } else { self.record(Record::Points(reports)).await }
    }

    /// Returns once the reports are synced to the WAL.
    pub async fn append_containers(&self, reports: Vec<Container>) -> Result<(), Error> {
        if reports.is_empty() { Ok(()) } else { self.record(Record::Containers(reports)).await }
    }

    /// The selected series that have points, with the points in time order. It fails if a collector that may hold
    /// some of them does not answer.
    pub async fn select(&self, selection: Selection, now_ms: i64) -> Result<Vec<Series>, Error> {
        let end_ms = selection.time_ms.as_ref().map_or(LAST_TIME_MS, |time_ms| time_ms.end);
        let step = selection.step;
        self.require_all_points(step, end_ms)?;
        let found = self.select_reachable(selection, now_ms).await?;
        // A collector may have gone silent during the read, and was then left out.
        self.require_all_points(step, end_ms)?;
        Ok(found)
    }

    /// As [`Self::select`], but without the points of collectors that do not answer. It is for monitoring, which
    /// must go on then.
    pub async fn select_reachable(&self, selection: Selection, now_ms: i64) -> Result<Vec<Series>, Error> {
        let _turn = self.queries.acquire().await;
        self.read(|| match &selection.time_ms {
            Some(time_ms) => range::select(&self.shared, &selection, time_ms, now_ms),
            None => self.latest.select(&self.shared, &selection, now_ms),
        })
        .await
    }

    /// The rows at a level as they are now, to be read in parts. What that takes is added to `effort`.
    pub async fn scan(&self, sought: ScanRequest, effort: Arc<QueryStats>, now_ms: i64) -> Result<Scan, Error> {
        self.mend_if_needed().await?;
        self.require_all_points(sought.level.step, sought.time_ms.end)?;
        let scan = self.read(|| Scan::new(&self.shared, &sought, effort.clone(), now_ms)).await?;
        self.require_all_points(sought.level.step, sought.time_ms.end)?;
        Ok(scan)
    }

    /// Fails if a collector that does not answer may hold points that bear on the rows at `step` before `end_ms`.
    pub fn require_all_points(&self, step: Step, end_ms: i64) -> Result<(), Error> {
        let Some(peers) = self.shared.peers.get() else { return Ok(()) };
        // A row covers its whole step, and gaps at its end are filled from the points that follow.
        let reach_ms = step.ceil(end_ms.clamp(0, LAST_TIME_MS)) + REACH_MS;
        peers.require_points_before(reach_ms, self.retention())
    }

    /// Runs `read`, which blocks, and once more if a collector has gone or moved on meanwhile.
    /// Handing it to another thread and back would take as long as a small query.
    async fn read<T>(&self, read: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
        self.with_mending(|| async {
            match block_in_place(&read) {
                Err(Error::Peer { .. } | Error::SilentCollector { .. }) => {}
                outcome => return outcome,
            }
            self.catch_up().await;
            block_in_place(&read)
        })
        .await
    }

    /// Looks at the names. Appends wait meanwhile.
    pub fn directory<T>(&self, look: impl FnOnce(&SeriesIndex) -> T) -> T {
        look(self.shared.read_catalog().directory())
    }

    /// The oldest time that is kept at `step`.
    pub fn horizon_ms(&self, step: Step, now_ms: i64) -> i64 {
        self.shared.read().archived.terms.horizon_ms(step, now_ms)
    }

    /// Before this time only coarser levels have rows, which came from AMS. Zero if there is no such time.
    pub fn coarser_until_ms(&self, level: Level) -> i64 {
        self.shared.read().archived.coarser_until_ms(level)
    }

    /// When points last reached the archive, in Unix milliseconds.
    pub fn last_upload_ms(&self) -> Option<i64> {
        let archived = self.shared.read().archived.clone();
        archived.hours.values().chain(archived.imported.values()).flatten().map(|file| file.uploaded_ms()).max()
    }

    /// As the archive has it.
    pub fn retention(&self) -> Retention {
        self.shared.read().archived.terms.retention
    }

    /// The time of the newest point, in Unix milliseconds.
    pub fn last_ms(&self) -> Option<i64> {
        let stages = self.shared.read();
        let parcels = stages.packed.iter().flat_map(|batch| &batch.parcels).map(|parcel| &parcel.file);
        let files = parcels.chain(stages.archived.hours.values().next_back().into_iter().flatten());
        files.filter_map(|file| file.last_ms()).chain(stages.heads().filter_map(Head::last_ms)).max()
    }

    /// What waits to be done.
    pub fn backlog(&self, now_ms: i64) -> Backlog {
        let (unflushed_batches, archived) = {
            let stages = self.shared.read();
            (stages.frozen.len() + stages.packed.len(), stages.archived.clone())
        };
        let upkeep = self.upkeep_state().clone();
        Backlog {
            unflushed_batches,
            unrolled_hours: upkeep::unrolled_hours(&archived, now_ms),
            upkeep_failure: upkeep.failure,
            held_expiry: upkeep.held_expiry,
            losses: self.recorder.iter().flat_map(|recorder| recorder.losses.unrecorded()).collect(),
            silent_collectors: self.shared.peers.get().map(Peers::silent_urls).unwrap_or_default(),
        }
    }

    pub(crate) fn recorder(&self) -> Result<&Recorder, Error> {
        self.recorder.as_ref().ok_or(Error::ReadOnly)
    }

    /// If the archive remembers no trusted time, it starts from the newest thing that the archive holds. It is
    /// stored before this process writes anything that a later one could take as evidence for its clock.
    async fn start_trusted_time(
        &self,
        tables: &dyn Storage,
        folder: &dyn Storage,
        now_ms: i64,
    ) -> Result<TrustedTime, Error> {
        let mut known_ms = TrustedTime::stored_ms(tables).await?;
        if known_ms.is_none() {
            let containers = self.tables.lock().await.containers.files()?;
            known_ms = containers.iter().map(|file| file.written_ms).chain(self.last_upload_ms()).max();
        }
        if known_ms.is_none() {
            known_ms = self.shared.read().archived.files().map(|file| file.listed.written_ms).max();
        }
        if known_ms.is_none() && self.retention().log_horizon_ms(now_ms).is_some() {
            known_ms = upkeep::logs::newest_ms(folder).await?;
        }
        let time = TrustedTime::starting_at(known_ms.unwrap_or(now_ms));
        time.share(tables, now_ms).await?;
        Ok(time)
    }

    async fn record(&self, record: Record) -> Result<(), Error> {
        let room = async {
            while self.shared.read().heads().map(Head::size).sum::<usize>() > 2 * self.budget().share() {
                self.shared.head_is_full.notify_waiters();
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(PATIENCE_FOR_ROOM, room).await.map_err(|_| Error::Busy)?;
        self.recorder()?.wal.append(record).await
    }
}

fn wal_dir(data_dir: &Path) -> PathBuf {
    data_dir.join("wal")
}
