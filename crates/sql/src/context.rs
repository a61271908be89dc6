//! What the tables, functions and planner rules of one query share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use ams::Rules;
use datafusion::common::internal_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use history::{Listing, User};
use runs::{Explainer, Runs};
use series::{Host, Name, SeriesIndex};
use store::{QueryStats, Store};
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use crate::assumed_ids::{AssumedIds, Named};
use crate::cluster_context::ClusterContext;
use crate::error::{Error, unreadable};
use crate::memory::MemoryMeter;
use crate::notices::Notices;
use crate::scope::{Scope, Stores};

const MAX_THREADS: usize = 8;
/// What the copy of a host's entry takes, with its share of the collection that holds it.
const BYTES_PER_HOST: usize = 512;

/// Where all queries of a process get their data.
pub struct Sources {
    pub runs: Arc<Runs>,
    pub explainer: Arc<Explainer>,
    /// These tell which metrics AMS would derive from the reported ones.
    pub rules: Rules,
}

/// The data that one query reads, and what it reports beside its rows.
///
/// It reads nothing until a table asks for it. `now_ms`, the lists of clusters and applications, and the names in the
/// query's only cluster are then fixed, so that all tables agree on them.
pub(crate) struct QueryContext {
    pub scope: Scope,
    user: Option<Arc<User>>,
    pub sources: Arc<Sources>,
    pub now_ms: i64,
    pub threads: usize,
    pub meter: Arc<MemoryMeter>,
    pub stats: Arc<QueryStats>,
    pub notices: Arc<Notices>,
    /// The runtime on which all I/O is done. A connection that was opened on the query's own runtime would die with
    /// the query, while it is still in a shared pool.
    pub server_runtime: Handle,
    stores: Arc<dyn Stores>,
    only_cluster: OnceCell<Arc<ClusterContext>>,
    cluster_names: OnceCell<Vec<String>>,
    /// The key is the clusters that were listed, or `None` for all.
    listings: tokio::sync::Mutex<BTreeMap<Option<BTreeSet<String>>, Arc<Listing>>>,
    /// This is set if a query of all clusters computes ids from names.
    assumed_ids: OnceLock<AssumedIds>,
}

impl QueryContext {
    /// Call this on the server's runtime.
    pub fn new(
        scope: Scope,
        user: Option<Arc<User>>,
        sources: Arc<Sources>,
        stores: Arc<dyn Stores>,
        meter: Arc<MemoryMeter>,
        now_ms: i64,
    ) -> Self {
        Self {
            scope,
            user,
            sources,
            now_ms,
            threads: std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MAX_THREADS),
            meter,
            stats: Arc::default(),
            notices: Arc::default(),
            server_runtime: Handle::current(),
            stores,
            only_cluster: OnceCell::new(),
            cluster_names: OnceCell::new(),
            listings: tokio::sync::Mutex::default(),
            assumed_ids: OnceLock::new(),
        }
    }

    /// Lists the archive's clusters.
    pub async fn cluster_names(&self) -> Result<&[String]> {
        let history = self.sources.runs.history().clone();
        let list = async move { history.cluster_names().await.map_err(unreadable) };
        Ok(self.cluster_names.get_or_try_init(|| self.on_server(list)).await?)
    }

    /// Lists the applications of `clusters`, or of all clusters.
    pub async fn listing(&self, clusters: Option<BTreeSet<String>>) -> Result<Arc<Listing>> {
        let mut listings = self.listings.lock().await;
        if let Some(listing) = listings.get(&clusters) {
            return Ok(listing.clone());
        }
        let history = self.sources.runs.history().clone();
        let named = clusters.clone().map(Vec::from_iter);
        let list = async move {
            Ok(match named {
                Some(named) => history.list_clusters(&named).await,
                None => history.list().await,
            })
        };
        let listing = self.on_server(list).await?.visible_to(self.user.as_ref());
        listings.insert(clusters, listing.clone());
        Ok(listing)
    }

    /// Opens a cluster's metrics, as one of `at_once` clusters that share a scan's memory and threads.
    ///
    /// A query of all clusters does not keep them, since there may be thousands.
    pub async fn open_cluster(&self, cluster: &str, at_once: usize) -> Result<Arc<ClusterContext>> {
        match self.scope {
            Scope::Cluster(_) => self.only_cluster.get_or_try_init(|| self.load_cluster(cluster, 1)).await.cloned(),
            Scope::AllClusters => self.load_cluster(cluster, at_once).await,
        }
    }

    /// The query's only cluster, if it has been opened.
    pub fn opened_cluster(&self) -> Option<&ClusterContext> {
        self.only_cluster.get().map(Arc::as_ref)
    }

    /// Gets ready to compute ids from names. The functions that do so cannot wait for a store to open.
    pub async fn prepare_ids(&self) -> Result<()> {
        match &self.scope {
            Scope::Cluster(cluster) => _ = self.open_cluster(cluster, 1).await?,
            Scope::AllClusters => _ = self.assumed_ids.set(AssumedIds::default()),
        }
        Ok(())
    }

    /// Records that the hash of a name was taken for its id, because the name could not be looked up.
    pub fn assume_id(&self, named: Named) {
        if let Some(assumed) = self.assumed_ids.get() {
            assumed.assume(named);
        }
    }

    /// Fails if an id that was assumed has turned out wrong.
    pub fn check_ids(&self) -> Result<(), Error> {
        self.assumed_ids.get().map_or(Ok(()), AssumedIds::check)
    }

    /// When points of the query's only cluster last reached the archive. A query of applications alone does not open
    /// the store to learn that. Call this on the server's runtime.
    pub async fn last_upload_ms(&self) -> Result<Option<i64>, Error> {
        let store = match (self.opened_cluster(), &self.scope) {
            (Some(opened), _) => opened.store.clone(),
            (None, Scope::Cluster(cluster)) if self.listings.lock().await.is_empty() => {
                self.stores.open(cluster).await?
            }
            (None, _) => None,
        };
        Ok(store.and_then(|store| store.querier().last_upload_ms()))
    }

    async fn load_cluster(&self, cluster: &str, at_once: usize) -> Result<Arc<ClusterContext>> {
        let (stores, name) = (self.stores.clone(), cluster.to_owned());
        let open = async move {
            let Some(store) = stores.open(&name).await? else { return Ok((None, Default::default())) };
            let names = names(&store);
            Ok((Some(store), names))
        };
        let (store, (index, hosts)) = self.on_server(open).await?;
        // Only the server's own cluster has points in memory, and a scan must have room to copy those.
        let is_own = self.sources.runs.history().settings().cluster.as_deref() == Some(cluster);
        let opened = ClusterContext {
            cluster: cluster.to_owned(),
            history: self.sources.runs.history().clone(),
            user: self.user.clone(),
            store,
            // The copy shares the texts and the packed blocks of the store's index, which are most of its memory.
            _charge: self.meter.charge(index.metrics.memory_size() / 3 + hosts.len() * BYTES_PER_HOST),
            index,
            rules: self.sources.rules.clone(),
            hosts,
            memory_limit: if is_own { self.meter.limit } else { self.meter.limit / at_once },
            partitions: self.threads.div_ceil(at_once),
            now_ms: self.now_ms,
            meter: self.meter.clone(),
            stats: self.stats.clone(),
            notices: self.notices.clone(),
            server_runtime: self.server_runtime.clone(),
        };
        if let Some(assumed) = self.assumed_ids.get() {
            assumed.note_exceptions(&opened);
        }
        Ok(Arc::new(opened))
    }

    /// Runs `work` on the server's runtime. Dropping the future stops it.
    async fn on_server<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        let mut tasks = JoinSet::new();
        tasks.spawn_on(work, &self.server_runtime);
        let ended = tasks.join_next().await.ok_or_else(|| internal_datafusion_err!("a task has vanished"))?;
        ended.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))?
    }
}

/// Copies the names out of the store's index.
fn names(store: &Store) -> (SeriesIndex, BTreeMap<Name, Host>) {
    let copy = |index: &SeriesIndex| SeriesIndex { metrics: index.metrics.clone(), ..SeriesIndex::default() };
    store.querier().with_index(|index| (copy(index), index.hosts().collect()))
}

impl fmt::Debug for QueryContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scope.fmt(f)
    }
}
