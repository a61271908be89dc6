//! Finds the incidents that fail `verify`, and closes those whose loss the operator accepts.

use std::path::Path;
use std::rc::Rc;

use archive::{Access, Location};
use clock::Clock;
use control::ServerState;
use control::peer::{HttpLink, PeerError};
use incidents::{Incident, IncidentLog};
use shipper::LedgerView;

use super::collectors::{self, OpenCollector};
use crate::error::Error;
use crate::list::push_unique;
use crate::node::NodeConfig;
use crate::state::{self, AgentState, StateFile};

pub struct OpenIncident {
    pub incident: Incident,
    record: Record,
}

/// Where an open incident is recorded.
enum Record {
    Archive(IncidentLog),
    /// It is not recorded yet. A collector does not answer this machine, which may simply be unable to reach it.
    Unrecorded(IncidentLog),
    /// It is only in a ledger, because a `push` has no cluster, or because an agent has not reached its archive yet.
    Ledger(Rc<LedgerView>),
}

/// Lists the open incidents of this node's ledgers and of its clusters.
pub async fn open_incidents(node: &NodeConfig, clock: &Clock) -> Result<Vec<OpenIncident>, Error> {
    let data_dir = node.data_dir()?;
    let agent = AgentState::load(data_dir)?;
    let node = state::with_agent_identity(node, agent.as_ref());
    let is_cluster_named = node.archive.is_some() || node.cluster.is_some();
    let clusters =
        if is_cluster_named { vec![node.cluster_folder()?] } else { known_clusters(data_dir, agent.as_ref())? };
    let ledgers: Vec<LedgerView> = LedgerView::all(data_dir).into_iter().collect::<Result<_, _>>()?;
    if clusters.is_empty() && ledgers.is_empty() {
        return Err(Error::NothingHasRun(data_dir.to_owned()));
    }

    let mut open = Vec::new();
    for ledger in ledgers.into_iter().map(Rc::new) {
        for incident in ledger.losses()? {
            open.push(OpenIncident { incident, record: Record::Ledger(ledger.clone()) });
        }
    }
    for cluster in &clusters {
        add_incidents_of(cluster, &node.access(clock)?, &mut open).await?;
    }
    Ok(open)
}

/// Picks the incidents with these `ids`, and with `all` every incident that is recorded. The death of a collector that
/// nobody has recorded must be picked by its id. An unknown id is an error, so that a mistake accepts nothing.
pub fn select<'a>(open: &'a [OpenIncident], ids: &[String], all: bool) -> Result<Vec<&'a OpenIncident>, Error> {
    let ids: Vec<String> = ids.iter().map(|id| id.trim().to_lowercase()).collect();
    if let Some(unknown) = ids.iter().find(|id| open.iter().all(|open| open.incident.id != **id)) {
        return Err(Error::UnknownIncident(unknown.clone()));
    }
    let is_picked = |open: &&OpenIncident| {
        let is_recorded = !matches!(open.record, Record::Unrecorded(_));
        ids.contains(&open.incident.id) || (all && is_recorded)
    };
    Ok(open.iter().filter(is_picked).collect())
}

impl OpenIncident {
    /// Records that the operator accepts the loss, so that it stops failing `verify`.
    pub async fn accept(&self) -> Result<(), Error> {
        match &self.record {
            Record::Archive(log) | Record::Unrecorded(log) => log.accept(&self.incident).await?,
            Record::Ledger(ledger) => {
                ledger.accept_loss(&self.incident.id)?;
            }
        }
        Ok(())
    }
}

/// The clusters that the state files of the agent and the server name.
fn known_clusters(data_dir: &Path, agent: Option<&AgentState>) -> Result<Vec<Location>, Error> {
    let mut clusters = state::written_clusters(agent, ServerState::load(data_dir)?.as_ref());
    if let Some(cluster) = agent.and_then(AgentState::cluster_folder) {
        push_unique(&mut clusters, cluster);
    }
    Ok(clusters)
}

async fn add_incidents_of(cluster: &Location, access: &Access, open: &mut Vec<OpenIncident>) -> Result<(), Error> {
    let log = IncidentLog::of_cluster(cluster, access)?;
    for incident in log.open_incidents().await? {
        open.push(OpenIncident { incident, record: Record::Archive(log.clone()) });
    }
    // When the last collector of a cluster dies, no other is left to record that.
    for OpenCollector { heartbeat, death } in collectors::find_open(access, cluster, &log).await? {
        let is_listed = open.iter().any(|open| open.incident.id == death.id);
        if !is_listed && matches!(heartbeat.ping(&HttpLink::default()).await, Err(PeerError::Silent { .. })) {
            open.push(OpenIncident { incident: death, record: Record::Unrecorded(log.clone()) });
        }
    }
    Ok(())
}
