//! A daemon whose `/jmx` page is scraped.

use hadoop::Config;
use reqwest::Url;
use series::Name;

// HBase's two daemons, by the names that their beans use.
pub(super) const MASTER: &str = "Master";
pub(super) const REGION_SERVER: &str = "RegionServer";

/// The RPC ports that do not serve clients. Each has its app, the key of its address, its default port and its role.
/// The role becomes part of the names of the port's metrics. A NameNode's roles are named as in AMS.
const SIDE_PORTS: [(&str, &str, &str, &str); 7] = [
    ("namenode", "dfs.namenode.servicerpc-address", "", "datanode"),
    ("namenode", "dfs.namenode.lifeline.rpc-address", "", "healthcheck"),
    ("resourcemanager", "yarn.resourcemanager.scheduler.address", "8030", "scheduler"),
    ("resourcemanager", "yarn.resourcemanager.resource-tracker.address", "8031", "tracker"),
    ("resourcemanager", "yarn.resourcemanager.admin.address", "8033", "admin"),
    ("nodemanager", "yarn.nodemanager.localizer.address", "8040", "localizer"),
    ("jobhistoryserver", "mapreduce.jobhistory.admin.address", "10033", "admin"),
];

/// A daemon to scrape.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub(super) app: Name,
    /// For HBase, this is [`MASTER`] or [`REGION_SERVER`] if the configuration tells which.
    pub(super) process: Option<&'static str>,
    pub(super) url: Url,
    pub(super) is_named: bool,
    /// The daemon's RPC ports that do not serve clients, each with its role.
    pub(super) side_ports: Vec<(String, &'static str)>,
}

impl Target {
    /// Returns the target for a daemon that the user has named. `url` is the address of its web page or of its `/jmx`.
    pub fn named(app: &str, mut url: Url, config: &Config) -> Self {
        let path = url.path().trim_end_matches('/');
        url.set_path(&format!("{}/jmx", path.strip_suffix("/jmx").unwrap_or(path)));
        Self { app: app.into(), process: None, url, is_named: true, side_ports: side_ports(app, config) }
    }

    /// Returns the target for a daemon that the configuration places on this host.
    pub(super) fn discovered(app: &str, process: Option<&'static str>, url: Url, config: &Config) -> Self {
        Self { is_named: false, process, ..Self::named(app, url, config) }
    }

    /// Whether the user has named the daemon. Only then is it a fault if nothing listens at its address.
    pub fn is_named(&self) -> bool {
        self.is_named
    }

    /// Returns the address of the daemon's `/jmx`.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Returns the app under which the daemon's metrics are kept.
    pub fn app(&self) -> &str {
        &self.app
    }

    /// Returns the daemon's name in messages, such as `datanode` or `hbase master`.
    pub fn title(&self) -> String {
        self.process.map_or_else(|| self.app.to_string(), |process| format!("{} {}", self.app, process.to_lowercase()))
    }
}

fn side_ports(app: &str, config: &Config) -> Vec<(String, &'static str)> {
    let mut side_ports = Vec::new();
    for (_, key, default_port, role) in SIDE_PORTS.into_iter().filter(|(owner, ..)| *owner == app) {
        let mut ports: Vec<&str> =
            config.variants(key).filter_map(|address| Some(address.rsplit_once(':')?.1)).collect();
        if ports.is_empty() {
            ports.push(default_port);
        }
        side_ports.extend(ports.into_iter().map(|port| (port.to_owned(), role)));
    }
    side_ports
}
