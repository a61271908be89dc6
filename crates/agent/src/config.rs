//! What an agent is told to ship and sample, as plain values. The root crate fills them in from its flags.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use archive::Location;
use url::Url;

use crate::node::NodeConfig;

#[derive(Clone, PartialEq)]
pub struct AgentConfig {
    pub node: NodeConfig,
    pub sources: SourcesConfig,
    /// The hosts that ship the logs in HDFS and on S3. If it is empty, each source has a default.
    pub ship_from: Vec<String>,
    /// The address of EMR's `InstanceController`, if logs also go to the bucket that it names.
    pub emr_controller: Option<Url>,
    pub pacing: PacingConfig,
    pub daemons: DaemonsConfig,
    /// The job and the address of each Prometheus endpoint to scrape.
    pub endpoints: Vec<(String, Url)>,
    pub sample_interval: Duration,
    pub send_interval: Duration,
}

/// Where the user says that each kind of log is.
#[derive(Clone, Default, PartialEq)]
pub struct SourcesConfig {
    pub spark_logs: SourceSetting,
    pub timeline_logs: SourceSetting,
    pub aggregated_logs: SourceSetting,
    /// Glob patterns for the logs on this host's disks. `None` means EMR's logs on EMR, and none elsewhere.
    pub host_logs: Option<Vec<String>>,
}

#[derive(Clone, Default, PartialEq)]
pub enum SourceSetting {
    /// Take the directory from the configuration of Spark or YARN.
    #[default]
    Discover,
    Off,
    Named(Location),
}

/// The kinds of logs that an agent ships.
#[derive(Clone, Copy, PartialEq)]
pub enum SourceKind {
    /// Spark's event logs.
    Spark,
    /// The files of YARN's timeline service.
    Timeline,
    /// YARN's aggregated container logs.
    Aggregated,
    /// The logs of daemons and containers on this host's disks.
    Host,
}

#[derive(Clone, Default, PartialEq)]
pub struct PacingConfig {
    /// How often each source is listed.
    pub interval: Duration,
    /// The limit on all shipping together, in bytes per second.
    pub bandwidth: Option<NonZeroU64>,
    /// The file that pauses shipping. The default is `switch` in the data directory.
    pub switch_file: Option<PathBuf>,
}

/// Which daemons' JMX pages are scraped.
#[derive(Clone, Default, PartialEq)]
pub struct DaemonsConfig {
    /// The app name and the URL of each daemon that the user has named.
    pub named: Vec<(String, Url)>,
    /// If true, the daemons in Hadoop's configuration are left alone.
    pub skips_discovery: bool,
}

/// The collector that samples go to if the user names none.
pub fn default_collector() -> Url {
    Url::parse("http://127.0.0.1:6188").expect("the literal is a valid URL")
}

impl AgentConfig {
    /// How often Hadoop's configuration is read again to find new sources and daemons.
    pub(crate) fn discovery_interval(&self) -> Duration {
        3 * self.sample_interval
    }
}

impl SourcesConfig {
    /// The setting for a kind that is one directory. Host logs are patterns, so they have none.
    pub(crate) fn directory(&self, kind: SourceKind) -> Option<&SourceSetting> {
        match kind {
            SourceKind::Spark => Some(&self.spark_logs),
            SourceKind::Timeline => Some(&self.timeline_logs),
            SourceKind::Aggregated => Some(&self.aggregated_logs),
            SourceKind::Host => None,
        }
    }

    /// Whether the user has set the directory of this kind to "none".
    pub(crate) fn is_off(&self, kind: SourceKind) -> bool {
        self.directory(kind) == Some(&SourceSetting::Off)
    }

    /// The kinds whose directory the user has left to the configuration of Spark and YARN.
    pub(crate) fn discovered_kinds(&self) -> impl Iterator<Item = SourceKind> {
        SourceKind::DIRECTORIES.into_iter().filter(|kind| self.directory(*kind) == Some(&SourceSetting::Discover))
    }

    /// Whether the user has named a directory, or "none", for the setting with this name.
    pub(crate) fn overrides(&self, setting: &str) -> bool {
        let is_given = |kind| self.directory(kind) != Some(&SourceSetting::Discover);
        SourceKind::DIRECTORIES.into_iter().any(|kind| kind.setting() == setting && is_given(kind))
    }
}

impl SourceKind {
    const DIRECTORIES: [Self; 3] = [Self::Spark, Self::Timeline, Self::Aggregated];

    /// The name of the setting for this kind. Messages show it, and `agent.json` stores it.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Spark => "spark-logs",
            Self::Timeline => "yts-logs",
            Self::Aggregated => "yarn-logs",
            Self::Host => "logs",
        }
    }
}
