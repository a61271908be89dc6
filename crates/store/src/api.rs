//! The store's operations, grouped by role.
#![allow(missing_docs)]

use std::path::Path;
use std::sync::Arc;

use archive::Storage;
use clock::Clock;
use series::{
    Bucket, Container, Details, Retention, RetentionOverride, Selection, Series, SeriesIndex, Step, WriteBatch,
};
use tokio::sync::mpsc::Sender;

use crate::{
    CardinalityGuard, Cluster, CompactOptions, CompactionStats, DataDir, Disk, Error, Heartbeat, Level, Link, Member,
    MemoryLimits, QueryStats, Scan, ScanRequest, Store,
};

pub struct OpenOptions {
    pub retention: RetentionOverride,
    pub kms_key: Option<String>,
    pub limits: MemoryLimits,
    pub clock: Clock,
}

#[derive(Clone, Copy)]
pub struct Appender<'a>(&'a Store);
#[derive(Clone, Copy)]
pub struct Querier<'a>(&'a Store);
#[derive(Clone, Copy)]
pub struct Compactor<'a>(&'a Store);
#[derive(Clone, Copy)]
pub struct Collectors<'a>(&'a Store);

impl DataDir {
    pub fn lock(path: &Path) -> Result<Self, Error> {
        Store::lock(path)
    }
    pub fn is_locked(path: &Path) -> bool {
        Store::is_running(path)
    }
    pub fn has_unflushed_points(path: &Path) -> Result<bool, Error> {
        Store::has_unflushed_points(path)
    }
}

impl MemoryLimits {
    pub fn buffer_bytes(&self) -> usize {
        self.share()
    }
}

impl Heartbeat {
    pub fn death_incident(&self, now: chrono::DateTime<chrono::Utc>) -> incidents::Incident {
        self.death(now)
    }
}

impl Store {
    pub async fn open_writable(data_dir: DataDir, cluster: Cluster, options: OpenOptions) -> Result<Self, Error> {
        Self::open(data_dir, cluster, options.retention, options.kms_key, options.limits).await
    }
    pub async fn open_read_only(storage: Arc<dyn Storage>, limits: MemoryLimits, _clock: Clock) -> Result<Self, Error> {
        Self::view(storage, limits).await
    }
    pub fn is_read_only(&self) -> bool {
        self.is_view()
    }
    pub fn limits(&self) -> &MemoryLimits {
        self.budget()
    }
    pub fn wal_disk(&self) -> Option<Disk> {
        self.disk()
    }
    pub fn appender(&self) -> Appender<'_> {
        Appender(self)
    }
    pub fn querier(&self) -> Querier<'_> {
        Querier(self)
    }
    pub fn compactor(&self) -> Compactor<'_> {
        Compactor(self)
    }
    pub fn peers(&self) -> Collectors<'_> {
        Collectors(self)
    }
}

impl Appender<'_> {
    pub async fn append(self, batch: impl Into<WriteBatch>) -> Result<(), Error> {
        self.0.append(batch).await
    }
    pub async fn append_containers(self, reports: Vec<Container>) -> Result<(), Error> {
        self.0.append_containers(reports).await
    }
    pub async fn import(self, level: Level, rows: Vec<(Series<Bucket>, Details)>) -> Result<(), Error> {
        self.0.import(level, rows).await
    }
    pub fn reserve_series(self, body_bytes: usize) -> CardinalityGuard {
        self.0.door(body_bytes)
    }
    pub fn index_usage(self) -> f64 {
        self.0.names_used()
    }
    pub async fn flush(self) -> Result<(), Error> {
        self.0.flush().await
    }
    pub async fn flush_all(self) -> Result<(), Error> {
        self.0.flush_all().await
    }
}

impl Querier<'_> {
    pub async fn select(self, selection: Selection, now_ms: i64) -> Result<Vec<Series>, Error> {
        self.0.select(selection, now_ms).await
    }
    pub async fn select_reachable(self, selection: Selection, now_ms: i64) -> Result<Vec<Series>, Error> {
        self.0.select_reachable(selection, now_ms).await
    }
    pub async fn scan(self, request: ScanRequest, stats: Arc<QueryStats>, now_ms: i64) -> Result<Scan, Error> {
        self.0.scan(request, stats, now_ms).await
    }
    pub async fn scan_containers(self, memory: usize, now_ms: i64, to: &Sender<Vec<Container>>) -> Result<(), Error> {
        self.0.scan_containers(memory, now_ms, to).await
    }
    pub fn require_all_points(self, step: Step, end_ms: i64) -> Result<(), Error> {
        self.0.require_all_points(step, end_ms)
    }
    pub fn with_index<T>(self, look: impl FnOnce(&SeriesIndex) -> T) -> T {
        self.0.directory(look)
    }
    pub fn horizon_ms(self, step: Step, now_ms: i64) -> i64 {
        self.0.horizon_ms(step, now_ms)
    }
    pub fn coarser_until_ms(self, level: Level) -> i64 {
        self.0.coarser_until_ms(level)
    }
    pub fn last_upload_ms(self) -> Option<i64> {
        self.0.last_upload_ms()
    }
    pub fn newest_point_ms(self) -> Option<i64> {
        self.0.last_ms()
    }
    pub fn retention(self) -> Retention {
        self.0.retention()
    }
    pub async fn sync_with_peers(self) {
        self.0.catch_up().await;
    }
    pub async fn unqueried_collectors(self) -> Result<Vec<Heartbeat>, Error> {
        self.0.unasked_collectors().await
    }
}

impl Compactor<'_> {
    pub async fn compact(self, options: &CompactOptions) -> Result<CompactionStats, Error> {
        self.0.compact(options, chrono::Utc::now().timestamp_millis()).await
    }
}

impl Collectors<'_> {
    pub async fn join(self, own: Member, link: Box<dyn Link>) -> Result<(), Error> {
        self.0.join(own, link).await
    }
    pub async fn handle_request(self, request: &[u8]) -> Vec<u8> {
        self.0.answer_peer(request).await
    }
    pub async fn names(self) -> Vec<String> {
        self.0.collectors().await
    }
    pub async fn urls(self) -> Vec<String> {
        self.0.collector_urls().await
    }
}
