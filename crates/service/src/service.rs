//! [`Service`], the state of one server: how it opens, what it runs in the background, and how it stops.
//!
//! The folders beside this file add the operations of their own subjects to `Service`.

use std::collections::HashSet;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ams::Rules;
use archive::{Access, Location};
use clock::Clock;
use control::ServerReport;
use control::peer::{HttpLink, Member};
use history::{History, HistorySettings, User};
use runs::{Explainer, Runs, Summaries};
use series::{Name, RetentionOverride};
use store::{DataDir, MemoryLimits, Store};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use crate::auth::{Caller, Role};
use crate::clusters;
use crate::collector::{AgentMonitor, Collector};
use crate::error::{Error, StopError};
use crate::logs::LogEnds;
use crate::notifier::Notifier;
use crate::prometheus::RuleManager;
use crate::stores::Stores;
use crate::summaries::{self, Recorder, StoredHostMetrics};
use crate::tables::WritableTables;

/// Sorting the tasks of a large stage takes much memory, so only this many requests may do it at once.
const PARALLEL_SORTS: usize = 3;
/// Only this many pages read the baseline of their run at once.
const PARALLEL_BASELINES: usize = 4;
/// How long a stop may take to summarise the last runs. Whoever closes the cluster later does what is left.
const LAST_SUMMARIES_TIME: Duration = Duration::from_secs(10);

/// The settings that every kind of server needs.
pub struct ServiceConfig {
    pub archive: Location,
    /// Whether the archive is read at all. If not, only `history_dirs` are.
    pub reads_archive: bool,
    /// How to reach the archive. Its clock is the service's clock.
    pub access: Access,
    /// Where indexes of applications are cached. Without it, they are kept only in memory.
    pub data_dir: Option<PathBuf>,
    /// Directories of Spark event logs to show in addition to the archive's.
    pub history_dirs: Vec<Location>,
    pub rules: Rules,
    pub limits: MemoryLimits,
    /// The most that an SQL query may use. A request can only lower these.
    pub sql_limits: sql::Limits,
    pub promql_time_limit: Duration,
    pub prometheus_rules: RuleManager,
    pub notifier: Option<Arc<Notifier>>,
    /// Whether logs may be downloaded as they are, secrets included.
    pub serves_raw_logs: bool,
    /// Whether the page may show the masked text of logs.
    pub shows_logs: bool,
    /// The name of this machine.
    pub own_host: Name,
}

/// What a server needs in order to record a cluster.
pub struct Recording {
    pub cluster: String,
    pub tables: WritableTables,
    pub data_dir: DataDir,
    pub retention: RetentionOverride,
    /// How the archive's other collectors can reach this one.
    pub member: Member,
}

/// One server's view of an archive. It is a recorder, which writes one cluster, or a viewer, which only reads.
///
/// Clones share all state. [`Self::on_behalf_of`] makes one that has the rights of a caller.
#[derive(Clone)]
pub struct Service {
    /// Without a caller, the service acts for the server's operator.
    caller: Option<Caller>,
    notifier: Option<Arc<Notifier>>,
    /// The metrics of the server's own cluster. A viewer has none if that cluster has only logs, or if it reads several.
    collector: Option<Arc<Collector>>,
    limits: MemoryLimits,
    own_host: Name,
    serves_raw_logs: bool,
    shows_logs: bool,
    /// The applications of all clusters. It also holds the archive's location and the access to it.
    pub(crate) history: Arc<History>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) explainer: Arc<Explainer>,
    pub(crate) stores: Arc<Stores>,
    pub(crate) sql: Arc<sql::Engine>,
    pub(crate) sql_limits: sql::Limits,
    pub(crate) promql_time_limit: Duration,
    /// Prometheus's alerting and recording rules.
    pub rules: Arc<RuleManager>,
    pub(crate) sort_permits: Arc<Semaphore>,
    pub(crate) explain_permits: Arc<Semaphore>,
    /// An export takes disk and a core for as long as its logs are, so one is made at a time.
    pub(crate) export_permits: Arc<Semaphore>,
}

/// The work that a service does by itself: flushing, compacting, listing and summarising runs, and watching agents.
pub struct BackgroundTasks {
    tasks: JoinSet<Infallible>,
    store: Option<Arc<Store>>,
    recorder: Option<Arc<Recorder>>,
}

impl Service {
    /// Opens the store for writing, and announces this collector to the others of the archive.
    pub async fn open_recorder(config: ServiceConfig, recording: Recording) -> Result<Self, Error> {
        let Recording { cluster, tables, data_dir, retention, member } = recording;
        let store = tables.open(data_dir, retention, config.limits.clone()).await?;
        store.peers().join(member, Box::<HttpLink>::default()).await?;
        let config = ServiceConfig { access: tables.access().clone(), ..config };
        let agents = AgentMonitor::new(store.clone(), tables.incidents()?, config.access.clock.clone());
        Ok(Self::new(config, Some(cluster), Some(store), Some(agents)))
    }

    /// Opens an archive for reading. The viewer's own cluster is the `named` one, or the only one that there is.
    pub async fn open_viewer(config: ServiceConfig, named: Option<String>) -> Result<Self, Error> {
        let ServiceConfig { archive, access, .. } = &config;
        let mut found = Vec::new();
        if config.reads_archive {
            found = clusters::find_clusters(access, archive, named.as_deref()).await?;
        }
        let (cluster, store) = match &found[..] {
            [only] => {
                let store = clusters::open_with_warnings(access, &archive.join(only), config.limits.clone()).await?;
                (Some(only.clone()), store)
            }
            // Extra directories of event logs need a cluster to be listed under.
            _ if !config.history_dirs.is_empty() => (named.or_else(|| Some(history::LOCAL_CLUSTER.into())), None),
            [] => return Err(clusters::no_clusters(archive)),
            _ => (None, None),
        };
        Ok(Self::new(config, cluster, store, None))
    }

    /// Only a recorder has an agent monitor.
    pub(crate) fn new(
        config: ServiceConfig,
        cluster: Option<String>,
        store: Option<Arc<Store>>,
        agents: Option<AgentMonitor>,
    ) -> Self {
        let clock = config.access.clock.clone();
        let own = cluster.clone().zip(store.clone());
        let archive = config.reads_archive.then(|| config.archive.clone());
        // The list itself reports an archive that cannot be reached.
        let summaries = archive.as_ref().and_then(|archive| Summaries::of_archive(&config.access, archive).ok());
        let limits = if agents.is_some() { config.limits.clone() } else { config.limits.clone().without_recording() };
        let stores = Stores::new(config.access.clone(), archive, limits.clone(), own);
        let history = History::new(HistorySettings {
            archive: config.archive,
            reads_archive: config.reads_archive,
            access: config.access,
            cluster,
            is_recording: agents.is_some(),
            directories: config.history_dirs,
            cache_dir: config.data_dir.map(|dir| dir.join(history::CACHE_DIR)),
            summaries: summaries.clone().map(|summaries| summaries as _),
            list_bytes: limits.application_list_bytes(),
            lines_bytes: limits.log_lines_bytes(),
            models_bytes: limits.models_bytes(),
            clock: clock.clone(),
        });
        let host_metrics = StoredHostMetrics::new(stores.clone(), clock.clone(), HashSet::new());
        let runs = Runs::new(history.clone(), summaries, host_metrics, limits.summaries_bytes());
        let log_ends = Box::new(LogEnds { history: history.clone() });
        let explainer = Explainer::new(runs.clone(), log_ends, limits.summaries_bytes() / 4);
        let sources = sql::Sources { runs: runs.clone(), explainer: explainer.clone(), rules: config.rules.clone() };
        // A limit that the user has set above SQL's share would otherwise be void.
        let sql_bytes = limits.sql_bytes().max(config.sql_limits.memory);
        Self {
            caller: None,
            notifier: config.notifier,
            sql: Arc::new(sql::Engine::new(sources, sql_bytes, clock.clone())),
            collector: store.map(|store| Arc::new(Collector::new(store, config.rules, agents, clock))),
            limits: config.limits,
            own_host: config.own_host,
            serves_raw_logs: config.serves_raw_logs,
            shows_logs: config.shows_logs,
            history,
            runs,
            explainer,
            stores,
            sql_limits: config.sql_limits,
            promql_time_limit: config.promql_time_limit,
            rules: Arc::new(config.prometheus_rules),
            sort_permits: Arc::new(Semaphore::new(PARALLEL_SORTS)),
            export_permits: Arc::new(Semaphore::new(1)),
            explain_permits: Arc::new(Semaphore::new(PARALLEL_BASELINES)),
        }
    }

    /// Returns a service that shows only what `caller` may see.
    #[must_use]
    pub fn on_behalf_of(&self, caller: Caller) -> Self {
        Self { shows_logs: self.shows_logs || caller.is_operator, caller: Some(caller), ..self.clone() }
    }

    pub fn caller(&self) -> Option<&Caller> {
        self.caller.as_ref()
    }

    /// The user whose ACLs apply. Without one, all applications are visible.
    pub(crate) fn user(&self) -> Option<&Arc<User>> {
        self.caller.as_ref()?.user.as_ref()
    }

    /// Whether the caller may see what is of no single application, such as raw logs.
    pub fn is_for_administrator(&self) -> bool {
        self.caller.as_ref().is_none_or(|caller| caller.role == Role::Admin)
    }

    /// Starts the background work.
    pub fn start(self: &Arc<Self>) -> BackgroundTasks {
        let mut tasks = JoinSet::new();
        tasks.spawn(RuleManager::run(self.clone()));
        tasks.spawn(self.history.clone().run());
        if let Some(notifier) = self.notifier.clone() {
            tasks.spawn(notifier.run(self.clone()));
        }
        if let Some(agents) = self.collector.as_ref().and_then(|collector| collector.agents.clone()) {
            tasks.spawn(agents.run());
        }
        let store = self.collector.as_ref().map(|collector| collector.store.clone());
        if let Some(store) = store.clone() {
            tasks.spawn(async move { store.run().await });
        }
        let recorder = Recorder::new(&self.runs, &self.limits);
        if let Some(recorder) = recorder.clone() {
            tasks.spawn(recorder.run());
        }
        if let Some(cluster) = self.own_cluster().filter(|_| self.runs.has_directories()) {
            tasks.spawn(summaries::keep_summarised(self.runs.clone(), cluster.to_owned()));
        }
        BackgroundTasks { tasks, store, recorder }
    }

    /// The report that `howdah status` shows.
    pub fn report(&self) -> Result<ServerReport, Error> {
        let mut alerting_failures = self.rules.failures();
        alerting_failures.extend(self.notifier.as_ref().and_then(|notifier| notifier.failure()));
        Ok(ServerReport { alerting_failures, ..self.collector()?.report() })
    }

    /// The collector of the server's own cluster.
    pub fn collector(&self) -> Result<&Arc<Collector>, Error> {
        let message = "this server has no metrics of its own; start it with the --cluster of one that has them";
        self.collector.as_ref().ok_or_else(|| Error::NotFound(message.into()))
    }

    /// The cluster that requests are about unless they name another.
    pub fn own_cluster(&self) -> Option<&str> {
        self.history.settings().cluster.as_deref()
    }

    pub fn own_host(&self) -> &Name {
        &self.own_host
    }

    pub fn archive(&self) -> &Location {
        &self.history.settings().archive
    }

    pub fn is_recording(&self) -> bool {
        self.history.settings().is_recording
    }

    pub fn serves_raw_logs(&self) -> bool {
        self.serves_raw_logs && self.is_for_administrator()
    }

    pub fn shows_logs(&self) -> bool {
        self.shows_logs
    }

    pub fn limits(&self) -> &MemoryLimits {
        &self.limits
    }

    pub fn clock(&self) -> &Clock {
        &self.access().clock
    }

    pub(crate) fn access(&self) -> &Access {
        &self.history.settings().access
    }

    /// Returns a cluster's folder. The name may come from a request, so it is accepted only if the archive has it.
    pub(crate) async fn cluster_folder(&self, cluster: &str) -> Result<Location, Error> {
        if !self.has_cluster(cluster).await? {
            return Err(Error::NotFound(format!("the archive has no cluster {cluster}")));
        }
        Ok(self.archive().join(cluster))
    }

    /// Whether there is a cluster of this name. It looks at no folder but that cluster's.
    pub(crate) async fn has_cluster(&self, name: &str) -> Result<bool, Error> {
        if self.history.knows_cluster(name) {
            return Ok(true);
        }
        let may_exist = self.history.settings().reads_archive && history::is_cluster_name(name);
        Ok(may_exist && clusters::is_cluster(self.access(), &self.archive().join(name)).await?)
    }

    /// Returns an up-to-date store of any cluster, or `None` if the cluster has recorded no metrics.
    pub(crate) async fn store(&self, cluster: &str) -> Result<Option<Arc<Store>>, Error> {
        self.cluster_folder(cluster).await?;
        self.stores.get(cluster).await
    }
}

impl BackgroundTasks {
    /// Ends the background work and closes the store. Success means that every acknowledged point is in the archive.
    pub async fn stop(mut self, deadline: Instant) -> Result<(), StopError> {
        self.tasks.abort_all();
        let Some(store) = self.store else { return Ok(()) };
        let closed = timeout_at(deadline, store.close()).await;
        closed.map_err(|_| StopError::TimedOut(store.location().to_string()))??;
        if let Some(recorder) = self.recorder {
            // In a task of its own, this can neither overrun the deadline nor fail the stop.
            let summarising = tokio::spawn(async move { recorder.finish().await });
            timeout_at(deadline.min(Instant::now() + LAST_SUMMARIES_TIME), summarising).await.ok();
        }
        Ok(())
    }
}
