//! Decides what an agent ships and records, from its settings and from what it was shipping before.

use std::ops::Range;
use std::time::Duration;

use archive::{ErrorKind, Location, external};
use chrono::{DateTime, Utc};
use clock::Clock;
use shipper::{Origin, Route};

use super::mirrors::SwitchFile;
use crate::config::{AgentConfig, SourcesConfig};
use crate::discovery::source::Source;
use crate::discovery::{logs, resourcemanagers};
use crate::error::{Blame, Error};
use crate::list::push_unique;
use crate::node::Identity;
use crate::state::{self, AgentState, Problem, RouteState, YarnTarget};

/// How long a discovered directory is still shipped after the configuration has dropped it. An application that has
/// read the old configuration may wait this long for YARN before it creates its log.
const DISCOVERED_SOURCE_GRACE: Duration = Duration::from_mins(10);
/// The longest wait for the live logs of a former source to end. The log of a killed driver looks live for ever.
const MAX_WAIT_FOR_LIVE_LOGS: Duration = Duration::from_hours(7 * 24);

/// Everything that the tasks of log shipping are built from.
#[derive(Clone, PartialEq)]
pub struct Plan {
    pub(super) config: AgentConfig,
    pub(super) sources: Vec<PlannedSource>,
    pub(super) external: Vec<external::Directory>,
    pub(super) problems: Vec<Problem>,
    pub(super) yarn: Option<YarnTarget>,
}

/// A source that the node knows of, whether or not this node is the one that ships it.
#[derive(Clone, PartialEq)]
pub(super) struct PlannedSource {
    pub source: Source,
    /// The cluster's folder in the archive.
    pub cluster: Location,
    pub is_shipped_here: bool,
    /// Whether a lease makes sure that some node ships the source.
    pub needs_lease: bool,
    /// When the settings stopped naming the source, if they have.
    pub former_since: Option<DateTime<Utc>>,
}

impl Plan {
    /// Makes the first plan of an agent. It fails on a wrong setting or a missing right before anything is written.
    ///
    /// If an agent has run here before, its settings have worked. A source that does not answer is then taken for an
    /// outage, and the archive is not tried at all.
    pub async fn checked(config: AgentConfig, clock: &Clock) -> Result<Self, Error> {
        let plan = Self::discover(config)?;
        let data_dir = plan.config.node.data_dir()?;
        let access = plan.config.node.access(clock)?;
        state::check_data_dir(data_dir)?;
        if !SwitchFile::new(data_dir, &plan.config.pacing).is_on() {
            return Ok(plan);
        }
        let has_run = state::has_run(data_dir);
        for planned in plan.shipped().filter(|planned| planned.is_named()) {
            match shipper::try_listing(&planned.route(), &access).await {
                Err(error) if has_run && error.kind == ErrorKind::Transient => {}
                listed => listed.blame(planned.source.kind().setting())?,
            }
        }
        if !has_run && let Some(planned) = plan.shipped().next() {
            let storage = access.storage(&planned.route().destination).blame("archive")?;
            storage.check_writable().await.blame("archive")?;
        }
        Ok(plan)
    }

    /// Makes the plan that the settings and the configuration of Spark and Hadoop give at this moment.
    pub(super) fn discover(config: AgentConfig) -> Result<Self, Error> {
        let node = &config.node;
        let found = logs::find(node, &config.sources)?;
        // External directories are registered in the cluster's folder, so that has to be known.
        if !found.external.is_empty() {
            node.cluster_folder()?;
        }
        let mut sources = Vec::new();
        for source in found.sources {
            sources.push(PlannedSource {
                is_shipped_here: source.is_shipped_here(&config)?,
                needs_lease: source.needs_lease(&config)?,
                cluster: node.cluster_folder()?,
                former_since: None,
                source,
            });
        }
        let yarn = resourcemanagers::find_own(node, &config.daemons)?;
        Ok(Self { config, sources, external: found.external, problems: found.problems, yarn })
    }

    /// The sources that this node ships.
    pub(super) fn shipped(&self) -> impl Iterator<Item = &PlannedSource> {
        self.sources.iter().filter(|planned| planned.is_shipped_here)
    }

    /// Whether this node ships event logs or timeline files, or records YARN's applications.
    pub(super) fn records_runs(&self) -> bool {
        let has_runs =
            |planned: &PlannedSource| matches!(planned.source.origin, Origin::Directory(_) | Origin::Timeline(_));
        self.yarn.is_some() || self.shipped().any(has_runs)
    }

    /// Whether two plans need the same tasks. Their problems may differ.
    pub(super) fn has_same_work(&self, other: &Self) -> bool {
        self.sources == other.sources && self.external == other.external && self.yarn == other.yarn
    }

    /// Adds, as former sources, the `earlier` routes that this node was shipping and that this plan lacks.
    pub(super) fn keep_former(&mut self, earlier: &[RouteState], now: DateTime<Utc>) -> Result<(), Error> {
        for earlier in earlier.iter().filter(|earlier| earlier.is_shipped_here) {
            let mut origin = earlier.route.origin.clone();
            if self.sources.iter().any(|planned| covers(&planned.source.origin, &origin)) {
                continue;
            }
            // An old and a new pattern may match the same file, so one mirror takes all patterns.
            if let Origin::Rotating(patterns) = &mut origin {
                for replaced in self.sources.extract_if(.., |planned| !planned.source.has_shared_destination()) {
                    if let Origin::Rotating(new_patterns) = replaced.source.origin {
                        new_patterns.into_iter().for_each(|pattern| push_unique(patterns, pattern));
                    }
                }
            }
            self.sources.push(PlannedSource {
                source: Source::new(&self.config.node, origin, earlier.is_discovered),
                cluster: self.config.node.cluster_folder()?,
                is_shipped_here: true,
                needs_lease: false,
                former_since: earlier.former_since.or(Some(now)),
            });
        }
        Ok(())
    }

    /// Reads the configuration of Spark and Hadoop again, and adds what has appeared in it.
    pub(super) fn rediscover(&mut self) -> Result<(), Error> {
        let fresh = tokio::task::block_in_place(|| Self::discover(self.config.clone()))?;
        self.merge(fresh);
        Ok(())
    }

    /// Adds what a `fresh` plan has found. No source is dropped, because a host name that fails to resolve for a
    /// moment is enough to make a source vanish from a fresh plan.
    fn merge(&mut self, fresh: Self) {
        for found in fresh.sources {
            match self.sources.iter_mut().find(|known| covers(&known.source.origin, &found.source.origin)) {
                Some(known) if known.source.origin == found.source.origin => {
                    known.is_shipped_here |= found.is_shipped_here;
                    known.former_since = None;
                }
                Some(_) => {}
                None => self.sources.push(found),
            }
        }
        for directory in fresh.external {
            push_unique(&mut self.external, directory);
        }
        self.problems = fresh.problems;
        self.yarn = fresh.yarn.or(self.yarn.take());
    }

    pub(super) fn routes(&self) -> Vec<RouteState> {
        let describe = |planned: &PlannedSource| RouteState {
            route: planned.route(),
            is_discovered: planned.source.is_discovered,
            is_shipped_here: planned.is_shipped_here,
            former_since: planned.former_since,
        };
        self.sources.iter().map(describe).collect()
    }

    /// The content of `agent.json` for this plan. The names of ledgers carry over from the `previous` content.
    pub(super) fn to_state(&self, previous: Option<AgentState>) -> AgentState {
        let routes = self.routes();
        let mut ledgers = previous.map(|previous| previous.ledgers).unwrap_or_default();
        ledgers.extend(routes.iter().map(|known| known.route.name()));
        let cluster = self.config.node.cluster_folder().ok();
        let discovered_kinds = self.config.sources.discovered_kinds();
        let defaults =
            discovered_kinds.filter_map(|kind| Some((kind.setting().to_owned(), cluster.clone()?))).collect();
        let Identity { hdfs_user, yarn_user, principal, keytab } = self.config.node.identity.clone();
        AgentState {
            routes,
            defaults,
            cluster,
            external: self.external.clone(),
            problems: self.problems.clone(),
            ledgers,
            yarn: self.yarn.clone(),
            hdfs_user,
            yarn_user,
            principal,
            keytab,
        }
    }
}

impl PlannedSource {
    pub fn route(&self) -> Route {
        self.source.route(&self.cluster)
    }

    /// Whether the current settings name the source. Only such a source can fail a start.
    pub fn is_named(&self) -> bool {
        !self.source.is_discovered && self.former_since.is_none()
    }

    /// The shortest and the longest time for which a former source is still shipped once all its bytes are archived.
    pub fn grace_period(&self, config: &SourcesConfig) -> Range<Duration> {
        if config.is_off(self.source.kind()) {
            return Duration::ZERO..Duration::ZERO;
        }
        let is_discovered_directory = self.source.is_discovered && self.source.has_shared_destination();
        let shortest = if is_discovered_directory { DISCOVERED_SOURCE_GRACE } else { Duration::ZERO };
        shortest..MAX_WAIT_FOR_LIVE_LOGS
    }
}

/// Whether shipping `outer` also ships all of `inner`.
fn covers(outer: &Origin, inner: &Origin) -> bool {
    match (outer, inner) {
        (Origin::Rotating(outer), Origin::Rotating(inner)) => inner.iter().all(|pattern| outer.contains(pattern)),
        _ => outer == inner,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{DaemonsConfig, PacingConfig, SourceSetting};
    use crate::node::NodeConfig;

    const NOW: DateTime<Utc> = DateTime::UNIX_EPOCH;

    /// A plan that ships `origin`, made without a look at this machine's configuration.
    fn plan_of(origin: Origin, is_discovered: bool) -> Plan {
        let node = NodeConfig {
            data_dir: Some("/data".into()),
            cluster: Some("prod".into()),
            hostname: Some("node1".into()),
            ..NodeConfig::default()
        };
        let planned = PlannedSource {
            source: Source::new(&node, origin, is_discovered),
            cluster: node.cluster_folder().unwrap(),
            is_shipped_here: true,
            needs_lease: false,
            former_since: None,
        };
        let config = AgentConfig {
            node,
            sources: SourcesConfig::default(),
            ship_from: Vec::new(),
            emr_controller: None,
            pacing: PacingConfig::default(),
            daemons: DaemonsConfig::default(),
            endpoints: Vec::new(),
            sample_interval: Duration::ZERO,
            send_interval: Duration::ZERO,
        };
        Plan { config, sources: vec![planned], external: Vec::new(), problems: Vec::new(), yarn: None }
    }

    fn directory(path: &str) -> Origin {
        Origin::Directory(Location::Local(path.into()))
    }

    #[test]
    fn a_dropped_source_keeps_the_time_at_which_it_was_first_dropped() {
        let mut second = plan_of(directory("/new"), false);
        second.keep_former(&plan_of(directory("/old"), false).routes(), NOW).unwrap();
        let mut third = plan_of(directory("/new"), false);
        third.keep_former(&second.routes(), NOW + Duration::from_hours(1)).unwrap();
        let times: Vec<_> = third.sources.iter().map(|planned| planned.former_since).collect();
        assert_eq!(times, [None, Some(NOW)]);

        third.merge(plan_of(directory("/old"), false));
        assert_eq!(third.sources.iter().filter(|planned| planned.is_named()).count(), 2);
    }

    #[test]
    fn old_and_new_patterns_share_one_mirror() {
        let patterns = |all: &[&str]| Origin::Rotating(all.iter().map(ToString::to_string).collect());
        let mut plan = plan_of(patterns(&["/b/*"]), false);
        plan.keep_former(&plan_of(patterns(&["/a/*"]), false).routes(), NOW).unwrap();
        assert_eq!(plan.sources.len(), 1);
        assert!(plan.sources[0].source.origin == patterns(&["/a/*", "/b/*"]));
    }

    #[test]
    fn the_grace_period_depends_on_how_the_source_was_found_and_dropped() {
        let grace = |is_discovered, spark_logs| {
            let config = SourcesConfig { spark_logs, ..SourcesConfig::default() };
            plan_of(directory("/events"), is_discovered).sources[0].grace_period(&config)
        };
        assert_eq!(grace(true, SourceSetting::Discover), DISCOVERED_SOURCE_GRACE..MAX_WAIT_FOR_LIVE_LOGS);
        assert_eq!(grace(false, SourceSetting::Discover), Duration::ZERO..MAX_WAIT_FOR_LIVE_LOGS);
        assert_eq!(grace(true, SourceSetting::Off), Duration::ZERO..Duration::ZERO);
    }
}
