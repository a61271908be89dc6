//! What a running howdah tells `status` and `verify`, so that those need none of its flags.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use archive::Location;
use archive::disk::{self, Existing};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shipper::Route;
use url::Url;

use crate::applications::Applications;
use web::TABLES;

const FORMAT_VERSION: u32 = 1;

/// A JSON file in the data directory.
pub trait StateFile: Serialize + DeserializeOwned {
    const NAME: &'static str;

    fn save(&self, data_dir: &Path) -> anyhow::Result<()> {
        let (path, json) = (data_dir.join(Self::NAME), serde_json::json!({ "format": FORMAT_VERSION, "state": self }));
        let written = disk::publish_bytes(&path, json.to_string().as_bytes(), Existing::Replace);
        Ok(written.map_err(|cause| archive::Error::io(format_args!("write {}", path.display()), &cause))?)
    }

    fn load(data_dir: &Path) -> anyhow::Result<Option<Self>> {
        let path = data_dir.join(Self::NAME);
        let bytes = match std::fs::read(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|cause| archive::Error::io(format_args!("read {}", path.display()), &cause))?,
        };
        let damaged = |cause| anyhow!("cannot read {}: {cause}; restart howdah to write it anew", path.display());
        let mut json: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        if json["format"] != FORMAT_VERSION {
            bail!("cannot read {}: it is from a newer howdah; upgrade this one", path.display());
        }
        serde_json::from_value(json["state"].take()).map_err(damaged)
    }
}

/// The settings of the last agent.
#[derive(Serialize, Deserialize)]
pub struct AgentState {
    pub duties: Vec<Duty>,
    /// Those of all its routes, earlier ones included.
    pub ledgers: BTreeSet<String>,
    pub applications: Option<Applications>,
    pub hdfs_user: Option<String>,
    pub principal: Option<String>,
    pub keytab: Option<PathBuf>,
}

/// A route that the node knows of, whether or not it is the one to ship it.
#[derive(Serialize, Deserialize)]
pub struct Duty {
    pub route: Route,
    pub is_default: bool,
    pub is_shipped_here: bool,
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
