//! Which logs a node has, from the settings and from what Hadoop, Spark and EMR say.
//!
//! A setting of Spark or YARN that howdah cannot follow is never taken for an absent one. It becomes a [`Problem`],
//! which fails `verify`, `doctor` and `status` until the user names the source or switches it off.

mod emr;
mod hadoop_path;
mod spark;
mod yarn;

use std::fmt;

use archive::Location;
use archive::external::{self, Content};
use hadoop::Config;
use serde::{Deserialize, Serialize};
use shipper::{Origin, Route};
pub use yarn::{aggregates_every_container, covers_container_logs, resourcemanagers};

use crate::node::{Emr, is_this_host};
use crate::settings::{Choice, Common, SPARK_LOGS, Sources, TIMELINE_LOGS, YARN_LOGS};

pub const EVENT_LOG_FOLDER: &str = "sparklogs";

/// Where EMR has these logs. They are tried where Spark or YARN names no directory.
const USUAL_EVENT_LOGS: &str = "/var/log/spark/apps";
const USUAL_TIMELINE_LOGS: &str = "/tmp/entity-file-history";

/// All that a node's settings and configuration say about logs.
#[derive(Default)]
pub struct Found {
    pub sources: Vec<Source>,
    /// Directories on S3, whose logs outlive the cluster without howdah.
    pub external: Vec<external::Directory>,
    pub problems: Vec<Problem>,
}

/// A set of logs that belongs in the archive.
#[derive(Clone, PartialEq)]
pub struct Source {
    pub origin: Origin,
    /// Below the cluster's folder.
    pub folder: String,
    /// Nobody named it, so it is no fault if it does not exist.
    pub is_default: bool,
}

/// The reason why howdah cannot tell where some logs are, or cannot begin to ship them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// The setting with which the user can name those logs. There is none if all sources are affected.
    pub flag: Option<String>,
    pub cause: String,
}

/// Each directory that a configuration names, or the reason why howdah cannot follow it.
type Directories = Vec<anyhow::Result<Location>>;

pub fn find(common: &Common, settings: &Sources) -> anyhow::Result<Found> {
    let mut found = Found::default();
    let shared = [&settings.spark_logs, &settings.yts_logs, &settings.yarn_logs];
    // A node on which every source is named does not depend on Hadoop's files.
    let hadoop =
        if shared.iter().any(|named| named.is_none()) { Config::from_environment()? } else { Config::default() };

    found.add(common, SPARK_LOGS, Origin::Directory, settings.spark_logs.as_ref(), || {
        let mut directories = spark::event_log_dirs(&common.system_root, &hadoop);
        if !directories.is_set {
            directories.found.extend(hadoop_path::in_default_hdfs(USUAL_EVENT_LOGS, &hadoop).map(Ok));
        }
        directories.found
    });
    found.add(common, TIMELINE_LOGS, Origin::Timeline, settings.yts_logs.as_ref(), || {
        let usual = || hadoop_path::in_default_hdfs(USUAL_TIMELINE_LOGS, &hadoop).map(Ok);
        yarn::timeline_dir().transpose().or_else(usual).into_iter().collect()
    });
    found.add(common, YARN_LOGS, Origin::Aggregated, settings.yarn_logs.as_ref(), yarn::aggregated_log_dirs);

    let mut patterns: Vec<String> = settings.logs.iter().filter_map(Choice::chosen).collect();
    if settings.logs.is_empty() && Emr::at(&common.emr_root)?.is_some() {
        patterns = emr::log_patterns(common);
    }
    if !patterns.is_empty() {
        found.sources.push(Source::new(common, Origin::Rotating(patterns), settings.logs.is_empty()));
    }
    Ok(found)
}

impl Found {
    /// Adds the directory that the user has `named` with `flag`, or else those that are `configured`.
    fn add(
        &mut self,
        common: &Common,
        flag: &str,
        origin: fn(Location) -> Origin,
        named: Option<&Choice<Location>>,
        configured: impl FnOnce() -> Directories,
    ) {
        if let Some(named) = named {
            self.sources.extend(named.chosen().map(|root| Source::new(common, origin(root), false)));
            return;
        }
        for directory in configured() {
            match directory {
                Ok(root) => self.add_default(Source::new(common, origin(root), true)),
                Err(cause) => {
                    push_new(&mut self.problems, Problem { flag: Some(flag.to_owned()), cause: cause.to_string() });
                }
            }
        }
    }

    fn add_default(&mut self, source: Source) {
        let (content, location) = match source.origin {
            Origin::Directory(location @ Location::S3 { .. }) => (Content::EventLogs, location),
            Origin::Aggregated(location @ Location::S3 { .. }) => (Content::AggregatedLogs, location),
            _ => return push_new(&mut self.sources, source),
        };
        push_new(&mut self.external, external::Directory { content, location });
    }
}

impl Source {
    pub fn new(common: &Common, origin: Origin, is_default: bool) -> Self {
        let folder = match origin {
            Origin::Directory(_) => EVENT_LOG_FOLDER.to_owned(),
            Origin::Timeline(_) => "ytslogs".to_owned(),
            Origin::Aggregated(_) => container_logs::Aggregated::FOLDER.to_owned(),
            Origin::Rotating(_) => format!("logs/{}", common.hostname()),
        };
        Self { origin, folder, is_default }
    }

    pub fn route(&self, cluster: &Location) -> Route {
        Route { origin: self.origin.clone(), destination: cluster.join(&self.folder) }
    }

    /// The setting that names it.
    pub fn flag(&self) -> &'static str {
        match self.origin {
            Origin::Directory(_) => SPARK_LOGS,
            Origin::Timeline(_) => TIMELINE_LOGS,
            Origin::Aggregated(_) => YARN_LOGS,
            Origin::Rotating(_) => "logs",
        }
    }

    /// Whether all nodes ship it into one folder.
    pub fn is_shared(&self) -> bool {
        self.root().is_some()
    }

    /// Whether it is of a kind that EMR's own bucket takes.
    pub fn is_apppushers(&self) -> bool {
        matches!(self.origin, Origin::Directory(_) | Origin::Timeline(_))
    }

    /// Every node sees a directory in HDFS or on S3, and a thousand nodes should not ship the same files.
    pub fn is_shipped_here(&self, common: &Common, ship_from: &[String]) -> anyhow::Result<bool> {
        let is_here = |host: &str| is_this_host(host, &common.hostname());
        let Some(root) = self.root() else { return Ok(true) };
        let emr = Emr::at(&common.emr_root)?;
        // EMR sets up Hadoop after its bootstrap actions.
        if matches!(root, Location::Hdfs { authority, .. } if authority.is_empty())
            && emr.is_some()
            && Config::from_environment()?.namenodes("")?.is_empty()
        {
            return Ok(false);
        }
        if !ship_from.is_empty() {
            return Ok(ship_from.iter().any(|host| is_here(host)));
        }
        match (root, emr) {
            (Location::Local(_), _) => Ok(true),
            (_, Some(emr)) => Ok(emr.is_primary),
            (_, None) if !self.is_default => Ok(true),
            (_, None) => Ok(master_hosts(root)?.iter().any(|host| is_here(host))),
        }
    }

    /// Whether the nodes that should ship it may not know of it, since only a node with Spark finds it.
    pub fn needs_lease(&self, common: &Common, ship_from: &[String]) -> anyhow::Result<bool> {
        let Origin::Directory(Location::Hdfs { path, .. }) = &self.origin else { return Ok(false) };
        let is_found_everywhere =
            path == USUAL_EVENT_LOGS.trim_start_matches('/') || Emr::at(&common.emr_root)?.is_some();
        Ok(self.is_default && ship_from.is_empty() && !is_found_everywhere)
    }

    fn root(&self) -> Option<&Location> {
        match &self.origin {
            Origin::Directory(root) | Origin::Timeline(root) | Origin::Aggregated(root) => Some(root),
            Origin::Rotating(_) => None,
        }
    }
}

/// The hosts of the cluster's NameNodes and of those that hold `root`. A cluster with no default HDFS may keep its
/// logs in another cluster's, so there the host of each ResourceManager counts too.
fn master_hosts(root: &Location) -> anyhow::Result<Vec<String>> {
    let hadoop = Config::from_environment()?;
    let mut namenodes = hadoop.namenodes("")?;
    let mut hosts = Vec::new();
    if namenodes.is_empty() {
        hosts.extend(resourcemanagers().iter().filter_map(|url| url.host_str().map(str::to_owned)));
    }
    if let Location::Hdfs { authority, .. } = root {
        namenodes.extend(hadoop.namenodes(authority)?);
    }
    hosts.extend(namenodes.iter().filter_map(|address| Some(address.rsplit_once(':')?.0.to_owned())));
    Ok(hosts)
}

/// Adds `item` unless the list has it already.
pub fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.flag {
            Some(flag) => write!(f, "{}; set {flag} to the directory of those logs, or to none", self.cause),
            None => write!(f, "cannot look for new logs: {}", self.cause),
        }
    }
}
