//! All that `verify` must look at: what the last agent worked on, and what the settings and the configuration name now.

use std::path::PathBuf;
use std::time::Duration;

use archive::external::{self, Content};
use archive::{Access, Location};
use shipper::{Depth, Origin};
use url::Url;

use crate::applications::Applications;
use crate::settings::{Common, SPARK_LOGS, Verify, YARN_LOGS};
use crate::sources::{self, Problem, push_new};
use crate::state::{AgentState, Duty, StateFile};

#[expect(clippy::struct_excessive_bools, reason = "each is a separate fact about the node")]
pub struct Scope {
    pub data_dir: PathBuf,
    pub access: Access,
    pub depth: Depth,
    /// How long a running howdah may take to catch up.
    pub patience: Duration,
    /// The cluster's folder in the archive, where it is known.
    pub cluster: Option<Location>,
    pub duties: Vec<Duty>,
    pub external: Vec<external::Directory>,
    pub problems: Vec<Problem>,
    /// Each ResourceManager to ask, that of this node first.
    pub resourcemanagers: Vec<Applications>,
    /// The one whose applications the agent of this node records.
    pub recorded_here: Option<Url>,
    pub skips_yarn: bool,
    /// Whether an agent has run on this data directory.
    pub has_agent: bool,
    /// False if the user has set `spark-logs` to `none`.
    pub expects_event_logs: bool,
    /// False if the user has set `yarn-logs` to `none`.
    pub expects_container_logs: bool,
    /// Those that the user has named.
    pub collectors: Vec<Url>,
    /// Whether the node has an archive that it is known to write to.
    writes_to_cluster: bool,
}

impl Scope {
    /// For `verify SRC DEST`, which asks about nothing else.
    pub fn of_a_route(common: &Common, settings: &Verify) -> anyhow::Result<Self> {
        Ok(Self {
            data_dir: common.data_dir()?,
            access: common.access()?,
            depth: if settings.deep { Depth::EveryByte } else { Depth::Recorded },
            patience: settings.wait,
            cluster: None,
            duties: Vec::new(),
            external: Vec::new(),
            problems: Vec::new(),
            resourcemanagers: Vec::new(),
            recorded_here: None,
            skips_yarn: settings.skip_yarn,
            has_agent: false,
            expects_event_logs: false,
            expects_container_logs: false,
            collectors: settings.collectors.named().unwrap_or_default(),
            writes_to_cluster: false,
        })
    }

    pub fn of_this_node(common: &Common, settings: &Verify) -> anyhow::Result<Self> {
        let agent = AgentState::load(&common.data_dir()?)?;
        let common = AgentState::lend_identity(agent.as_ref(), common);
        let mut scope = Self::of_a_route(&common, settings)?;
        // A default counts as it is today, unless the agent has replaced it or switched it off.
        let is_left_to_default = |flag: &str| agent.as_ref().is_none_or(|agent| agent.defaults.contains_key(flag));
        let agents_cluster = agent.as_ref().and_then(AgentState::cluster);
        let cluster = || agents_cluster.clone().map_or_else(|| anyhow::Ok(common.cluster()?.1), Ok);
        scope.cluster = cluster().ok();
        scope.writes_to_cluster = common.archive.is_some() || agent.as_ref().is_some_and(AgentState::uses_archive);

        if let Some(agent) = &agent {
            scope.duties.clone_from(&agent.duties);
            scope.external.clone_from(&agent.external);
            scope.problems.clone_from(&agent.problems);
            scope
                .problems
                .retain(|problem| problem.flag.as_ref().is_none_or(|flag| settings.sources.named(flag).is_none()));
            scope.resourcemanagers.extend(agent.applications.clone());
            scope.recorded_here = agent.applications.as_ref().map(|own| own.resourcemanager.clone());
            scope.has_agent = true;
        }
        let found = sources::find(&common, &settings.sources)?;
        for source in found.sources.into_iter().filter(|source| !source.is_default || is_left_to_default(source.flag()))
        {
            let route = source.route(&if source.is_default { cluster()? } else { common.cluster()?.1 });
            if scope.duties.iter().all(|duty| duty.route != route) {
                let is_default = source.is_default;
                scope.duties.push(Duty { route, is_default, is_shipped_here: false, former_since: None });
            }
        }
        for directory in found.external {
            if is_left_to_default(if directory.content == Content::EventLogs { SPARK_LOGS } else { YARN_LOGS }) {
                cluster()?;
                push_new(&mut scope.external, directory);
            }
        }
        let problems =
            found.problems.into_iter().filter(|problem| problem.flag.as_deref().is_none_or(is_left_to_default));
        problems.for_each(|problem| push_new(&mut scope.problems, problem));

        if agent.is_none() {
            scope.resourcemanagers.extend(Applications::find(&common, &[])?);
        }
        Applications::add_configured(&mut scope.resourcemanagers, &common, cluster)?;
        scope.expects_event_logs = scope.has_source(|origin| matches!(origin, Origin::Directory(_)))
            || is_left_to_default(SPARK_LOGS) && !settings.sources.is_off(SPARK_LOGS);
        scope.expects_container_logs = scope.has_source(|origin| matches!(origin, Origin::Aggregated(_)))
            || is_left_to_default(YARN_LOGS) && !settings.sources.is_off(YARN_LOGS);
        Ok(scope)
    }

    pub fn has_source(&self, is_meant: impl Fn(&Origin) -> bool) -> bool {
        self.duties.iter().any(|duty| is_meant(&duty.route.origin))
    }

    /// Whether this node ships its containers' logs while they are written. The other nodes are taken to do the same.
    pub fn ships_container_logs(&self) -> bool {
        self.duties.iter().any(|duty| match &duty.route.origin {
            // Only EMR has default patterns, and those cover the containers.
            Origin::Rotating(patterns) => {
                duty.is_default || patterns.iter().any(|pattern| sources::covers_container_logs(pattern))
            }
            _ => false,
        })
    }

    /// The cluster whose collectors and incidents this node answers for, beside those that its metrics go to.
    pub fn clusters(&self) -> impl Iterator<Item = &Location> {
        self.cluster
            .iter()
            .filter(|_| self.writes_to_cluster || !self.duties.is_empty() || !self.resourcemanagers.is_empty())
    }
}
