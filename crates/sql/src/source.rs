//! What one query reads from.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use ams::{Rules, Served};
use series::{Host, Name};
use store::{Effort, Store};
use tokio::runtime::Handle;

/// The names are those at the query's start, so that all its tables agree on them.
pub(crate) struct Source {
    pub store: Arc<Store>,
    pub cluster: String,
    pub metrics: Vec<Served>,
    pub hosts: BTreeMap<Name, Host>,
    pub now_ms: i64,
    pub memory_limit: usize,
    pub effort: Arc<Effort>,
    /// The store's runtime. Connections made on the query's own would end with the query.
    pub io: Handle,
    notices: Mutex<Vec<String>>,
}

impl Source {
    pub fn new(store: Arc<Store>, rules: &Rules, cluster: String, memory_limit: usize) -> Self {
        let (metrics, hosts) = store.directory(|names| (ams::served_metrics(names, rules), names.hosts.clone()));
        let (now_ms, io) = (chrono::Utc::now().timestamp_millis(), Handle::current());
        Self {
            store,
            cluster,
            metrics,
            hosts,
            now_ms,
            memory_limit,
            effort: Arc::default(),
            io,
            notices: Mutex::default(),
        }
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
