//! Compares the archive with an independent witness: the applications that YARN has run.
//!
//! A comparison of sources cannot notice a log that was written somewhere else, or never written. YARN can.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, ensure};
use archive::Location;
use archive::external::{self, Content};
use chrono::Utc;
use futures::{StreamExt, TryStreamExt, stream};
use incidents::{Incident, IncidentLog, Kind};
use monitor::yarn::{self, Application, Summary};
use shipper::Origin;
use store::Store;
use tokio::time::Instant;
use web::TABLES;

use super::require_lasting;
use super::scope::Scope;
use crate::applications::Applications;
use crate::checklist::Checklist;
use crate::sources::EVENT_LOG_FOLDER;
use crate::terminal::count;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const PARALLEL_WRITES: usize = 16;
/// By default YARN gives up on an aggregation after this long. A restarted ResourceManager has forgotten how those
/// of older applications went, and shows them as not started.
const AGGREGATION_TIMEOUT_MS: i64 = 600_000;

/// Every application that YARN is known to have had, by id.
pub struct Witnessed {
    cluster: Location,
    applications: BTreeMap<String, Summary>,
}

/// Sees that the archive has YARN's record of each application. Returns `None` where there is no YARN to ask.
pub async fn ask_yarn(list: &mut Checklist, scope: &Scope) -> Option<Witnessed> {
    let first = scope.resourcemanagers.first()?;
    let witnessed = async {
        let cluster = scope.cluster.clone().context("name this cluster with --cluster")?;
        let applications = match find_active(scope).await? {
            Some((active, known)) => {
                let known = check_aggregation(list, scope, active, known, &cluster).await?;
                await_records(list, scope, active, &known).await?
            }
            None => {
                let recorded = read_records(scope, first).await?;
                let absence = format!("no active ResourceManager is at {}", first.resourcemanager);
                // Records show that an agent elsewhere watches it, and `verify` fails on that node.
                ensure!(
                    !recorded.is_empty() || crate::sources::resourcemanagers().is_empty(),
                    "{absence}, and the archive has none of its applications; start it, so that howdah can ask what has run"
                );
                list.remark(&format!("YARN: {absence}; verify its node too"));
                recorded
            }
        };
        anyhow::Ok(Witnessed { cluster, applications })
    };
    witnessed.await.inspect_err(|error| list.fail(&format!("YARN: {error}"))).ok()
}

/// The active ResourceManager and its applications. The others may be standbys, or down.
async fn find_active(scope: &Scope) -> anyhow::Result<Option<(&Applications, Vec<Application>)>> {
    let mut failure = None;
    for candidate in &scope.resourcemanagers {
        match candidate.client(&scope.access, &scope.data_dir)?.all_applications().await {
            Ok(Some(known)) => return Ok(Some((candidate, known))),
            Ok(None) => {}
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    failure.map_or(Ok(None), |error| Err(error.into()))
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
            missing @ [first, ..] if Instant::now() >= deadline => list.fail(&format!(
                "the archive lacks {} of YARN, such as {}; check `status` on the ResourceManager's host",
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

/// Waits until YARN has aggregated the container logs of each application. Returns the applications as they are then.
async fn check_aggregation(
    list: &mut Checklist,
    scope: &Scope,
    active: &Applications,
    mut known: Vec<Application>,
    cluster: &Location,
) -> anyhow::Result<Vec<Application>> {
    let ships_own_logs = scope.has_source(|origin| matches!(origin, Origin::Rotating(_)));
    let is_aggregated = scope.has_source(|origin| matches!(origin, Origin::Aggregated(_)))
        || scope.external.iter().any(|directory| directory.content == Content::AggregatedLogs);
    if !is_aggregated {
        if scope.expects_container_logs && !ships_own_logs && known.iter().any(|each| has_run(&each.summary)) {
            list.remark("YARN: container logs are not kept; turn log aggregation on, or name their directory in logs");
        }
        return Ok(known);
    }
    let deadline = Instant::now() + scope.patience;
    while known.iter().any(is_being_aggregated) && Instant::now() < deadline {
        tokio::time::sleep(POLL_INTERVAL).await;
        let again = active.client(&scope.access, &scope.data_dir)?.all_applications().await?;
        known = again.context("the ResourceManager is no longer active; try again")?;
    }
    let mut losses = Vec::new();
    for application in &known {
        let id = &application.summary.id;
        if is_being_aggregated(application) {
            list.fail(&format!("YARN is still aggregating the container logs of {id}; try again in a minute"));
        } else if !application.summary.has_ended() && has_run(&application.summary) && !ships_own_logs {
            list.fail(&format!(
                "{id} is running, and YARN aggregates its container logs only at its end; stop it first"
            ));
        } else if let Some(status @ ("FAILED" | "TIME_OUT")) = application.field("logAggregationStatus").as_str() {
            let summary = format!("YARN has not aggregated all container logs of {id}, and reports {status}");
            losses.push(Incident::new(Kind::LostLogs, id, "aggregation", summary, Utc::now()));
        }
    }
    record_all(&IncidentLog::of_cluster(cluster, &scope.access)?, &losses).await?;
    Ok(known)
}

impl Witnessed {
    /// Records an incident for each Spark application that has no event log, and resolves those whose log has come.
    pub async fn check_event_logs(self, list: &mut Checklist, scope: &Scope) -> anyhow::Result<()> {
        let is_spark = |summary: &&Summary| summary.application_type.to_lowercase().contains("spark");
        let (mut expected, never_run): (Vec<&Summary>, Vec<&Summary>) =
            self.applications.values().filter(is_spark).partition(|summary| has_run(summary));
        if let [first, ..] = never_run[..] {
            let number = count(never_run.len(), "application");
            list.remark(&format!(
                "Spark: no event log is expected of {number} that YARN has not run, such as {}",
                first.id
            ));
        }
        if expected.is_empty() {
            return Ok(());
        }
        if !scope.expects_event_logs {
            list.remark("Spark: event logs are not looked for, since spark-logs is none");
            return Ok(());
        }
        let retention = Store::retention_of(&*scope.access.storage(&self.cluster.join(TABLES))?).await?;
        if let Some(horizon_ms) = retention.log_horizon_ms(Utc::now().timestamp_millis()) {
            expected.retain(|summary| !summary.has_ended() || summary.finished_time >= horizon_ms);
        }

        let incidents = IncidentLog::of_cluster(&self.cluster, &scope.access)?;
        let open = incidents.open_incidents().await?;
        let mut named = incidents.accepted_ids().await?;
        named.extend(open.iter().map(|incident| incident.id.clone()));
        // Another node may be shipping the log at this moment.
        let deadline = Instant::now() + scope.patience;
        let (logged, missing) = loop {
            let logged = self.ids_with_a_log(scope).await?;
            let missing = expected.iter().filter(|summary| !logged.contains(&summary.id));
            let missing: Vec<Incident> = missing.map(|summary| missing_event_log(summary)).collect();
            if missing.iter().all(|incident| named.contains(&incident.id)) || Instant::now() >= deadline {
                break (logged, missing);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        };

        for incident in open.iter().filter(|open| open.kind == Kind::MissingEventLog && logged.contains(&open.subject))
        {
            incidents.resolve(&incident.id).await?;
        }
        let found = expected.len() - missing.len();
        let line = format!(
            "Spark: the archive has the event log of {found} of the {} that YARN ran",
            count(expected.len(), "application")
        );
        if missing.is_empty() {
            list.pass(&line);
        } else {
            list.remark(&line);
        }
        let news: Vec<Incident> = missing.into_iter().filter(|incident| !named.contains(&incident.id)).collect();
        record_all(&incidents, &news).await
    }

    async fn ids_with_a_log(&self, scope: &Scope) -> anyhow::Result<BTreeSet<String>> {
        let mut directories = external::list(&scope.access, &self.cluster, Content::EventLogs).await?;
        directories.push(self.cluster.join(EVENT_LOG_FOLDER));
        let mut ids = BTreeSet::new();
        for directory in &directories {
            let objects = scope.access.storage(directory)?.list("", "").await?;
            let logs = objects.iter().filter(|object| object.len > 0);
            ids.extend(logs.filter_map(|object| application_of(&object.key)));
        }
        Ok(ids)
    }
}

/// The error names the first incident, since the operator would not hear of it otherwise.
async fn record_all(incidents: &IncidentLog, all: &[Incident]) -> anyhow::Result<()> {
    let record = async |incident: &Incident| {
        let recorded = incidents.record(incident).await;
        recorded.map_err(|error| anyhow::anyhow!("{}, and that cannot be recorded: {error}", incident.summary))
    };
    stream::iter(all).map(record).buffer_unordered(PARALLEL_WRITES).try_collect().await
}

fn missing_event_log(application: &Summary) -> Incident {
    let Summary { id, user, .. } = application;
    let summary = format!(
        "YARN ran the Spark application {id} for {user}, and the archive has no event log of it; check the job's \
         spark.eventLog.enabled and spark.eventLog.dir"
    );
    Incident::new(Kind::MissingEventLog, id, "", summary, Utc::now())
}

/// Hadoop 2 reports no time of launch, so the use of resources counts too.
fn has_run(summary: &Summary) -> bool {
    match summary.state.as_str() {
        "NEW" | "NEW_SAVING" | "SUBMITTED" | "ACCEPTED" => false,
        "FAILED" | "KILLED" => summary.launch_time > 0 || summary.memory_seconds > 0,
        _ => true,
    }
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

/// The id of the YARN application whose events are at `key`. Spark names a log, or each part of a rolling one, after it.
fn application_of(key: &str) -> Option<String> {
    let name = key.rsplit('/').next()?;
    if key.split('/').any(|part| part.starts_with('.')) || name.starts_with("appstatus_") {
        return None;
    }
    let (_, rest) = name.split_once("application_")?;
    let (started, rest) = rest.split_once('_')?;
    let number = rest.split(|letter: char| !letter.is_ascii_digit()).next()?;
    Some(format!("application_{started}_{number}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_events_count_as_an_applications_log() {
        let id = "application_17_0042";
        for (key, is_log) in [
            ("application_17_0042", true),
            ("application_17_0042_2.zstd.inprogress", true),
            ("eventlog_v2_application_17_0042_1/events_3_application_17_0042_1.lz4", true),
            ("application_17_00420", false),
            ("eventlog_v2_application_17_0042/appstatus_application_17_0042", false),
            (".howdah/replaced/application_17_0042", false),
            ("local-17", false),
        ] {
            assert_eq!(application_of(key).as_deref() == Some(id), is_log, "{key}");
        }
    }
}
