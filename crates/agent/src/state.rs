//! The files in which a running agent describes its work.
//!
//! `status`, `verify` and `accept` read them, and so need none of the agent's settings but its data directory. The
//! names and the order of the fields are part of the stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use archive::disk::{self, Lock};
use archive::state_file::{Format, Loaded};
use archive::{Location, external};
use chrono::{DateTime, Utc};
use control::ServerState;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use shipper::Route;
use url::Url;

use crate::error::{Blame, Error};
use crate::list::push_unique;
use crate::node::NodeConfig;

/// The name of the lock that a running agent holds in its data directory.
const AGENT_LOCK: &str = "agent";
/// For how long a collector's refusal of samples is reported.
const REFUSAL_REPORTED_FOR_MS: i64 = 10 * 60 * 1000;

/// `agent.json`: what the last agent on this data directory was shipping and recording.
#[derive(Default, Serialize, Deserialize)]
pub struct AgentState {
    #[serde(rename = "duties")]
    pub routes: Vec<RouteState>,
    /// The names of the settings that the agent left to Hadoop's and Spark's configuration. Each maps to the
    /// cluster's folder.
    pub defaults: BTreeMap<String, Location>,
    /// The cluster's folder in the archive. Version 1 of the file has it only in `defaults`.
    #[serde(default)]
    pub cluster: Option<Location>,
    #[serde(default)]
    pub external: Vec<external::Directory>,
    #[serde(default)]
    pub problems: Vec<Problem>,
    /// The names of the ledgers of every route that an agent has had here. Any other ledger belongs to a `push`.
    pub ledgers: BTreeSet<String>,
    #[serde(rename = "applications")]
    pub yarn: Option<YarnTarget>,
    pub hdfs_user: Option<String>,
    pub yarn_user: Option<String>,
    pub principal: Option<String>,
    pub keytab: Option<PathBuf>,
}

/// A route that the node knows of, whether or not this node is the one that ships it.
#[derive(Clone, Serialize, Deserialize)]
pub struct RouteState {
    pub route: Route,
    /// True if the source was discovered, and false if the user named it.
    #[serde(rename = "is_default")]
    pub is_discovered: bool,
    pub is_shipped_here: bool,
    /// When the settings stopped naming the source, if they have.
    pub former_since: Option<DateTime<Utc>>,
}

/// The reason why howdah cannot tell where some logs are, or cannot begin to ship them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// The setting with which the user can name those logs. It is `None` if all sources are affected.
    #[serde(rename = "flag")]
    pub setting: Option<String>,
    pub cause: String,
}

/// A ResourceManager, and the folder in the archive where its applications are recorded.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct YarnTarget {
    pub resourcemanager: Url,
    /// True if the user named the ResourceManager, which therefore has to answer.
    pub is_named: bool,
    /// The user that howdah claims to be on a YARN without Kerberos.
    pub user: Option<String>,
    pub destination: Location,
}

/// `sampler.json`: whether the agent's samples reach a collector.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SamplerState {
    /// Empty if the samples go to a server in the same process.
    pub collectors: Vec<Url>,
    /// Whether unsent samples are a fault. It is false as long as the user has named no collector and the default
    /// one has never answered, because then perhaps nobody wants the samples.
    pub is_expected: bool,
    pub oldest_unsent_ms: Option<i64>,
    /// When a collector last refused samples, and why.
    pub refusal: Option<(i64, String)>,
}

/// `yarn.json`: whether YARN's applications are being recorded.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct RecorderState {
    /// Whether a ResourceManager that does not answer is a fault.
    pub is_expected: bool,
    pub failure: Option<String>,
}

/// A JSON file in the data directory, with a version and a checksum.
pub trait StateFile: Serialize + DeserializeOwned {
    const NAME: &'static str;
    const FORMAT: Format = Format::FIRST;

    fn save(&self, data_dir: &Path) -> Result<(), archive::Error> {
        Self::FORMAT.write(&data_dir.join(Self::NAME), self)
    }

    /// Returns `None` if the file does not exist, and fails if it is damaged.
    fn load(data_dir: &Path) -> Result<Option<Self>, Error> {
        let path = data_dir.join(Self::NAME);
        match Self::FORMAT.read(&path)? {
            Loaded::Valid(state) => Ok(Some(state)),
            Loaded::Missing => Ok(None),
            Loaded::Damaged => Err(Error::DamagedState(path)),
        }
    }

    /// Loads the file for the process that is about to rewrite it. A damaged file is moved aside and counts as missing.
    fn load_or_set_aside(data_dir: &Path) -> Result<Option<Self>, archive::Error> {
        Self::FORMAT.read_or_set_aside(&data_dir.join(Self::NAME))
    }

    /// Fails if a newer howdah has written the file.
    fn check_format(data_dir: &Path) -> Result<(), archive::Error> {
        Self::FORMAT.read::<IgnoredAny>(&data_dir.join(Self::NAME)).map(drop)
    }
}

impl StateFile for AgentState {
    const NAME: &'static str = "agent.json";
    /// Version 1 lacks the optional fields, and has no routes of aggregated logs.
    const FORMAT: Format = Format(2);
}

impl StateFile for SamplerState {
    const NAME: &'static str = "sampler.json";
}

impl StateFile for RecorderState {
    const NAME: &'static str = "yarn.json";
}

/// Fails if the data directory cannot be written, or if it belongs to a newer howdah. The check changes nothing.
pub fn check_data_dir(data_dir: &Path) -> Result<(), Error> {
    disk::check_writable(data_dir)
        .map_err(|cause| archive::Error::io(format_args!("use the data directory {}", data_dir.display()), &cause))
        .blame("data")?;
    let format_checks =
        [AgentState::check_format, SamplerState::check_format, RecorderState::check_format, ServerState::check_format];
    format_checks.into_iter().try_for_each(|check| check(data_dir)).blame("data")
}

/// Whether an agent has ever completed its start on this data directory.
pub fn has_run(data_dir: &Path) -> bool {
    data_dir.join(AgentState::NAME).exists()
}

/// Takes the lock that keeps a second agent out of the data directory, and that shows `status` a running agent.
pub fn lock_data_dir(data_dir: &Path) -> Result<Lock, Error> {
    Lock::acquire(data_dir, AGENT_LOCK, "run an agent").blame("data")
}

pub fn is_agent_running(data_dir: &Path) -> bool {
    Lock::is_held(data_dir, AGENT_LOCK)
}

/// The folder in the archive of each cluster that the agent or the server writes to.
pub fn written_clusters(agent: Option<&AgentState>, server: Option<&ServerState>) -> Vec<Location> {
    let of_agent = agent.filter(|agent| agent.uses_archive()).and_then(AgentState::cluster_folder);
    let mut clusters = Vec::from_iter(of_agent);
    if let Some(server) = server {
        push_unique(&mut clusters, server.cluster_folder());
    }
    clusters
}

/// Returns `node` with the agent's users in place of those that `node` does not name. A check can then read HDFS and
/// YARN as the agent does, without being given the agent's settings.
pub fn with_agent_identity(node: &NodeConfig, agent: Option<&AgentState>) -> NodeConfig {
    let mut node = node.clone();
    let Some(agent) = agent else { return node };
    let identity = &mut node.identity;
    if identity.hdfs_user.is_none() && identity.principal.is_none() {
        identity.hdfs_user.clone_from(&agent.hdfs_user);
        identity.principal.clone_from(&agent.principal);
        identity.keytab.clone_from(&agent.keytab);
    }
    if identity.yarn_user.is_none() {
        identity.yarn_user.clone_from(&agent.yarn_user);
    }
    node
}

impl AgentState {
    pub fn cluster_folder(&self) -> Option<Location> {
        self.cluster.as_ref().or(self.defaults.values().next()).cloned()
    }

    /// False for an agent that has never known of any logs or applications. It may have no access to the archive.
    pub fn uses_archive(&self) -> bool {
        !self.ledgers.is_empty() || !self.external.is_empty() || self.yarn.is_some()
    }

    /// The routes that this node ships.
    pub fn shipped_routes(&self) -> impl Iterator<Item = &Route> {
        self.routes.iter().filter(|known| known.is_shipped_here).map(|known| &known.route)
    }
}

impl SamplerState {
    /// A message about the last refusal, if that happened in the last ten minutes.
    pub fn recent_refusal(&self, now_ms: i64) -> Option<String> {
        let (time_ms, cause) = self.refusal.as_ref()?;
        (now_ms - time_ms < REFUSAL_REPORTED_FOR_MS)
            .then(|| format!("a collector refuses this host's samples: {cause}"))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.setting {
            Some(setting) => write!(f, "{}; set {setting} to the directory of those logs, or to none", self.cause),
            None => write!(f, "cannot look for new logs: {}", self.cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_reported_for_ten_minutes() {
        let refusal = Some((1000, "too many names".to_owned()));
        let state = SamplerState { collectors: Vec::new(), is_expected: true, oldest_unsent_ms: None, refusal };
        assert!(state.recent_refusal(600_999).unwrap().ends_with("too many names"));
        assert_eq!(state.recent_refusal(601_000), None);
    }

    #[test]
    fn the_agent_state_keeps_its_stored_field_names() {
        let problem = Problem { setting: Some("spark-logs".into()), cause: "why".into() };
        let state = AgentState { problems: vec![problem], ..AgentState::default() };
        assert_eq!(
            serde_json::to_string(&state).unwrap(),
            concat!(
                r#"{"duties":[],"defaults":{},"cluster":null,"external":[],"#,
                r#""problems":[{"flag":"spark-logs","cause":"why"}],"ledgers":[],"applications":null,"#,
                r#""hdfs_user":null,"yarn_user":null,"principal":null,"keytab":null}"#
            )
        );
    }
}
