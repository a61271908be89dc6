//! `accept`: lists the open incidents, or closes those that the operator names.

use std::process::ExitCode;

use agent::checks::accept::{self, OpenIncident};
use clock::Clock;
use incidents::Incident;

use crate::settings::{Accept, Common};
use crate::terminal::say;

pub async fn run(common: &Common, settings: &Accept, clock: &Clock) -> anyhow::Result<ExitCode> {
    let open = accept::open_incidents(&common.node(), clock).await?;
    if settings.ids.is_empty() && !settings.all {
        print(&open);
        return Ok(ExitCode::SUCCESS);
    }
    for selected in accept::select(&open, &settings.ids, settings.all)? {
        selected.accept().await?;
        say(&format!("accepted {}: {}", selected.incident.id, selected.incident.summary));
    }
    Ok(ExitCode::SUCCESS)
}

fn print(open: &[OpenIncident]) {
    if open.is_empty() {
        say("No incident is open.");
    }
    for Incident { id, noticed_at, summary, .. } in open.iter().map(|open| &open.incident) {
        say(&format!("{id:<22}  {}  {summary}", noticed_at.format("%Y-%m-%dT%H:%M:%SZ")));
    }
}
