//! Compares each source of logs with the archive.

use anyhow::Context;
use archive::{Location, external};
use bytesize::ByteSize;
use incidents::IncidentLog;
use shipper::{Depth, LedgerView, Origin, Route, Verdict};

use super::scope::Scope;
use super::{LISTED_LINES, require_lasting};
use crate::checklist::Checklist;
use crate::former;
use crate::state::Duty;
use crate::terminal::count;

/// `has_witness` says that YARN has listed its applications, whose logs are looked for afterwards.
pub async fn check(list: &mut Checklist, scope: &Scope, has_witness: bool) -> anyhow::Result<()> {
    scope.problems.iter().for_each(|problem| list.fail(&problem.to_string()));
    for duty in &scope.duties {
        // Without the ledger every byte is read, and a thousand nodes should not do that with all container logs.
        let is_left_to_another =
            matches!(duty.route.origin, Origin::Aggregated(_)) && scope.has_agent && !duty.is_shipped_here;
        if is_left_to_another && has_witness && scope.depth == Depth::Recorded {
            list.remark(&format!("{} is compared on the node that ships it, or with --deep", duty.route.origin));
        } else {
            check_duty(list, scope, duty).await;
        }
    }
    for route in pushes(scope)? {
        compare(list, scope, &route, false).await;
        require_lasting(list, &route.destination);
    }
    for (directory, cluster) in scope.external.iter().zip(scope.cluster.iter().cycle()) {
        list.note(&directory.location.to_string(), check_external(scope, cluster, directory).await);
        require_lasting(list, cluster);
    }
    // The ledger of a source that is compared above has been heard, but that of an earlier one may hold a loss too.
    for ledger in LedgerView::all(&scope.data_dir).into_iter().flatten() {
        if !ledger.is_running && scope.duties.iter().all(|duty| duty.route.name() != ledger.name) {
            ledger.losses()?.iter().for_each(|loss| list.fail(&loss.to_string()));
        }
    }
    Ok(())
}

async fn check_duty(list: &mut Checklist, scope: &Scope, duty: &Duty) {
    let route = &duty.route;
    if is_given_up(scope, duty).await {
        return list.remark(&format!("{} was given up", route.origin));
    }
    let is_named = !duty.is_default && duty.former_since.is_none();
    // Patterns for containers' logs often match nothing, and then nothing can be lost.
    let may_be_missing = !is_named || matches!(route.origin, Origin::Rotating(_));
    let has_findings = compare(list, scope, route, may_be_missing).await;
    if has_findings && !duty.is_shipped_here {
        list.detail("No agent of this node ships it. If none elsewhere does, name a host that should in ship-from.");
    }
    require_lasting(list, &route.destination);
    for pattern in route.origin.rootless_patterns().into_iter().filter(|_| is_named) {
        list.fail(&format!("the directory of {pattern} does not exist; check the path"));
    }
}

/// Whether it is a former source whose loss the operator has accepted. If that cannot be told, it is compared.
async fn is_given_up(scope: &Scope, duty: &Duty) -> bool {
    let (Some(since), Some(cluster)) = (duty.former_since, &scope.cluster) else { return false };
    let id = former::incident(&duty.route, since, "").id;
    let Ok(incidents) = IncidentLog::of_cluster(cluster, &scope.access) else { return false };
    incidents.is_accepted(&id).await.unwrap_or(false)
}

/// Returns true if the archive lacks something of the source.
pub async fn compare(list: &mut Checklist, scope: &Scope, route: &Route, may_be_missing: bool) -> bool {
    let Route { origin, destination } = route;
    let verdict = match shipper::verify(route, &scope.access, &scope.data_dir, scope.depth, scope.patience).await {
        Ok(verdict) => verdict,
        Err(error) => {
            list.fail(&error.to_string());
            return false;
        }
    };
    let Verdict { is_missing, files, bytes, live_files, findings } = verdict;
    if !findings.is_empty() {
        list.fail(&format!("{origin}: {} against {destination}", count(findings.len(), "finding")));
    } else if is_missing && may_be_missing {
        list.pass(&format!("{origin}: there is nothing to ship"));
    } else if is_missing {
        list.fail(&format!("{origin} does not exist; check the path"));
    } else {
        let live = if live_files > 0 { format!("; {live_files} may still grow") } else { String::new() };
        list.pass(&format!("{origin}: {}, {}, in {destination}{live}", count(files, "file"), ByteSize(bytes)));
    }
    findings.iter().take(LISTED_LINES).for_each(|line| list.detail(line));
    !findings.is_empty()
}

/// Its logs are safe if howdah can read them, and will know where to look once the cluster is gone.
async fn check_external(scope: &Scope, cluster: &Location, directory: &external::Directory) -> anyhow::Result<String> {
    let storage = scope.access.storage(&directory.location)?;
    // One of the aggregated logs' folders may hold millions of files.
    if directory.content == external::Content::AggregatedLogs {
        storage.folders().await?;
    } else if let Some(log) = storage.list("", "").await?.into_iter().rfind(|object| object.len > 0) {
        storage.read(&log.key, 0..1).await?;
    }
    external::register(&scope.access, cluster, directory).await?;
    Ok(format!("it outlives the cluster, and {cluster} leads to it"))
}

/// The routes of any `push` that is running with a source of its own.
fn pushes(scope: &Scope) -> anyhow::Result<Vec<Route>> {
    let duties = &scope.duties;
    let is_other =
        |ledger: &LedgerView| ledger.is_running && duties.iter().all(|duty| duty.route.name() != ledger.name);
    let mut routes = Vec::new();
    for ledger in LedgerView::all(&scope.data_dir).into_iter().flatten().filter(is_other) {
        let health = ledger.health()?.context("a push has only just begun; try again in a few seconds")?;
        if duties.iter().all(|duty| duty.route.origin.to_string() != health.source) {
            routes.push(Route {
                origin: Origin::Directory(health.source.parse()?),
                destination: health.destination.parse()?,
            });
        }
    }
    Ok(routes)
}
