//! The metrics of one cluster, as one query sees them.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::Arc;

use ams::{Rules, Served};
use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use history::{History, User};
use series::{Host, Name, SeriesIndex};
use store::{QueryStats, Store};
use tokio::runtime::Handle;

use crate::error::from_store;
use crate::memory::{Charge, MemoryMeter};
use crate::notices::{Notices, Topic};

const METRICS_PER_BATCH: usize = 4096;

/// What a scan of one cluster's metrics needs.
///
/// `index` and `hosts` are copies, so they do not change while the query reads them.
pub(crate) struct ClusterContext {
    pub cluster: String,
    pub history: Arc<History>,
    /// Whose view of the applications the query has, if not everybody's.
    pub user: Option<Arc<User>>,
    /// This is `None` if the cluster has recorded no metrics.
    pub store: Option<Arc<Store>>,
    /// It has only the metrics. The silent ones may be very many, and stay packed.
    pub index: SeriesIndex,
    pub rules: Rules,
    pub hosts: BTreeMap<Name, Host>,
    /// Counts `index` and `hosts` against the query's limit.
    pub _charge: Charge,
    /// The part of the query's limit by which a scan of this cluster sizes its buffers.
    pub memory_limit: usize,
    /// The most partitions that a scan of this cluster may have.
    pub partitions: usize,
    pub now_ms: i64,
    pub meter: Arc<MemoryMeter>,
    pub stats: Arc<QueryStats>,
    pub notices: Arc<Notices>,
    pub server_runtime: Handle,
}

impl ClusterContext {
    /// Iterates over the reported and the derived metrics.
    pub fn metrics(&self) -> impl Iterator<Item = Served> {
        ams::served_metrics(&self.index, &self.rules)
    }

    /// Yields the same in batches, and fails once the query has passed its limit on memory.
    pub fn metric_batches(&self) -> impl Iterator<Item = Result<Vec<Served>>> {
        let mut metrics = self.metrics();
        std::iter::from_fn(move || {
            let batch: Vec<_> = metrics.by_ref().take(METRICS_PER_BATCH).collect();
            (!batch.is_empty()).then(|| self.meter.check_room(0).map(|()| batch))
        })
    }

    /// The ids of the applications that the user may see, or `None` if there is no user.
    pub async fn visible_applications(&self) -> Result<Option<HashSet<String>>> {
        let Some(user) = &self.user else { return Ok(None) };
        let (history, cluster) = (self.history.clone(), self.cluster.clone());
        let listing = self.server_runtime.spawn(async move { history.list_cluster(&cluster).await }).await;
        let listing = listing.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))?.visible_to(Some(user));
        Ok(Some((0..listing.len()).map(|index| listing.key(index).1.to_owned()).collect()))
    }

    /// Returns the store, to read points or containers from. Call this on the server's runtime.
    ///
    /// A read-only store cannot ask collectors for their unflushed points, so this adds a notice for each of them.
    pub async fn store(&self) -> Result<Arc<Store>> {
        let no_metrics = || plan_datafusion_err!("the cluster {} has recorded no metrics", self.cluster);
        let store = self.store.clone().ok_or_else(no_metrics)?;
        for heartbeat in store.querier().unqueried_collectors().await.map_err(from_store)? {
            let text = format!(
                "{} has not signed off, so any points of the cluster {} that it has not flushed are missing; its last \
                 heartbeat was at {}",
                heartbeat.description(),
                self.cluster,
                heartbeat.written_at.format("%F %R UTC")
            );
            self.notices.add(Topic::Collector, text);
        }
        Ok(store)
    }
}

impl Drop for ClusterContext {
    fn drop(&mut self) {
        // The server's threads have allocated these, so the meter must not give the query credit for freeing them.
        let loaded = (self.store.take(), std::mem::take(&mut self.index), std::mem::take(&mut self.hosts));
        MemoryMeter::uncounted(|| drop(loaded));
    }
}

impl fmt::Debug for ClusterContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cluster)
    }
}
