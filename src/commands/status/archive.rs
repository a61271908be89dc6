//! What `status` reads from the archive: the open incidents, and whether external directories are noted there.

use std::path::Path;
use std::time::Duration;

use archive::{Access, Location, external};
use incidents::{Incident, IncidentLog};

use super::{Level, Note};
use crate::settings::Common;
use crate::state::{self, AgentState, StateFile};

/// Nagios allows a check a minute by default.
const PATIENCE: Duration = Duration::from_secs(10);

/// Returns the open incidents. An archive that cannot be read may hold some, so that adds a note.
pub(super) async fn look(common: &Common, data_dir: &Path, notes: &mut Vec<Note>) -> anyhow::Result<Vec<Incident>> {
    let agent = AgentState::load(data_dir)?;
    let common = AgentState::lend_identity(agent.as_ref(), common);
    let mut incidents = Vec::new();
    for cluster in state::clusters(data_dir)? {
        let of_agent = agent.as_ref().filter(|agent| agent.cluster().as_ref() == Some(&cluster));
        let directories = of_agent.map(|agent| agent.external.as_slice()).unwrap_or_default();
        let both = async {
            let access = common.access()?;
            incidents.extend(IncidentLog::of_cluster(&cluster, &access)?.open_incidents().await?);
            check_external(&access, &cluster, directories, notes).await
        };
        let cause = match tokio::time::timeout(PATIENCE, both).await {
            Ok(Ok(())) => continue,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it does not answer".to_owned(),
        };
        notes
            .push(Note { status: Level::Unknown, message: format!("cannot look for incidents in {cluster}: {cause}") });
    }
    Ok(incidents)
}

async fn check_external(
    access: &Access,
    cluster: &Location,
    directories: &[external::Directory],
    notes: &mut Vec<Note>,
) -> anyhow::Result<()> {
    for external::Directory { content, location } in directories {
        notes.push(if external::list(access, cluster, *content).await?.contains(location) {
            Note { status: Level::Ok, message: format!("{location} outlives the cluster, and is read in place") }
        } else {
            let message = format!("{cluster} does not lead to {location} yet; the agent's log says why");
            Note { status: Level::Warning, message }
        });
    }
    Ok(())
}
