//! Asks YARN which applications have run, and sees that the archive has its record of each.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use archive::Location;
use archive::external::Content;
use chrono::Utc;
use incidents::{Incident, IncidentLog, Kind};
use monitor::yarn::{self, Application, Summary};
use shipper::Origin;
use tokio::time::Instant;

use super::require_lasting;
use super::scope::Scope;
use super::witness::{POLL_INTERVAL, Witnessed, has_run, record_all};
use crate::applications::{self, Applications};
use crate::checklist::Checklist;
use crate::terminal::count;

/// By default YARN gives up on an aggregation after this long. A restarted ResourceManager has forgotten how those
/// of older applications went, and shows them as not started.
const AGGREGATION_TIMEOUT_MS: i64 = 600_000;

/// Returns `None` where there is no YARN to ask.
pub async fn ask_yarn(list: &mut Checklist, scope: &Scope) -> Option<Witnessed> {
    let first = scope.resourcemanagers.first()?;
    if scope.skips_yarn {
        list.remark("YARN: it is not asked which applications have run, since skip-yarn is set");
        return None;
    }
    let witnessed = async {
        let cluster = scope.cluster.clone().context("name this cluster with --cluster")?;
        let active = applications::find_active(&scope.resourcemanagers, &scope.access, &scope.data_dir).await?;
        let Some((active, known)) = active else {
            let absence = format!("no active ResourceManager is at {}", first.resourcemanager);
            // The agent also tries the default port where the configuration names no ResourceManager.
            ensure!(crate::sources::resourcemanagers().is_empty(), "{absence}; {}", applications::NO_YARN_REMEDY);
            list.remark(&format!("YARN: {absence}; verify its node too"));
            let applications = read_records(scope, first).await?;
            return Ok(Witnessed { cluster, applications, listed: BTreeSet::new(), unaggregated: BTreeSet::new() });
        };
        let known = await_aggregation(scope, active, known).await?;
        let unaggregated = check_aggregation(list, scope, &known, &cluster).await?;
        let applications = await_records(list, scope, active, &known).await?;
        let listed = known.into_iter().map(|application| application.summary.id).collect();
        Ok(Witnessed { cluster, applications, listed, unaggregated })
    };
    witnessed.await.inspect_err(|error| list.fail(&format!("YARN: {error}"))).ok()
}

/// Waits until the archive has each `known` application, and its end if it has ended. The archive also has those that
/// the ResourceManager has forgotten.
async fn await_records(
    list: &mut Checklist,
    scope: &Scope,
    active: &Applications,
    known: &[Application],
) -> anyhow::Result<BTreeMap<String, Summary>> {
    let deadline = Instant::now() + scope.patience;
    let known = || known.iter().map(|application| &application.summary);
    // The ResourceManager's host may have no agent.
    let mut may_record = scope.recorded_here.as_ref() != Some(&active.resourcemanager);
    loop {
        let mut recorded = read_records(scope, active).await?;
        let is_missing = |summary: &&Summary| {
            recorded.get(&summary.id).is_none_or(|record| summary.has_ended() && !record.has_ended())
        };
        match &known().filter(is_missing).collect::<Vec<_>>()[..] {
            [] => {
                list.pass(&format!("YARN: {} in {}", count(known().count(), "application"), active.destination));
                require_lasting(list, &active.destination);
            }
            _ if std::mem::take(&mut may_record) => {
                active.recorder(&scope.access, &scope.data_dir)?.record().await?;
                continue;
            }
            missing @ [first, ..] if Instant::now() >= deadline => list.fail(&format!(
                "the archive lacks {} of YARN, such as {}; check `status`, or restart the agent",
                count(missing.len(), "application"),
                first.id
            )),
            _ => {
                tokio::time::sleep(POLL_INTERVAL).await;
                continue;
            }
        }
        recorded.extend(known().map(|summary| (summary.id.clone(), summary.clone())));
        return Ok(recorded);
    }
}

async fn read_records(scope: &Scope, applications: &Applications) -> anyhow::Result<BTreeMap<String, Summary>> {
    let mut records = BTreeMap::new();
    let storage = scope.access.storage(&applications.destination)?;
    yarn::read_all(&*storage, |record| drop(records.insert(record.summary.id.clone(), record.summary))).await?;
    Ok(records)
}

/// Gives YARN time to aggregate the logs of applications that have just ended. Returns the applications as they are then.
async fn await_aggregation(
    scope: &Scope,
    active: &Applications,
    mut known: Vec<Application>,
) -> anyhow::Result<Vec<Application>> {
    let deadline = Instant::now() + scope.patience;
    while is_aggregated(scope) && known.iter().any(is_being_aggregated) && Instant::now() < deadline {
        tokio::time::sleep(POLL_INTERVAL).await;
        let again = active.client(&scope.access, &scope.data_dir)?.all_applications().await?;
        known = again.context("the ResourceManager is no longer active; try again")?;
    }
    Ok(known)
}

/// Names each application whose logs YARN itself reports as not aggregated, and returns their ids.
async fn check_aggregation(
    list: &mut Checklist,
    scope: &Scope,
    known: &[Application],
    cluster: &Location,
) -> anyhow::Result<BTreeSet<String>> {
    let is_shipped_by_nodes = scope.ships_container_logs();
    let mut unaggregated = BTreeSet::new();
    if !is_aggregated(scope) {
        if scope.expects_container_logs && !is_shipped_by_nodes && known.iter().any(|each| has_run(&each.summary)) {
            list.remark("YARN: container logs are not kept; turn log aggregation on, or name their directory in logs");
        }
        return Ok(unaggregated);
    }
    let mut losses = Vec::new();
    for application in known {
        let id = &application.summary.id;
        if is_being_aggregated(application) {
            list.fail(&format!("YARN is still aggregating the container logs of {id}; try again in a minute"));
        } else if !application.summary.has_ended() && has_run(&application.summary) && !is_shipped_by_nodes {
            list.fail(&format!(
                "{id} is running, and YARN aggregates its container logs only at its end; stop it first"
            ));
        } else if let Some(status @ ("FAILED" | "TIME_OUT")) = application.field("logAggregationStatus").as_str() {
            let summary = format!("YARN has not aggregated all container logs of {id}, and reports {status}");
            losses.push(Incident::new(Kind::LostLogs, id, "aggregation", summary, Utc::now()));
        } else {
            continue;
        }
        unaggregated.insert(id.clone());
    }
    record_all(&IncidentLog::of_cluster(cluster, &scope.access)?, &losses).await?;
    Ok(unaggregated)
}

fn is_aggregated(scope: &Scope) -> bool {
    scope.has_source(|origin| matches!(origin, Origin::Aggregated(_)))
        || scope.external.iter().any(|directory| directory.content == Content::AggregatedLogs)
}

fn is_being_aggregated(application: &Application) -> bool {
    let summary = &application.summary;
    let is_recent = Utc::now().timestamp_millis() - summary.finished_time < AGGREGATION_TIMEOUT_MS;
    summary.has_ended()
        && has_run(summary)
        && match application.field("logAggregationStatus").as_str() {
            Some("RUNNING" | "RUNNING_WITH_FAILURE") => true,
            Some("NOT_START") => is_recent,
            _ => false,
        }
}
