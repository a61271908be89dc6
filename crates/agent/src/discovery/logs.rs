//! Finds a node's sources of logs, from the user's settings and from what Hadoop, Spark and EMR say.
//!
//! A setting of Spark or YARN that howdah cannot follow is never treated as absent, because logs would then be missed
//! silently. It becomes a [`Problem`], which fails `verify`, `doctor` and `status` until the user names the source or
//! switches it off.

use archive::Location;
use archive::external::{self, Content};
use hadoop::Config;
use shipper::Origin;

use super::error::DiscoveryError;
use super::source::{Source, USUAL_EVENT_LOGS};
use super::{emr_logs, hadoop_path, spark, yarn_site};
use crate::config::{SourceKind, SourceSetting, SourcesConfig};
use crate::error::Error;
use crate::list::push_unique;
use crate::node::NodeConfig;
use crate::state::Problem;

/// Where EMR keeps the timeline service's files in HDFS. It is tried if YARN names no directory.
const USUAL_TIMELINE_LOGS: &str = "/tmp/entity-file-history";

/// Everything that a node's settings and configuration say about logs.
#[derive(Default)]
pub struct FoundLogs {
    pub sources: Vec<Source>,
    /// Directories on S3. Their logs outlive the cluster already, so they are not copied.
    pub external: Vec<external::Directory>,
    pub problems: Vec<Problem>,
}

/// Each directory that a configuration names, or the reason why howdah cannot follow the setting.
type Directories = Vec<Result<Location, DiscoveryError>>;

pub fn find(node: &NodeConfig, config: &SourcesConfig) -> Result<FoundLogs, Error> {
    // A node on which every directory is named works even if Hadoop's files cannot be read.
    let needs_hadoop = config.discovered_kinds().next().is_some();
    let hadoop = if needs_hadoop { Config::from_environment()? } else { Config::default() };

    let mut found = FoundLogs::default();
    found.add(node, config, SourceKind::Spark, Origin::Directory, &|| event_log_dirs(node, &hadoop));
    found.add(node, config, SourceKind::Timeline, Origin::Timeline, &|| timeline_dirs(&hadoop));
    found.add(node, config, SourceKind::Aggregated, Origin::Aggregated, &yarn_site::aggregated_log_dirs);

    let patterns = match &config.host_logs {
        Some(named) => named.clone(),
        None if node.emr()?.is_some() => emr_logs::patterns(node),
        None => Vec::new(),
    };
    if !patterns.is_empty() {
        found.sources.push(Source::new(node, Origin::Rotating(patterns), config.host_logs.is_none()));
    }
    Ok(found)
}

fn event_log_dirs(node: &NodeConfig, hadoop: &Config) -> Directories {
    let mut dirs = spark::event_log_dirs(&node.system_root, hadoop);
    if !dirs.is_set {
        dirs.found.extend(hadoop_path::in_default_hdfs(USUAL_EVENT_LOGS, hadoop).map(Ok));
    }
    dirs.found
}

fn timeline_dirs(hadoop: &Config) -> Directories {
    let configured = yarn_site::timeline_dir().transpose();
    Vec::from_iter(configured.or_else(|| hadoop_path::in_default_hdfs(USUAL_TIMELINE_LOGS, hadoop).map(Ok)))
}

impl FoundLogs {
    /// Adds the directory of this kind that the user has named, or else those that `discover` finds.
    fn add(
        &mut self,
        node: &NodeConfig,
        config: &SourcesConfig,
        kind: SourceKind,
        origin: fn(Location) -> Origin,
        discover: &dyn Fn() -> Directories,
    ) {
        match config.directory(kind) {
            None | Some(SourceSetting::Off) => {}
            Some(SourceSetting::Named(root)) => self.sources.push(Source::new(node, origin(root.clone()), false)),
            Some(SourceSetting::Discover) => {
                for directory in discover() {
                    match directory {
                        Ok(root) => self.add_discovered(Source::new(node, origin(root), true)),
                        Err(cause) => push_unique(&mut self.problems, problem_with(kind, &cause)),
                    }
                }
            }
        }
    }

    fn add_discovered(&mut self, source: Source) {
        let (content, location) = match source.origin {
            Origin::Directory(location @ Location::S3 { .. }) => (Content::EventLogs, location),
            Origin::Aggregated(location @ Location::S3 { .. }) => (Content::AggregatedLogs, location),
            _ => return push_unique(&mut self.sources, source),
        };
        push_unique(&mut self.external, external::Directory { content, location });
    }
}

/// A problem that the user can solve by naming the source of this kind.
pub fn problem_with(kind: SourceKind, cause: &dyn std::error::Error) -> Problem {
    Problem { setting: Some(kind.setting().to_owned()), cause: cause.to_string() }
}
