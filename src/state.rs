//! What a running howdah tells `status` and `verify`, so that those need none of its flags.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::bail;
use archive::note::{Format, Note};
use archive::{Location, disk, external};
use chrono::{DateTime, Utc};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use shipper::Route;
use url::Url;
use web::TABLES;

use crate::applications::Applications;
use crate::settings::{Blame, Common};
use crate::sources::{Problem, push_new};

/// A JSON file in the data directory.
pub trait StateFile: Serialize + DeserializeOwned {
    const NAME: &'static str;
    const FORMAT: Format = Format::FIRST;

    fn save(&self, data_dir: &Path) -> anyhow::Result<()> {
        Ok(Self::FORMAT.write(&data_dir.join(Self::NAME), self)?)
    }

    fn load(data_dir: &Path) -> anyhow::Result<Option<Self>> {
        let path = data_dir.join(Self::NAME);
        match Self::FORMAT.read(&path)? {
            Note::Sound(state) => Ok(Some(state)),
            Note::Missing => Ok(None),
            Note::Damaged => bail!("cannot read {}: it is damaged; restart howdah to write it anew", path.display()),
        }
    }

    /// Fails if a newer howdah has written it.
    fn check_format(data_dir: &Path) -> Result<(), archive::Error> {
        Self::FORMAT.read::<IgnoredAny>(&data_dir.join(Self::NAME)).map(drop)
    }

    /// For the process that writes it.
    fn take_over(data_dir: &Path) -> anyhow::Result<Option<Self>> {
        Ok(Self::FORMAT.take_over(&data_dir.join(Self::NAME))?)
    }
}

/// Fails if the data directory cannot be written, or is a newer howdah's. It changes nothing.
pub fn check(data_dir: &Path) -> anyhow::Result<()> {
    let failed = |cause| archive::Error::io(format_args!("use the data directory {}", data_dir.display()), &cause);
    disk::check_writable(data_dir).map_err(failed).blame("data")?;
    for check in
        [AgentState::check_format, SamplerState::check_format, RecorderState::check_format, ServerState::check_format]
    {
        check(data_dir).blame("data")?;
    }
    Ok(())
}

/// The folder in the archive of each cluster that the agent or the server of this data directory writes to.
pub fn clusters(data_dir: &Path) -> anyhow::Result<Vec<Location>> {
    let agent = AgentState::load(data_dir)?.filter(AgentState::uses_archive);
    let mut clusters = Vec::from_iter(agent.and_then(|agent| agent.cluster()));
    if let Some(server) = ServerState::load(data_dir)? {
        push_new(&mut clusters, server.archive.join(&server.cluster));
    }
    Ok(clusters)
}

/// The settings of the last agent.
#[derive(Serialize, Deserialize)]
pub struct AgentState {
    pub duties: Vec<Duty>,
    /// The settings that it has left to Hadoop's and Spark's configuration, each with the cluster's folder.
    pub defaults: BTreeMap<String, Location>,
    /// The cluster's folder in the archive. Version 1 has it only in `defaults`.
    #[serde(default)]
    pub cluster: Option<Location>,
    #[serde(default)]
    pub external: Vec<external::Directory>,
    #[serde(default)]
    pub problems: Vec<Problem>,
    /// Those of all its routes, earlier ones included.
    pub ledgers: BTreeSet<String>,
    pub applications: Option<Applications>,
    pub hdfs_user: Option<String>,
    pub yarn_user: Option<String>,
    pub principal: Option<String>,
    pub keytab: Option<PathBuf>,
}

/// A route that the node knows of, whether or not it is the one to ship it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Duty {
    pub route: Route,
    pub is_default: bool,
    pub is_shipped_here: bool,
    /// When the settings stopped naming it, if they have.
    pub former_since: Option<DateTime<Utc>>,
}

/// How the last agent's samples fare.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SamplerState {
    /// Empty if they go to a server in the same process.
    pub collectors: Vec<Url>,
    /// False while the default collector has never answered: then nobody may want the samples.
    pub is_expected: bool,
    pub oldest_unsent_ms: Option<i64>,
    /// When a collector last refused samples, and why.
    pub refusal: Option<(i64, String)>,
}

/// How the recording of YARN's applications fares.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct RecorderState {
    pub is_expected: bool,
    pub failure: Option<String>,
}

/// The settings of the last server.
#[derive(Serialize, Deserialize)]
pub struct ServerState {
    pub url: Url,
    pub archive: Location,
    pub cluster: String,
    pub control_address: SocketAddr,
    /// New at each start. The file is private to its owner.
    pub control_token: String,
}

impl AgentState {
    pub fn cluster(&self) -> Option<Location> {
        self.cluster.as_ref().or(self.defaults.values().next()).cloned()
    }

    /// An agent that has never known of any logs needs no access to the archive.
    pub fn uses_archive(&self) -> bool {
        !self.ledgers.is_empty() || !self.external.is_empty() || self.applications.is_some()
    }

    /// The settings of another command on this node, with the agent's users where that command names none.
    pub fn lend_identity(agent: Option<&Self>, common: &Common) -> Common {
        let mut common = common.clone();
        let Some(agent) = agent else { return common };
        if common.hdfs_user.is_none() && common.principal.is_none() {
            common.hdfs_user.clone_from(&agent.hdfs_user);
            common.principal.clone_from(&agent.principal);
            common.keytab.clone_from(&agent.keytab);
        }
        common.yarn_user = common.yarn_user.or_else(|| agent.yarn_user.clone());
        common
    }
}

impl SamplerState {
    /// The cause of a refusal in the last ten minutes.
    pub fn recent_refusal(&self, now_ms: i64) -> Option<String> {
        let (_, cause) = self.refusal.as_ref().filter(|(time_ms, _)| now_ms - time_ms < 600_000)?;
        Some(format!("a collector refuses this host's samples: {cause}"))
    }
}

impl ServerState {
    pub fn tables(&self) -> Location {
        self.archive.join(&self.cluster).join(TABLES)
    }
}

impl StateFile for AgentState {
    const NAME: &'static str = "agent.json";
    /// Version 1 lacks the optional fields, and has no aggregated logs among its duties.
    const FORMAT: Format = Format(2);
}

impl StateFile for SamplerState {
    const NAME: &'static str = "sampler.json";
}

impl StateFile for RecorderState {
    const NAME: &'static str = "yarn.json";
}

impl StateFile for ServerState {
    const NAME: &'static str = "server.json";
}
