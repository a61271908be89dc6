//! Which logs a node has, from the settings and from what Hadoop, Spark and EMR say.

use std::path::PathBuf;

use archive::Location;
use shipper::{Origin, Route};

use crate::node::{Emr, is_this_host};
use crate::settings::{Choice, Common, Sources};

const SPARK_LOGS: &str = "var/log/spark/apps";
const TIMELINE_LOGS: &str = "tmp/entity-file-history";
/// The second is HDP's.
const SPARK_CONF_DIRS: [&str; 2] = ["/etc/spark/conf", "/etc/spark2/conf"];
/// Below EMR's log directory. The containers' logs are in `hadoop-yarn`.
const EMR_LOGS: [&str; 5] = ["hadoop*/**", "hbase/**", "hive/**", "spark/**", "bootstrap-actions/**"];

/// A set of logs that belongs in the archive.
#[derive(Clone, PartialEq)]
pub struct Source {
    pub origin: Origin,
    /// Below the cluster's folder.
    pub folder: String,
    /// Nobody named it, so it is no fault if it does not exist.
    pub is_default: bool,
}

impl Source {
    pub fn route(&self, cluster: &Location) -> Route {
        Route { origin: self.origin.clone(), destination: cluster.join(&self.folder) }
    }

    /// The setting that names it.
    pub fn flag(&self) -> &'static str {
        match self.origin {
            Origin::Directory(_) => "spark-logs",
            Origin::Timeline(_) => "yts-logs",
            Origin::Aggregated(_) => "yarn-logs",
            Origin::Rotating(_) => "logs",
        }
    }

    /// Whether all nodes ship it into one folder.
    pub fn is_shared(&self) -> bool {
        !matches!(self.origin, Origin::Rotating(_))
    }

    pub fn is_shipped_here(&self, common: &Common, ship_from: &[String]) -> anyhow::Result<bool> {
        let is_here = |host: &str| is_this_host(host, &common.hostname());
        let (Origin::Directory(root) | Origin::Timeline(root)) = &self.origin else { return Ok(true) };
        let emr = Emr::at(&common.emr_root)?;
        // EMR sets up Hadoop after its bootstrap actions.
        if matches!(root, Location::Hdfs { authority, .. } if authority.is_empty())
            && emr.is_some()
            && hadoop::Config::from_environment()?.namenodes("")?.is_empty()
        {
            return Ok(false);
        }
        if ship_from.is_empty() && (!self.is_default || matches!(root, Location::Local(_))) {
            return Ok(true);
        }
        if !ship_from.is_empty() {
            return Ok(ship_from.iter().any(|host| is_here(host)));
        }
        // Otherwise each of a thousand nodes would ship the same files.
        if let Some(emr) = emr {
            return Ok(emr.is_primary);
        }
        let namenodes = hadoop::Config::from_environment()?.namenodes("")?;
        Ok(namenodes.iter().filter_map(|address| address.rsplit_once(':')).any(|(host, _)| is_here(host)))
    }
}

pub fn find(common: &Common, settings: &Sources) -> anyhow::Result<Vec<Source>> {
    let needs_defaults = settings.spark_logs.is_none() || settings.yts_logs.is_none();
    let has_hdfs = needs_defaults && !hadoop::Config::from_environment()?.namenodes("")?.is_empty();
    let in_hdfs = |path: &str| Location::Hdfs { authority: String::new(), path: path.to_owned() };
    let shared = |setting: &Option<Choice<Location>>,
                  default: &dyn Fn() -> Location,
                  origin: fn(Location) -> Origin,
                  folder: &str| {
        let root = setting.as_ref().map_or_else(|| has_hdfs.then(default), Choice::chosen)?;
        Some(Source { origin: origin(root), folder: folder.to_owned(), is_default: setting.is_none() })
    };
    let spark = shared(
        &settings.spark_logs,
        &|| sparks_own_setting().unwrap_or(in_hdfs(SPARK_LOGS)),
        Origin::Directory,
        "sparklogs",
    );
    let timeline = shared(
        &settings.yts_logs,
        &|| yarns_own_setting().unwrap_or(in_hdfs(TIMELINE_LOGS)),
        Origin::Timeline,
        "ytslogs",
    );

    let mut patterns: Vec<String> = settings.logs.iter().filter_map(Choice::chosen).collect();
    if settings.logs.is_empty() && Emr::at(&common.emr_root)?.is_some() {
        patterns = EMR_LOGS.map(|pattern| format!("{}/log/{pattern}", common.emr_root.display())).into();
    }
    let local = (!patterns.is_empty()).then(|| Source {
        origin: Origin::Rotating(patterns),
        folder: format!("logs/{}", common.hostname()),
        is_default: settings.logs.is_empty(),
    });
    Ok([spark, timeline, local].into_iter().flatten().collect())
}

/// `spark.eventLog.dir` of `spark-defaults.conf`.
fn sparks_own_setting() -> Option<Location> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let named = variable("SPARK_CONF_DIR").or_else(|| Some(variable("SPARK_HOME")?.join("conf")));
    let dirs = named.map_or_else(|| SPARK_CONF_DIRS.map(PathBuf::from).into(), |dir| vec![dir]);
    let text = dirs.iter().find_map(|dir| std::fs::read_to_string(dir.join("spark-defaults.conf")).ok())?;
    let is_separator = |c: char| c.is_whitespace() || c == '=' || c == ':';
    let mut settings = text.lines().filter_map(|line| line.trim().split_once(is_separator));
    let value = settings.rfind(|(key, _)| *key == "spark.eventLog.dir")?.1.trim_start_matches(is_separator);
    on_the_cluster(&value.replace("\\:", ":"))
}

/// The parent of the timeline server's `active`.
fn yarns_own_setting() -> Option<Location> {
    let config = hadoop::Config::with_yarn().ok()?;
    let active = config.get("yarn.timeline-service.entity-group-fs-store.active-dir").ok()??;
    on_the_cluster(active.trim_end_matches('/').strip_suffix("/active")?)
}

/// `None` for a place that outlives the cluster. Hadoop reads a bare path in the default file system.
fn on_the_cluster(path: &str) -> Option<Location> {
    let url = if path.starts_with('/') { format!("hdfs://{path}") } else { path.to_owned() };
    url.parse().ok().filter(|location| matches!(location, Location::Hdfs { .. }) || url.starts_with("file:"))
}
