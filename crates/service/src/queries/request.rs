//! An SQL request to a server, and the limits under which it runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sql::{Answer, Limits, Scope};
use store::MemoryLimits;

use crate::error::Error;
use crate::service::Service;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SqlRequest {
    pub query: String,
    /// Any cluster of the archive. The default is the server's own.
    pub cluster: Option<String>,
    /// Asks for the rows of all clusters of the archive, in the place of `cluster`.
    #[serde(default)]
    pub all_clusters: bool,
    /// Lowers the server's time limit.
    pub time_limit_ms: Option<u64>,
    /// Lowers the server's memory limit, in bytes.
    pub memory_limit: Option<usize>,
}

impl Service {
    /// Runs one statement. Dropping the future stops it.
    pub async fn sql(&self, request: &SqlRequest) -> Result<Answer, Error> {
        let scope = self.sql_scope(request).await?;
        Ok(self
            .sql
            .run(&scope, self.user(), self.stores.clone(), &request.query, request.lower(self.sql_limits))
            .await?)
    }

    /// Returns the clusters that `request` is about. It is an error if the archive lacks the one that it names.
    pub async fn sql_scope(&self, request: &SqlRequest) -> Result<Scope, Error> {
        let refuse = |message: &str| Err(Error::BadRequest(message.into()));
        match (request.cluster.as_deref(), request.all_clusters) {
            (Some(_), true) => refuse("a query takes either a cluster or all_clusters, and not both"),
            (None, true) => Ok(Scope::AllClusters),
            (named, false) => match named.or(self.own_cluster()) {
                Some(cluster) => self.cluster_folder(cluster).await.map(|_| Scope::Cluster(cluster.to_owned())),
                None => refuse("this server reads several clusters; choose one with --cluster, or give --all-clusters"),
            },
        }
    }
}

impl SqlRequest {
    fn lower(&self, limits: Limits) -> Limits {
        Limits {
            time: self.time_limit_ms.map_or(limits.time, |asked| limits.time.min(Duration::from_millis(asked))),
            memory: self.memory_limit.map_or(limits.memory, |asked| limits.memory.min(asked)),
        }
    }
}

/// Fills in the limits that the user has not chosen. By default a query may use all the memory for queries, up to a point.
pub fn sql_limits(time: Option<Duration>, memory: Option<usize>, process: &MemoryLimits) -> Limits {
    let default = Limits::default();
    Limits { time: time.unwrap_or(default.time), memory: memory.unwrap_or(default.memory.min(process.sql_bytes())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_can_lower_the_limits_but_not_raise_them() {
        let request = SqlRequest { time_limit_ms: Some(500), memory_limit: Some(2000), ..SqlRequest::default() };
        let Limits { time, memory } = request.lower(Limits { time: Duration::from_secs(1), memory: 1000 });
        assert_eq!((time, memory), (Duration::from_millis(500), 1000));
    }
}
