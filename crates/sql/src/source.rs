//! What one query reads from.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use ams::{Rules, Served};
use datafusion::common::{Result, plan_datafusion_err};
use history::History;
use series::{Host, Name};
use store::{QueryStats, Store};
use tokio::runtime::Handle;

use crate::error::external;

/// The names are those at the query's start, so that all its tables agree on them.
pub(crate) struct Source {
    store: Option<Arc<Store>>,
    pub history: Arc<History>,
    pub cluster: String,
    pub metrics: Vec<Served>,
    pub hosts: BTreeMap<Name, Host>,
    pub now_ms: i64,
    pub memory_limit: usize,
    pub effort: Arc<QueryStats>,
    /// The store's runtime. Connections made on the query's own would end with the query.
    pub io: Handle,
    notices: Mutex<Vec<String>>,
}

impl Source {
    pub fn new(
        store: Option<Arc<Store>>,
        history: Arc<History>,
        rules: &Rules,
        cluster: &str,
        memory_limit: usize,
    ) -> Self {
        let names =
            |store: &Arc<Store>| store.directory(|names| (ams::served_metrics(names, rules), names.hosts.clone()));
        let (metrics, hosts) = store.as_ref().map(names).unwrap_or_default();
        let (now_ms, io) = (chrono::Utc::now().timestamp_millis(), Handle::current());
        Self {
            store,
            history,
            cluster: cluster.to_owned(),
            metrics,
            hosts,
            now_ms,
            memory_limit,
            effort: Arc::default(),
            io,
            notices: Mutex::default(),
        }
    }

    /// The store, for reading points or containers. If it is a view, the user is told which collectors it leaves out.
    /// Call this on the store's runtime.
    pub async fn store_for_rows(&self) -> Result<Arc<Store>> {
        let no_metrics = || plan_datafusion_err!("the cluster {} has recorded no metrics", self.cluster);
        let store = self.store.clone().ok_or_else(no_metrics)?;
        for heartbeat in store.unasked_collectors().await.map_err(external)? {
            self.notice(format!(
                "{} has not signed off, so any points that it has not flushed are missing; its last heartbeat was at {}",
                heartbeat.description(),
                heartbeat.written_at.format("%F %R UTC")
            ));
        }
        Ok(store)
    }

    /// Tells the user, once.
    pub fn notice(&self, text: String) {
        let mut notices = self.notices.lock().unwrap_or_else(PoisonError::into_inner);
        if !notices.contains(&text) {
            notices.push(text);
        }
    }

    pub fn notices(&self) -> Vec<String> {
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cluster)
    }
}
