//! Works out what `verify` must look at: all that the last agent worked on, and all that the settings and Hadoop's
//! configuration name now.

use std::path::PathBuf;
use std::time::Duration;

use archive::external::{self, Content};
use archive::{Access, Location};
use clock::Clock;
use shipper::{Depth, Origin};
use url::Url;

use crate::config::{DaemonsConfig, SourceKind, SourcesConfig};
use crate::discovery::{logs, resourcemanagers, yarn_site};
use crate::error::Error;
use crate::list::push_unique;
use crate::node::NodeConfig;
use crate::state::{self, AgentState, Problem, RouteState, StateFile, YarnTarget};

pub struct VerifyConfig {
    pub node: NodeConfig,
    pub sources: SourcesConfig,
    /// Collectors to flush, beside those that the agent sends to.
    pub collectors: Vec<Url>,
    pub depth: Depth,
    /// How long each check waits for a running howdah, or for YARN, to catch up.
    pub wait: Duration,
    /// If true, YARN is not asked which applications have run.
    pub skips_yarn: bool,
}

#[expect(clippy::struct_excessive_bools, reason = "each is a separate fact about the node")]
pub struct Scope {
    pub data_dir: PathBuf,
    pub access: Access,
    pub clock: Clock,
    pub collectors: Vec<Url>,
    pub depth: Depth,
    pub wait: Duration,
    pub skips_yarn: bool,
    /// The cluster's folder in the archive, if it is known.
    pub cluster: Option<Location>,
    pub routes: Vec<RouteState>,
    pub external: Vec<external::Directory>,
    pub problems: Vec<Problem>,
    /// The ResourceManagers to ask, with this node's own first.
    pub resourcemanagers: Vec<YarnTarget>,
    /// The ResourceManager whose applications this node's agent records.
    pub recorded_here: Option<Url>,
    /// Whether an agent has run on this data directory.
    pub has_agent: bool,
    /// Whether each Spark application should have an event log. The user turns that off with `spark-logs`.
    pub expects_event_logs: bool,
    /// Whether container logs should be kept. The user turns that off with `yarn-logs`.
    pub expects_container_logs: bool,
    /// Whether the user has named an archive, or the agent has used one.
    uses_archive: bool,
}

impl Scope {
    /// A scope that can reach storage as `node` does, and that has nothing to look at yet.
    pub fn empty(node: &NodeConfig, config: &VerifyConfig, clock: &Clock) -> Result<Self, Error> {
        Ok(Self {
            data_dir: node.data_dir()?.to_owned(),
            access: node.access(clock)?,
            clock: clock.clone(),
            collectors: config.collectors.clone(),
            depth: config.depth,
            wait: config.wait,
            skips_yarn: config.skips_yarn,
            cluster: None,
            routes: Vec::new(),
            external: Vec::new(),
            problems: Vec::new(),
            resourcemanagers: Vec::new(),
            recorded_here: None,
            has_agent: false,
            expects_event_logs: false,
            expects_container_logs: false,
            uses_archive: false,
        })
    }

    pub fn of_node(config: &VerifyConfig, clock: &Clock) -> Result<Self, Error> {
        let agent = AgentState::load(config.node.data_dir()?)?;
        let agent = agent.as_ref();
        let node = state::with_agent_identity(&config.node, agent);
        let mut scope = Self::empty(&node, config, clock)?;
        scope.cluster = cluster_folder(&node, agent).ok();
        scope.uses_archive = node.archive.is_some() || agent.is_some_and(AgentState::uses_archive);

        if let Some(agent) = agent {
            scope.add_work_of(agent, &config.sources);
        }
        scope.add_current_sources(&node, &config.sources, agent)?;
        if agent.is_none() {
            scope.resourcemanagers.extend(resourcemanagers::find_own(&node, &DaemonsConfig::default())?);
        }
        resourcemanagers::add_configured(&mut scope.resourcemanagers, &node, &|| cluster_folder(&node, agent))?;

        let is_wanted = |kind: SourceKind| uses_discovery(agent, kind.setting()) && !config.sources.is_off(kind);
        let has_event_logs = scope.routes.iter().any(|known| matches!(known.route.origin, Origin::Directory(_)));
        scope.expects_event_logs = has_event_logs || is_wanted(SourceKind::Spark);
        scope.expects_container_logs = scope.has_aggregated_route() || is_wanted(SourceKind::Aggregated);
        Ok(scope)
    }

    fn add_work_of(&mut self, agent: &AgentState, sources: &SourcesConfig) {
        self.has_agent = true;
        self.routes.clone_from(&agent.routes);
        self.external.clone_from(&agent.external);
        // A problem is solved for this run if `verify` itself was given the setting that the problem asks for.
        let is_solved = |problem: &Problem| problem.setting.as_ref().is_some_and(|name| sources.overrides(name));
        self.problems.extend(agent.problems.iter().filter(|problem| !is_solved(problem)).cloned());
        self.resourcemanagers.extend(agent.yarn.clone());
        self.recorded_here = agent.yarn.as_ref().map(|target| target.resourcemanager.clone());
    }

    /// Adds the sources that the settings and Hadoop's configuration name now, which the agent may not have seen yet.
    fn add_current_sources(
        &mut self,
        node: &NodeConfig,
        sources: &SourcesConfig,
        agent: Option<&AgentState>,
    ) -> Result<(), Error> {
        let found = logs::find(node, sources)?;
        for source in found.sources {
            let is_discovered = source.is_discovered;
            if is_discovered && !uses_discovery(agent, source.kind().setting()) {
                continue;
            }
            let cluster = if is_discovered { cluster_folder(node, agent)? } else { node.cluster_folder()? };
            let route = source.route(&cluster);
            if self.routes.iter().all(|known| known.route != route) {
                self.routes.push(RouteState { route, is_discovered, is_shipped_here: false, former_since: None });
            }
        }
        for directory in found.external {
            let kind = match directory.content {
                Content::EventLogs => SourceKind::Spark,
                Content::AggregatedLogs => SourceKind::Aggregated,
            };
            if uses_discovery(agent, kind.setting()) {
                // The directory is checked against the cluster's folder, so that has to be known.
                cluster_folder(node, agent)?;
                push_unique(&mut self.external, directory);
            }
        }
        for problem in found.problems {
            if problem.setting.as_ref().is_none_or(|setting| uses_discovery(agent, setting)) {
                push_unique(&mut self.problems, problem);
            }
        }
        Ok(())
    }

    /// Whether YARN's aggregated logs are copied into the archive.
    pub fn has_aggregated_route(&self) -> bool {
        self.routes.iter().any(|known| matches!(known.route.origin, Origin::Aggregated(_)))
    }

    /// Whether YARN's aggregated logs outlive the cluster, in the archive or in a directory on S3.
    pub fn keeps_aggregated_logs(&self) -> bool {
        self.has_aggregated_route()
            || self.external.iter().any(|directory| directory.content == Content::AggregatedLogs)
    }

    /// Whether this node ships its containers' logs while they are written. The other nodes are assumed to do the same.
    pub fn ships_container_logs(&self) -> bool {
        self.routes.iter().any(|known| match &known.route.origin {
            // Only EMR has default patterns, and those cover the containers.
            Origin::Rotating(patterns) => {
                known.is_discovered || patterns.iter().any(|pattern| yarn_site::covers_container_logs(pattern))
            }
            _ => false,
        })
    }

    /// The cluster that this node's logs and applications go to. A node that only samples has none.
    pub fn own_cluster(&self) -> Option<&Location> {
        let is_used = self.uses_archive || !self.routes.is_empty() || !self.resourcemanagers.is_empty();
        self.cluster.as_ref().filter(|_| is_used)
    }
}

/// The folder that the agent writes to, or else the one that the settings name.
fn cluster_folder(node: &NodeConfig, agent: Option<&AgentState>) -> Result<Location, Error> {
    match agent.and_then(AgentState::cluster_folder) {
        Some(folder) => Ok(folder),
        None => node.cluster_folder(),
    }
}

/// Whether discovered sources count for this setting. They do not if the agent was given a directory or "none" for it.
fn uses_discovery(agent: Option<&AgentState>, setting: &str) -> bool {
    agent.is_none_or(|agent| agent.defaults.contains_key(setting))
}
