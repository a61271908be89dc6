//! Forwarding forms of the store's operations, for callers that do not use its role handles yet.
#![allow(missing_docs)]

use std::path::Path;
use std::sync::Arc;

use archive::Storage;
use clock::Clock;
pub use control::peer::{Link, Member};
use control::{ArchiveSettings, data_dir, peer};
pub use control::{Backlog, CompactOptions, CompactionStats};
use series::{
    Bucket, Container, Details, Retention, RetentionOverride, Selection, Series, SeriesIndex, Step, WriteBatch,
};

pub use crate::ClusterStorage as Cluster;
use crate::{CardinalityGuard, DataDir, DiskUsage, Error, Level, MemoryLimits, OpenOptions, Store};

pub struct Heartbeat(peer::Heartbeat);
impl std::ops::Deref for Heartbeat {
    type Target = peer::Heartbeat;
    fn deref(&self) -> &peer::Heartbeat {
        &self.0
    }
}
impl Heartbeat {
    pub async fn ping(&self, link: &dyn Link) -> Result<(), Error> {
        Ok(self.0.ping(link).await?)
    }
    pub async fn flush(&self, link: &dyn Link) -> Result<(), Error> {
        Ok(self.0.flush(link).await?)
    }
}
pub async fn heartbeats(tables: &dyn Storage) -> Result<Vec<Heartbeat>, Error> {
    Ok(peer::heartbeats(tables).await?.into_iter().map(Heartbeat).collect())
}
impl MemoryLimits {
    pub fn share(&self) -> usize {
        self.buffer_bytes()
    }
}
impl DataDir {
    pub fn is_locked(path: &Path) -> bool {
        data_dir::is_running(path)
    }
    pub fn has_unflushed_points(path: &Path) -> Result<bool, Error> {
        Ok(data_dir::has_unflushed_points(path)?)
    }
}
impl Store {
    pub fn lock(path: &Path) -> Result<DataDir, Error> {
        DataDir::lock(path)
    }
    pub fn is_running(path: &Path) -> bool {
        data_dir::is_running(path)
    }
    pub fn has_unflushed_points(path: &Path) -> Result<bool, Error> {
        Ok(data_dir::has_unflushed_points(path)?)
    }
    pub async fn open(
        data_dir: DataDir,
        cluster: Cluster,
        retention: RetentionOverride,
        kms_key: Option<String>,
        limits: MemoryLimits,
    ) -> Result<Self, Error> {
        Self::open_writable(data_dir, cluster, OpenOptions { retention, kms_key, limits, clock: Clock::system() }).await
    }
    pub async fn view(storage: Arc<dyn Storage>, limits: MemoryLimits) -> Result<Self, Error> {
        Self::open_read_only(storage, limits, Clock::system()).await
    }
    pub async fn kms_key_of(storage: &dyn Storage) -> Result<Option<String>, Error> {
        Ok(ArchiveSettings::load(storage).await?.kms_key)
    }
    pub async fn retention_of(storage: &dyn Storage) -> Result<Retention, Error> {
        Ok(ArchiveSettings::load(storage).await?.retention)
    }
    pub fn is_view(&self) -> bool {
        self.is_read_only()
    }
    pub fn budget(&self) -> &MemoryLimits {
        self.limits()
    }
    pub fn disk(&self) -> Option<DiskUsage> {
        self.wal_disk()
    }
    pub async fn append(&self, batch: impl Into<WriteBatch>) -> Result<(), Error> {
        self.appender().append(batch).await
    }
    pub async fn append_containers(&self, reports: Vec<Container>) -> Result<(), Error> {
        self.appender().append_containers(reports).await
    }
    pub async fn import(&self, level: Level, rows: Vec<(Series<Bucket>, Details)>) -> Result<(), Error> {
        self.appender().import(level, rows).await
    }
    pub fn door(&self, body_bytes: usize) -> CardinalityGuard {
        self.appender().reserve_series(body_bytes)
    }
    pub fn names_used(&self) -> f64 {
        self.appender().index_usage()
    }
    pub async fn flush(&self) -> Result<(), Error> {
        self.appender().flush().await
    }
    pub async fn flush_all(&self) -> Result<(), Error> {
        self.appender().flush_all().await
    }
    pub async fn select(&self, selection: Selection, now_ms: i64) -> Result<Vec<Series>, Error> {
        self.querier().select(selection, now_ms).await
    }
    pub async fn select_reachable(&self, selection: Selection, now_ms: i64) -> Result<Vec<Series>, Error> {
        self.querier().select_reachable(selection, now_ms).await
    }
    pub fn require_all_points(&self, step: Step, end_ms: i64) -> Result<(), Error> {
        self.querier().require_all_points(step, end_ms)
    }
    pub fn directory<T>(&self, look: impl FnOnce(&SeriesIndex) -> T) -> T {
        self.querier().with_index(look)
    }
    pub fn horizon_ms(&self, step: Step, now_ms: i64) -> i64 {
        self.querier().horizon_ms(step, now_ms)
    }
    pub fn coarser_until_ms(&self, level: Level) -> i64 {
        self.querier().coarser_until_ms(level)
    }
    pub fn last_upload_ms(&self) -> Option<i64> {
        self.querier().last_upload_ms()
    }
    pub fn last_ms(&self) -> Option<i64> {
        self.querier().newest_point_ms()
    }
    pub fn retention(&self) -> Retention {
        self.querier().retention()
    }
    pub async fn catch_up(&self) {
        self.querier().sync_with_peers().await;
    }
    pub async fn compact(&self, options: &CompactOptions, now_ms: i64) -> Result<CompactionStats, Error> {
        self.compactor().compact_at(options, now_ms).await
    }
    pub async fn join(&self, own: Member, link: Box<dyn Link>) -> Result<(), Error> {
        self.peers().join(own, link).await
    }
    pub async fn answer_peer(&self, request: &[u8]) -> Vec<u8> {
        self.peers().handle_request(request).await
    }
    pub async fn collectors(&self) -> Vec<String> {
        self.peers().names().await
    }
    pub async fn collector_urls(&self) -> Vec<String> {
        self.peers().urls().await
    }
}
