//! What an agent is to ship and record, worked out from its settings and from what it shipped before.

use std::ops::Range;
use std::time::Duration;

use archive::{Location, external};
use chrono::{DateTime, Utc};
use shipper::{Origin, Route};

use crate::applications::Applications;
use crate::settings::{Agent, Common, SPARK_LOGS, Sources, TIMELINE_LOGS, YARN_LOGS};
use crate::sources::{self, Problem, Source, push_new};
use crate::state::{AgentState, Duty};

/// An application that has read Spark's old configuration may wait this long for YARN before it creates its log.
const GRACE_OF_A_DEFAULT: Duration = Duration::from_mins(10);
/// The log of a killed driver looks live for ever.
const LONGEST_WAIT_FOR_LIVE_LOGS: Duration = Duration::from_hours(7 * 24);

/// All that the mirrors are built from.
#[derive(Clone, PartialEq)]
pub struct Plan {
    pub common: Common,
    pub agent: Agent,
    pub sources: Vec<Planned>,
    pub external: Vec<external::Directory>,
    pub problems: Vec<Problem>,
    pub applications: Option<Applications>,
}

/// A source that the node knows of, whether or not it is the one to ship it.
#[derive(Clone, PartialEq)]
pub struct Planned {
    pub source: Source,
    /// The cluster's folder in the archive.
    pub cluster: Location,
    pub is_shipped_here: bool,
    /// Whether another node takes it up if none ships it.
    pub needs_lease: bool,
    /// When the settings stopped naming it, if they have.
    pub former_since: Option<DateTime<Utc>>,
}

impl Plan {
    /// The plan that the settings and the configuration of Spark and Hadoop give now.
    pub fn new(common: &Common, agent: &Agent) -> anyhow::Result<Self> {
        let found = sources::find(common, &agent.sources)?;
        let place = |source: Source| {
            let is_shipped_here = source.is_shipped_here(common, &agent.ship_from)?;
            let needs_lease = source.needs_lease(common, &agent.ship_from)?;
            anyhow::Ok(Planned {
                source,
                cluster: common.cluster()?.1,
                is_shipped_here,
                needs_lease,
                former_since: None,
            })
        };
        if !found.external.is_empty() {
            common.cluster()?;
        }
        Ok(Self {
            common: common.clone(),
            agent: agent.clone(),
            sources: found.sources.into_iter().map(place).collect::<Result<_, _>>()?,
            external: found.external,
            problems: found.problems,
            applications: Applications::find(common, &agent.jmx)?,
        })
    }

    pub fn shipped(&self) -> impl Iterator<Item = &Planned> {
        self.sources.iter().filter(|planned| planned.is_shipped_here)
    }

    /// Adds what the `earlier` duties shipped and this plan lacks, as former sources.
    pub fn keep_former(&mut self, earlier: &[Duty], now: DateTime<Utc>) -> anyhow::Result<()> {
        for duty in earlier.iter().filter(|duty| duty.is_shipped_here) {
            let mut origin = duty.route.origin.clone();
            if self.sources.iter().any(|planned| covers(&planned.source.origin, &origin)) {
                continue;
            }
            // Old and new patterns may match the same file, so one mirror takes them all.
            if let Origin::Rotating(patterns) = &mut origin {
                for replaced in self.sources.extract_if(.., |planned| !planned.source.is_shared()) {
                    if let Origin::Rotating(named) = replaced.source.origin {
                        named.into_iter().for_each(|pattern| push_new(patterns, pattern));
                    }
                }
            }
            self.sources.push(Planned {
                source: Source::new(&self.common, origin, duty.is_default),
                cluster: self.common.cluster()?.1,
                is_shipped_here: true,
                needs_lease: false,
                former_since: duty.former_since.or(Some(now)),
            });
        }
        Ok(())
    }

    /// Takes up what a `fresh` look at the configuration has found. It drops no source, since a name that fails to
    /// resolve for a moment would do that.
    pub fn extend(&mut self, fresh: Self) {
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
        fresh.external.into_iter().for_each(|directory| push_new(&mut self.external, directory));
        self.problems = fresh.problems;
        self.applications = fresh.applications.or(self.applications.take());
    }

    pub fn duties(&self) -> Vec<Duty> {
        let duty = |planned: &Planned| Duty {
            route: planned.route(),
            is_default: planned.source.is_default,
            is_shipped_here: planned.is_shipped_here,
            former_since: planned.former_since,
        };
        self.sources.iter().map(duty).collect()
    }

    /// What `status` and `verify` are told. `before` is what they were told last.
    pub fn state(&self, before: Option<AgentState>) -> AgentState {
        let duties = self.duties();
        let mut ledgers = before.map(|before| before.ledgers).unwrap_or_default();
        ledgers.extend(duties.iter().map(|duty| duty.route.name()));
        let unset =
            [SPARK_LOGS, TIMELINE_LOGS, YARN_LOGS].into_iter().filter(|flag| self.agent.sources.named(flag).is_none());
        let cluster = self.common.cluster().ok().map(|(_, folder)| folder);
        let Common { hdfs_user, yarn_user, principal, keytab, .. } = self.common.clone();
        AgentState {
            duties,
            defaults: unset.filter_map(|flag| Some((flag.to_owned(), cluster.clone()?))).collect(),
            cluster,
            external: self.external.clone(),
            problems: self.problems.clone(),
            ledgers,
            applications: self.applications.clone(),
            hdfs_user,
            yarn_user,
            principal,
            keytab,
        }
    }
}

impl Planned {
    pub fn route(&self) -> Route {
        self.source.route(&self.cluster)
    }

    /// Whether the settings name it today. Only such a source is checked at a start.
    pub fn is_named(&self) -> bool {
        !self.source.is_default && self.former_since.is_none()
    }

    /// The least and the longest time for which it is kept as a former source, once all its bytes are archived.
    pub fn kept_for(&self, settings: &Sources) -> Range<Duration> {
        if settings.is_off(self.source.flag()) {
            return Duration::ZERO..Duration::ZERO;
        }
        let least = if self.source.is_default && self.source.is_shared() { GRACE_OF_A_DEFAULT } else { Duration::ZERO };
        least..LONGEST_WAIT_FOR_LIVE_LOGS
    }
}

/// Whether shipping `outer` ships all of `inner`.
fn covers(outer: &Origin, inner: &Origin) -> bool {
    match (outer, inner) {
        (Origin::Rotating(outer), Origin::Rotating(inner)) => inner.iter().all(|pattern| outer.contains(pattern)),
        _ => outer == inner,
    }
}
