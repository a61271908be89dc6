//! An SQL request to a server, and the limits under which it runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sql::{Answer, Limits};
use store::MemoryLimits;

use crate::error::Error;
use crate::service::Service;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SqlRequest {
    pub query: String,
    /// Any cluster of the archive. The default is the server's own.
    pub cluster: Option<String>,
    /// Lowers the server's time limit.
    pub time_limit_ms: Option<u64>,
    /// Lowers the server's memory limit, in bytes.
    pub memory_limit: Option<usize>,
}

impl Service {
    /// Runs one statement. Dropping the future stops it.
    pub async fn sql(&self, request: &SqlRequest) -> Result<Answer, Error> {
        let Some(cluster) = request.cluster.as_deref().or(self.own_cluster()) else {
            return Err(Error::BadRequest("this server reads several clusters; choose one with --cluster".into()));
        };
        let store = self.store(cluster).await?;
        Ok(self.sql.run(cluster, store, &request.query, request.lower(self.sql_limits)).await?)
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

/// Fills in the limits that the user has not chosen. By default a query gets at most a quarter of the process's memory.
pub fn sql_limits(time: Option<Duration>, memory: Option<usize>, process: &MemoryLimits) -> Limits {
    let default = Limits::default();
    Limits { time: time.unwrap_or(default.time), memory: memory.unwrap_or(default.memory.min(process.memory() / 4)) }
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
