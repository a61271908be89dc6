//! What `status` reads from the archive: the open incidents, and whether external directories are registered there.

use std::time::Duration;

use archive::{Location, external};
use clock::Clock;
use incidents::{Incident, IncidentLog};

use super::report::Note;
use crate::error::Error;
use crate::node::NodeConfig;
use crate::state::AgentState;

/// The time limit for one cluster. By default Nagios gives a whole check one minute.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Adds the open incidents of `cluster` that `incidents` lacks. An archive that cannot be read may hold some, so that
/// makes the status unknown.
pub async fn check(
    node: &NodeConfig,
    clock: &Clock,
    cluster: &Location,
    agent: Option<&AgentState>,
    incidents: &mut Vec<Incident>,
    notes: &mut Vec<Note>,
) {
    let directories = match agent {
        Some(agent) if agent.cluster_folder().as_ref() == Some(cluster) => agent.external.as_slice(),
        _ => &[],
    };
    let read = async {
        let access = node.access(clock)?;
        for incident in IncidentLog::of_cluster(cluster, &access)?.open_incidents().await? {
            if incidents.iter().all(|known| known.id != incident.id) {
                incidents.push(incident);
            }
        }
        for external::Directory { content, location } in directories {
            let is_registered = external::list(&access, cluster, *content).await?.contains(location);
            notes.push(if is_registered {
                Note::ok(format!("{location} outlives the cluster, and is read in place"))
            } else {
                Note::warning(format!("{cluster} does not lead to {location} yet; the agent's log says why"))
            });
        }
        Ok::<(), Error>(())
    };
    let cause = match tokio::time::timeout(TIMEOUT, read).await {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it does not answer".to_owned(),
    };
    notes.push(Note::unknown(format!("cannot look for incidents in {cluster}: {cause}")));
}
