//! `verify`: is everything in the archive? It passes only what it has looked at and found well.

mod applications;
mod logs;
mod metrics;
mod scope;
mod witness;

use std::process::ExitCode;

use archive::Location;
use incidents::IncidentLog;
use shipper::{Origin, Route};

use self::scope::Scope;
use super::exit_code;
use crate::checklist::Checklist;
use crate::settings::{Common, Verify};
use crate::terminal::{count, say};

/// A longer list would push the other checks off the screen.
const LISTED_LINES: usize = 100;

pub async fn run(common: &Common, settings: &Verify) -> anyhow::Result<ExitCode> {
    let mut list = Checklist::default();
    if let Some((source, destination)) = settings.source.clone().zip(settings.destination.clone()) {
        let route = Route { origin: Origin::Directory(source), destination };
        logs::compare(&mut list, &Scope::of_a_route(common, settings)?, &route, false).await;
        return Ok(exit_code(list.failed == 0));
    }

    let scope = Scope::of_this_node(common, settings)?;
    // YARN comes first, since the container logs of an application that has just ended are still to be aggregated.
    let witnessed = applications::ask_yarn(&mut list, &scope).await;
    logs::check(&mut list, &scope, witnessed.as_ref().is_some_and(|witnessed| !witnessed.listed.is_empty())).await?;
    if let Some(witnessed) = witnessed {
        witnessed.check(&mut list, &scope).await;
    }
    let clusters = metrics::check(&mut list, &scope).await?;
    // Incidents come last, since each check above may have recorded one.
    for cluster in &clusters {
        let checked = check_incidents(&mut list, &scope, cluster).await;
        checked.unwrap_or_else(|error| list.fail(&format!("incidents: {error}")));
    }
    if list.passed + list.failed == 0 {
        list.fail(&format!(
            "{} knows of no logs and no metrics; run verify with the agent's --data or --config",
            scope.data_dir.display()
        ));
    }

    say(if list.failed == 0 {
        "All that this node knows of is in the archive."
    } else {
        "Do not terminate the cluster."
    });
    Ok(exit_code(list.failed == 0))
}

async fn check_incidents(list: &mut Checklist, scope: &Scope, cluster: &Location) -> anyhow::Result<()> {
    let open = IncidentLog::of_cluster(cluster, &scope.access)?.open_incidents().await?;
    open.iter().take(LISTED_LINES).for_each(|incident| list.fail(&incident.to_string()));
    if open.len() > LISTED_LINES {
        list.fail(&format!("{}; `howdah accept` lists all", count(open.len() - LISTED_LINES, "more incident")));
    }
    Ok(())
}

/// A mount or a second HDFS may outlive the cluster too, but howdah cannot know that.
fn require_lasting(list: &mut Checklist, place: &Location) {
    if !matches!(place, Location::S3 { .. }) {
        list.fail(&format!("{place} is on the cluster itself, for all that howdah can tell; use an --archive on S3"));
    }
}
