//! Finds the collectors of a cluster that may still hold points, by their heartbeats in the archive.

use archive::{Access, Location, layout};
use control::peer::{self, Heartbeat};
use incidents::{Incident, IncidentLog};

/// A collector that has not signed off, and that the operator has not accepted as dead.
pub struct OpenCollector {
    pub heartbeat: Heartbeat,
    /// The incident that applies if the collector does not answer.
    pub death: Incident,
}

pub async fn find_open(
    access: &Access,
    cluster: &Location,
    incidents: &IncidentLog,
) -> Result<Vec<OpenCollector>, archive::Error> {
    let tables = access.storage(&cluster.join(layout::METRICS))?;
    let mut open = Vec::new();
    for heartbeat in peer::heartbeats(&*tables).await? {
        let death = heartbeat.death(access.clock.now());
        if !incidents.is_accepted(&death.id).await? {
            open.push(OpenCollector { heartbeat, death });
        }
    }
    Ok(open)
}
