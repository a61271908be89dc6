//! Runs SQL in a command's own process, for when no server is running.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use sql::{Answer, Scope};
use store::Store;
use tokio::time::Instant;

use crate::clusters;
use crate::command::CommandConfig;
use crate::error::Error;
use crate::service::Service;

/// A query that comes this soon after a store was opened does not look for new commits, which spares a single query
/// that cost.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// An archive or some directories of event logs, opened for SQL.
pub struct LocalSql {
    scope: Scope,
    stores: Arc<CommandStores>,
}

/// Opens stores as a server does, but also warns of lost points, and sees each new commit at once.
struct CommandStores {
    service: Service,
    opened: Mutex<HashMap<String, Opened>>,
}

#[derive(Clone, Copy)]
struct Opened {
    at: Instant,
    last_upload_ms: Option<i64>,
}

impl LocalSql {
    /// Chooses the cluster, and summarises the new logs of `history_dirs`. No metrics are opened until a query needs them.
    pub async fn open(config: CommandConfig) -> Result<Self, Error> {
        let all_clusters = config.all_clusters;
        let service = config.open().await?;
        let cluster = service.own_cluster().filter(|_| !all_clusters);
        let scope = cluster.map_or(Scope::AllClusters, |cluster| Scope::Cluster(cluster.to_owned()));
        service.runs.summarise_directories().await;
        Ok(Self { scope, stores: Arc::new(CommandStores { service, opened: Mutex::default() }) })
    }

    /// The only cluster, and when its points last reached the archive. It is `None` until a query has needed that
    /// cluster's metrics.
    pub fn last_upload(&self) -> Option<(&str, Option<i64>)> {
        let Scope::Cluster(cluster) = &self.scope else { return None };
        Some((cluster, self.stores.opened.lock().get(cluster)?.last_upload_ms))
    }

    /// Runs one statement. Dropping the future stops it.
    pub async fn run(&self, query: &str) -> Result<Answer, Error> {
        let service = &self.stores.service;
        Ok(service.sql.run(&self.scope, None, self.stores.clone(), query, service.sql_limits).await?)
    }
}

#[async_trait]
impl sql::Stores for CommandStores {
    async fn open(&self, cluster: &str) -> Result<Option<Arc<Store>>, sql::Error> {
        let service = &self.service;
        let store = service.stores.open(cluster).await?;
        let earlier = self.opened.lock().get(cluster).copied();
        match (&store, earlier) {
            (Some(_), None) => clusters::warn_of_losses(service.access(), &service.archive().join(cluster)).await,
            (Some(store), Some(earlier)) if earlier.at.elapsed() > FRESH_FOR => {
                store.refresh().await.map_err(sql::Error::Store)?;
            }
            _ => {}
        }
        let last_upload_ms = store.as_ref().and_then(|store| store.querier().last_upload_ms());
        let at = earlier.map_or_else(Instant::now, |earlier| earlier.at);
        self.opened.lock().insert(cluster.to_owned(), Opened { at, last_upload_ms });
        Ok(store)
    }
}
