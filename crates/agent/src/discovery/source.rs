//! One source of logs: where it goes in the archive, and which node ships it.

use archive::{Location, layout};
use hadoop::Config;
use shipper::{Origin, Route};

use super::yarn_site;
use crate::config::{AgentConfig, SourceKind};
use crate::error::Error;
use crate::host::is_this_host;
use crate::node::NodeConfig;

/// Where EMR keeps Spark's event logs in HDFS. Every node tries this directory if no Spark on it names another.
pub(super) const USUAL_EVENT_LOGS: &str = "/var/log/spark/apps";

/// A set of logs that belongs in the archive.
#[derive(Clone, PartialEq)]
pub struct Source {
    pub origin: Origin,
    /// The destination, relative to the cluster's folder.
    folder: String,
    /// True if the source was discovered. Unlike one that the user named, it need not exist.
    pub is_discovered: bool,
}

impl Source {
    pub fn new(node: &NodeConfig, origin: Origin, is_discovered: bool) -> Self {
        let folder = match origin {
            Origin::Directory(_) => layout::SPARK_LOGS.to_owned(),
            Origin::Timeline(_) => layout::TIMELINE_LOGS.to_owned(),
            Origin::Aggregated(_) => layout::AGGREGATED_LOGS.to_owned(),
            Origin::Rotating(_) => format!("{}/{}", layout::HOST_LOGS, node.hostname()),
        };
        Self { origin, folder, is_discovered }
    }

    /// The route from this source to its folder below `cluster`.
    pub fn route(&self, cluster: &Location) -> Route {
        Route { origin: self.origin.clone(), destination: cluster.join(&self.folder) }
    }

    pub fn kind(&self) -> SourceKind {
        match self.origin {
            Origin::Directory(_) => SourceKind::Spark,
            Origin::Timeline(_) => SourceKind::Timeline,
            Origin::Aggregated(_) => SourceKind::Aggregated,
            Origin::Rotating(_) => SourceKind::Host,
        }
    }

    /// Whether all nodes ship this kind of source into the same folder. Only host logs have a folder for each node.
    pub fn has_shared_destination(&self) -> bool {
        self.kind() != SourceKind::Host
    }

    /// Whether EMR's own bucket takes this kind of source.
    pub fn goes_to_emr_bucket(&self) -> bool {
        matches!(self.kind(), SourceKind::Spark | SourceKind::Timeline)
    }

    /// Whether this node is one that ships the source. Every node can see a directory in HDFS or on S3, and a
    /// thousand nodes should not all ship the same files.
    pub fn is_shipped_here(&self, config: &AgentConfig) -> Result<bool, Error> {
        let Some(root) = self.root() else { return Ok(true) };
        let emr = config.node.emr()?;
        // EMR sets up Hadoop only after its bootstrap actions have started the agent.
        let is_in_default_hdfs = matches!(root, Location::Hdfs { authority, .. } if authority.is_empty());
        if is_in_default_hdfs && emr.is_some() && Config::from_environment()?.namenodes("")?.is_empty() {
            return Ok(false);
        }
        let includes_this_host =
            |hosts: &[String]| hosts.iter().any(|host| is_this_host(host, &config.node.hostname()));
        if !config.ship_from.is_empty() {
            return Ok(includes_this_host(&config.ship_from));
        }
        match (root, emr) {
            (Location::Local(_), _) => Ok(true),
            (_, Some(emr)) => Ok(emr.is_primary),
            (_, None) if !self.is_discovered => Ok(true),
            (_, None) => Ok(includes_this_host(&master_hosts(root)?)),
        }
    }

    /// Whether the nodes that should ship the source may not know of it. Only a node with Spark finds Spark's
    /// directory, and the NameNodes' hosts often have no Spark. A lease then makes sure that some node ships it.
    pub fn needs_lease(&self, config: &AgentConfig) -> Result<bool, Error> {
        let Origin::Directory(Location::Hdfs { path, .. }) = &self.origin else { return Ok(false) };
        let is_found_everywhere = path == USUAL_EVENT_LOGS.trim_start_matches('/') || config.node.emr()?.is_some();
        Ok(self.is_discovered && config.ship_from.is_empty() && !is_found_everywhere)
    }

    fn root(&self) -> Option<&Location> {
        match &self.origin {
            Origin::Directory(root) | Origin::Timeline(root) | Origin::Aggregated(root) => Some(root),
            Origin::Rotating(_) => None,
        }
    }
}

/// The hosts of the cluster's NameNodes, and of the NameNodes that hold `root`. A cluster with no HDFS of its own may
/// keep its logs in another cluster's, so there the hosts of the ResourceManagers count too.
fn master_hosts(root: &Location) -> Result<Vec<String>, Error> {
    let hadoop = Config::from_environment()?;
    let mut namenodes = hadoop.namenodes("")?;
    let mut hosts = Vec::new();
    if namenodes.is_empty() {
        hosts.extend(yarn_site::resourcemanager_urls().iter().filter_map(|url| url.host_str().map(str::to_owned)));
    }
    if let Location::Hdfs { authority, .. } = root {
        namenodes.extend(hadoop.namenodes(authority)?);
    }
    hosts.extend(namenodes.iter().filter_map(|address| address.rsplit_once(':')).map(|(host, _port)| host.to_owned()));
    Ok(hosts)
}
