//! Asks YARN which applications have run, and checks that the archive has YARN's record of each.

use std::collections::{BTreeMap, BTreeSet};

use archive::Location;
use history::yarn::{YarnRecord, YarnSummary};
use incidents::{Incident, IncidentLog, Kind};
use tokio::time::{Instant, sleep};

use super::rules::{POLL_INTERVAL, has_run, record_incidents, require_off_cluster};
use super::scope::Scope;
use crate::checks::checklist::Checklist;
use crate::discovery::yarn_site;
use crate::error::Error;
use crate::state::YarnTarget;
use crate::text::count;
use crate::yarn::client::{ResourceManager, find_active};
use crate::yarn::recorder::Recorder;

/// By default YARN gives up on an aggregation after this long. A restarted ResourceManager shows the aggregation of
/// all older applications as not started, so that status means nothing after this time.
const AGGREGATION_TIMEOUT_MS: i64 = 10 * 60 * 1000;
const AGGREGATION_STATUS: &str = "logAggregationStatus";

/// Every application that the ResourceManager lists or that the archive has a record of.
pub struct KnownApplications {
    /// The cluster's folder in the archive.
    pub cluster: Location,
    pub by_id: BTreeMap<String, YarnSummary>,
    /// The ids of the applications that the ResourceManager still lists.
    pub listed: BTreeSet<String>,
    /// The ids of the applications whose aggregation is unfinished or has failed. Each has been reported already.
    pub unaggregated: BTreeSet<String>,
}

/// Returns `None` if there is no YARN to ask, or if asking it has failed.
pub async fn check(list: &mut Checklist, scope: &Scope) -> Option<KnownApplications> {
    let first = scope.resourcemanagers.first()?;
    if scope.skips_yarn {
        list.note("YARN: it is not asked which applications have run, since skip-yarn is set");
        return None;
    }
    let known = ask_yarn(list, scope, first).await;
    known.inspect_err(|error| list.fail(&format!("YARN: {error}"))).ok()
}

async fn ask_yarn(list: &mut Checklist, scope: &Scope, first: &YarnTarget) -> Result<KnownApplications, Error> {
    let cluster = scope.cluster.clone().ok_or(Error::UnknownCluster)?;
    let Some((active, listed)) = find_active(&scope.resourcemanagers, &scope.access, &scope.data_dir).await? else {
        // If the configuration names no ResourceManager, this one was only a guess at the default port.
        if !yarn_site::resourcemanager_urls().is_empty() {
            return Err(Error::NoActiveResourceManager(first.resourcemanager.clone()));
        }
        list.note(&format!("YARN: no active ResourceManager is at {}; verify its node too", first.resourcemanager));
        let by_id = read_records(scope, first).await?;
        return Ok(KnownApplications { cluster, by_id, listed: BTreeSet::new(), unaggregated: BTreeSet::new() });
    };
    let listed = wait_for_aggregation(scope, active, listed).await?;
    let unaggregated = check_aggregation(list, scope, &listed, &cluster).await?;
    let mut by_id = check_records(list, scope, active, &listed).await?;
    let ids = listed.iter().map(|record| record.summary.id.clone()).collect();
    by_id.extend(listed.into_iter().map(|record| (record.summary.id.clone(), record.summary)));
    Ok(KnownApplications { cluster, by_id, listed: ids, unaggregated })
}

/// Waits until the archive has each `listed` application, with its end if it has ended. Returns the archive's records,
/// which include the applications that the ResourceManager has forgotten.
async fn check_records(
    list: &mut Checklist,
    scope: &Scope,
    active: &YarnTarget,
    listed: &[YarnRecord],
) -> Result<BTreeMap<String, YarnSummary>, Error> {
    let deadline = Instant::now() + scope.wait;
    // The ResourceManager's host may have no agent, so on any other node `verify` records the applications itself, once.
    let mut may_record = scope.recorded_here.as_ref() != Some(&active.resourcemanager);
    loop {
        let records = read_records(scope, active).await?;
        let is_missing = |summary: &&YarnSummary| {
            records.get(&summary.id).is_none_or(|record| summary.has_ended() && !record.has_ended())
        };
        let missing: Vec<_> = listed.iter().map(|record| &record.summary).filter(is_missing).collect();
        let Some(example) = missing.first() else {
            list.pass(&format!("YARN: {} in {}", count(listed.len(), "application"), active.destination));
            require_off_cluster(list, &active.destination);
            return Ok(records);
        };
        if may_record {
            may_record = false;
            Recorder::new(active, &scope.access, &scope.data_dir)?.record().await?;
        } else if Instant::now() < deadline {
            sleep(POLL_INTERVAL).await;
        } else {
            list.fail(&format!(
                "the archive lacks {} of YARN, such as {}; check `status`, or restart the agent",
                count(missing.len(), "application"),
                example.id
            ));
            return Ok(records);
        }
    }
}

async fn read_records(scope: &Scope, target: &YarnTarget) -> Result<BTreeMap<String, YarnSummary>, Error> {
    let storage = scope.access.storage(&target.destination)?;
    let mut records = BTreeMap::new();
    let keep = |record: YarnRecord| {
        records.insert(record.summary.id.clone(), record.summary);
    };
    history::yarn::read_all(&*storage, keep).await?;
    Ok(records)
}

/// Gives YARN time to aggregate the logs of applications that have just ended, and returns its latest list.
async fn wait_for_aggregation(
    scope: &Scope,
    active: &YarnTarget,
    mut listed: Vec<YarnRecord>,
) -> Result<Vec<YarnRecord>, Error> {
    let deadline = Instant::now() + scope.wait;
    let is_pending = |record: &YarnRecord| is_being_aggregated(record, scope.clock.now_ms());
    while scope.keeps_aggregated_logs() && listed.iter().any(is_pending) && Instant::now() < deadline {
        sleep(POLL_INTERVAL).await;
        let latest = ResourceManager::new(active, &scope.access, &scope.data_dir)?.all_applications().await?;
        listed = latest.ok_or(Error::ResourceManagerFailedOver)?;
    }
    Ok(listed)
}

/// Reports each application whose logs, by YARN's own account, are not aggregated. Returns their ids.
async fn check_aggregation(
    list: &mut Checklist,
    scope: &Scope,
    listed: &[YarnRecord],
    cluster: &Location,
) -> Result<BTreeSet<String>, Error> {
    let is_shipped_by_nodes = scope.ships_container_logs();
    let mut unaggregated = BTreeSet::new();
    if !scope.keeps_aggregated_logs() {
        let has_any_run = listed.iter().any(|record| has_run(&record.summary));
        if scope.expects_container_logs && !is_shipped_by_nodes && has_any_run {
            list.note("YARN: container logs are not kept; turn log aggregation on, or name their directory in logs");
        }
        return Ok(unaggregated);
    }
    let now = scope.clock.now();
    let mut losses = Vec::new();
    for record in listed {
        let id = &record.summary.id;
        let is_running = !record.summary.has_ended() && has_run(&record.summary);
        if is_being_aggregated(record, now.timestamp_millis()) {
            list.fail(&format!("YARN is still aggregating the container logs of {id}; try again in a minute"));
        } else if is_running && !is_shipped_by_nodes {
            list.fail(&format!(
                "{id} is running, and YARN aggregates its container logs only at its end; stop it first"
            ));
        } else if let Some(status @ ("FAILED" | "TIME_OUT")) = record.field(AGGREGATION_STATUS).as_str() {
            let summary = format!("YARN has not aggregated all container logs of {id}, and reports {status}");
            losses.push(Incident::new(Kind::LostLogs, id, "aggregation", summary, now));
        } else {
            continue;
        }
        unaggregated.insert(id.clone());
    }
    record_incidents(&IncidentLog::of_cluster(cluster, &scope.access)?, &losses).await?;
    Ok(unaggregated)
}

fn is_being_aggregated(record: &YarnRecord, now_ms: i64) -> bool {
    let summary = &record.summary;
    if !summary.has_ended() || !has_run(summary) {
        return false;
    }
    match record.field(AGGREGATION_STATUS).as_str() {
        Some("RUNNING" | "RUNNING_WITH_FAILURE") => true,
        Some("NOT_START") => now_ms - summary.finished_time < AGGREGATION_TIMEOUT_MS,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::*;

    #[test]
    fn an_aggregation_that_has_not_started_is_awaited_for_ten_minutes() {
        for (status, now_ms, expected) in [
            ("NOT_START", 600_999, true),
            ("NOT_START", 601_000, false),
            ("RUNNING", 601_000, true),
            ("SUCCEEDED", 1000, false),
        ] {
            let report = json!({
                "id": "application_1_0001", "state": "FINISHED", "finishedTime": 1000, "logAggregationStatus": status
            });
            let record = YarnRecord::parse(to_raw_value(&report).unwrap()).unwrap();
            assert_eq!(is_being_aggregated(&record, now_ms), expected, "{status} at {now_ms}");
        }
    }
}
