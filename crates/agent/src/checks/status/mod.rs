//! `status`: judges whether the agent and the server of a data directory are keeping up.
//!
//! It reads their state files and ledgers, asks a running server for its report, and looks for incidents in the archive.

mod agent;
mod archive;
mod report;
mod server;
mod sources;
mod transfers;

use clock::Clock;
use control::ServerState;
use incidents::Incident;
pub use report::{Level, Note, Report, SourceReport, SourceState};
use shipper::LedgerView;
pub use transfers::{TransferRecord, transfers};

use crate::error::Error;
use crate::node::NodeConfig;
use crate::state::{self, AgentState, StateFile};

pub async fn report(node: &NodeConfig, clock: &Clock) -> Result<Report, Error> {
    let now = clock.now();
    let data_dir = node.data_dir()?;
    let agent = AgentState::load(data_dir)?;
    let agent = agent.as_ref();

    // A loss moves from a ledger to the archive, so reading the ledgers first cannot miss one.
    let ledgers = LedgerView::all(data_dir);
    let mut incidents: Vec<Incident> =
        ledgers.iter().flatten().flat_map(|ledger| ledger.losses().unwrap_or_default()).collect();

    let mut notes = Vec::new();
    let sources = sources::check(&ledgers, agent, now, &mut notes);
    agent::check(data_dir, agent, now.timestamp_millis(), &mut notes)?;
    let server = ServerState::load(data_dir)?;
    let collector = match &server {
        Some(server) => server::check(data_dir, server, now.timestamp_millis(), &mut notes).await,
        None => None,
    };
    if sources.is_empty() && notes.is_empty() {
        notes.push(Note::unknown(format!("nothing has run in {}; give the --data of the agent", data_dir.display())));
    }

    let node = state::with_agent_identity(node, agent);
    for cluster in state::written_clusters(agent, server.as_ref()) {
        archive::check(&node, clock, &cluster, agent, &mut incidents, &mut notes).await;
    }
    notes.extend(incidents.iter().map(|incident| Note::warning(incident.to_string())));

    let levels = sources.iter().map(|source| source.status).chain(notes.iter().map(|note| note.status));
    let status = levels.max().unwrap_or(Level::Unknown);
    Ok(Report { status, sources, notes, incidents, collector })
}
