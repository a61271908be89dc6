//! Opens a [`Service`] in a command's own process, for when no server is running.

use std::path::PathBuf;
use std::time::Duration;

use archive::{Access, Location};

use crate::clusters;
use crate::error::Error;
use crate::memory::command_memory_limits;
use crate::prometheus::{DEFAULT_TIME_LIMIT, RuleManager};
use crate::queries::sql_limits;
use crate::service::{Service, ServiceConfig};

/// What a command wants to read.
pub struct CommandConfig {
    pub access: Access,
    pub archive: Location,
    /// If this is false, only `history_dirs` are read.
    pub reads_archive: bool,
    /// Directories of Spark event logs, whose applications count as those of the cluster.
    pub history_dirs: Vec<Location>,
    /// The default is the archive's only cluster.
    pub cluster: Option<String>,
    pub all_clusters: bool,
    /// Where indexes of applications and the summaries of `history_dirs` are kept.
    pub data_dir: Option<PathBuf>,
    pub time_limit: Option<Duration>,
    pub memory_limit: Option<usize>,
}

impl CommandConfig {
    /// Chooses the cluster. No metrics are opened until they are needed.
    pub async fn open(self) -> Result<Service, Error> {
        let cluster = self.own_cluster().await?;
        let limits = command_memory_limits();
        let config = ServiceConfig {
            archive: self.archive,
            reads_archive: self.reads_archive,
            access: self.access,
            data_dir: self.data_dir,
            history_dirs: self.history_dirs,
            rules: ams::Rules::default(),
            sql_limits: sql_limits(self.time_limit, self.memory_limit, &limits),
            limits,
            promql_time_limit: DEFAULT_TIME_LIMIT,
            prometheus_rules: RuleManager::default(),
            serves_raw_logs: false,
            shows_logs: true,
            notifier: None,
            own_host: series::Name::default(),
        };
        Ok(Service::new(config, cluster, None, None))
    }

    /// The cluster that queries are about, and to which `history_dirs` count. A query of all clusters may need none.
    async fn own_cluster(&self) -> Result<Option<String>, Error> {
        let Self { access, archive, cluster, .. } = self;
        let found = if self.reads_archive {
            clusters::find_clusters(access, archive, cluster.as_deref().filter(|_| !self.all_clusters)).await?
        } else {
            Vec::new()
        };
        match &found[..] {
            [only] if !self.all_clusters || cluster.as_ref().is_none_or(|named| named == only) => {
                Ok(Some(only.clone()))
            }
            _ if !self.history_dirs.is_empty() => {
                Ok(Some(cluster.as_deref().unwrap_or(history::LOCAL_CLUSTER).to_owned()))
            }
            [] => Err(clusters::no_clusters(archive)),
            _ if self.all_clusters => Ok(None),
            several => Err(Error::BadRequest(format!(
                "{archive} holds several clusters; give --all-clusters, or choose one with --cluster: {}",
                clusters::some_names(several)
            ))),
        }
    }
}
