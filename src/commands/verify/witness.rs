//! Sees that the archive has the logs of each application that YARN has run.
//!
//! A comparison of sources cannot notice a log that was written somewhere else, or never written. YARN is an
//! independent witness that there should be one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use archive::external::{self, Content};
use archive::{Location, Object};
use chrono::Utc;
use container_logs::Aggregated;
use futures::{StreamExt, TryStreamExt, stream};
use incidents::{Incident, IncidentLog, Kind};
use monitor::yarn::Summary;
use shipper::Origin;
use store::Store;
use tokio::time::Instant;
use web::TABLES;

use super::scope::Scope;
use crate::checklist::Checklist;
use crate::sources::{self, EVENT_LOG_FOLDER};
use crate::terminal::count;

pub const POLL_INTERVAL: Duration = Duration::from_secs(1);
const PARALLEL_WRITES: usize = 16;

/// Every application that YARN is known to have had.
pub struct Witnessed {
    pub cluster: Location,
    /// By id.
    pub applications: BTreeMap<String, Summary>,
    /// The ids of those that the ResourceManager still lists.
    pub listed: BTreeSet<String>,
    /// The ids of those whose aggregation YARN itself reports as unfinished or failed, which is told already.
    pub unaggregated: BTreeSet<String>,
}

/// One kind of log that applications should have.
struct Expectation<'a> {
    /// Such as "Spark: the archive has the event log".
    claim: &'a str,
    applications: Vec<&'a Summary>,
    directories: Vec<Location>,
    /// The id of the application that the object at a key belongs to.
    application_of: fn(&str) -> Option<String>,
    incident: fn(&Summary) -> Incident,
}

impl Witnessed {
    pub async fn check(&self, list: &mut Checklist, scope: &Scope) {
        let checked = self.check_event_logs(list, scope).await;
        checked.unwrap_or_else(|error| list.fail(&format!("Spark: {error}")));
        let checked = self.check_container_logs(list, scope).await;
        checked.unwrap_or_else(|error| list.fail(&format!("YARN: {error}")));
    }

    async fn check_event_logs(&self, list: &mut Checklist, scope: &Scope) -> anyhow::Result<()> {
        let is_spark = |summary: &&Summary| summary.application_type.to_lowercase().contains("spark");
        let (applications, never_run): (Vec<&Summary>, Vec<&Summary>) =
            self.applications.values().filter(is_spark).partition(|summary| has_run(summary));
        if let [Summary { id, .. }, ..] = never_run[..] {
            let number = count(never_run.len(), "application");
            list.remark(&format!("Spark: no event log is expected of {number} that YARN has not run, such as {id}"));
        }
        if applications.is_empty() {
            return Ok(());
        }
        if !scope.expects_event_logs {
            list.remark("Spark: event logs are not looked for, since spark-logs is none");
            return Ok(());
        }
        let mut directories = vec![self.cluster.join(EVENT_LOG_FOLDER)];
        for directory in external::list(&scope.access, &self.cluster, Content::EventLogs).await? {
            // It may be one that Spark used long ago. Any log that was there is named below.
            match scope.access.storage(&directory)?.folders().await {
                Ok(_) => directories.push(directory),
                Err(error) => list.remark(&format!("Spark: {error}")),
            }
        }
        let expectation = Expectation {
            claim: "Spark: the archive has the event log",
            applications,
            directories,
            application_of: owner_of_events,
            incident: missing_event_log,
        };
        self.require(list, scope, expectation).await
    }

    async fn check_container_logs(&self, list: &mut Checklist, scope: &Scope) -> anyhow::Result<()> {
        if !scope.has_source(|origin| matches!(origin, Origin::Aggregated(_))) || scope.ships_container_logs() {
            return Ok(());
        }
        if !sources::aggregates_every_container() {
            list.remark("YARN: its policy aggregates only some containers, so no application is expected to have logs");
            return Ok(());
        }
        // Applications that YARN has forgotten may have ended before these logs were first shipped.
        let folder = self.cluster.join(Aggregated::FOLDER);
        let first_shipped_ms = scope.access.storage(&folder)?.list("", "").await?.iter().map(Object::modified_ms).min();
        let is_expected = |summary: &&Summary| {
            let is_recent = first_shipped_ms.is_some_and(|first_ms| summary.finished_time > first_ms);
            summary.has_ended()
                && has_run(summary)
                && (is_recent || self.listed.contains(&summary.id))
                && !self.unaggregated.contains(&summary.id)
        };
        let expectation = Expectation {
            claim: "YARN: the archive has container logs",
            applications: self.applications.values().filter(is_expected).collect(),
            directories: vec![folder],
            application_of: owner_of_aggregated,
            incident: missing_container_logs,
        };
        self.require(list, scope, expectation).await
    }

    /// Records an incident for each application that lacks its log, and resolves those whose log has come.
    async fn require(&self, list: &mut Checklist, scope: &Scope, expectation: Expectation<'_>) -> anyhow::Result<()> {
        let Expectation { claim, mut applications, directories, application_of, incident } = expectation;
        let retention = Store::retention_of(&*scope.access.storage(&self.cluster.join(TABLES))?).await?;
        if let Some(horizon_ms) = retention.log_horizon_ms(Utc::now().timestamp_millis()) {
            applications.retain(|summary| !summary.has_ended() || summary.finished_time >= horizon_ms);
        }
        if applications.is_empty() {
            return Ok(());
        }
        let incidents = IncidentLog::of_cluster(&self.cluster, &scope.access)?;
        let open: BTreeSet<String> = incidents.open_incidents().await?.into_iter().map(|open| open.id).collect();
        let accepted = incidents.accepted_ids().await?;
        let is_news = |incident: &Incident| !open.contains(&incident.id) && !accepted.contains(&incident.id);

        // Another node may be shipping the log at this moment.
        let deadline = Instant::now() + scope.patience;
        let (found, missing): (Vec<Incident>, Vec<Incident>) = loop {
            let mut ids = BTreeSet::new();
            for directory in &directories {
                let objects = scope.access.storage(directory)?.list("", "").await?;
                let is_log =
                    |object: &&Object| object.len > 0 && !object.key.split('/').any(|part| part.starts_with('.'));
                ids.extend(objects.iter().filter(is_log).filter_map(|object| application_of(&object.key)));
            }
            let all = applications.iter().map(|summary| incident(summary));
            let (found, missing): (Vec<_>, Vec<_>) = all.partition(|incident| ids.contains(&incident.subject));
            if !missing.iter().any(is_news) || Instant::now() >= deadline {
                break (found, missing);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        };

        for mended in found.iter().filter(|incident| open.contains(&incident.id)) {
            incidents.resolve(&mended.id).await?;
        }
        let line =
            format!("{claim} of {} of the {} that YARN ran", found.len(), count(applications.len(), "application"));
        if missing.is_empty() {
            list.pass(&line);
        } else {
            list.remark(&line);
        }
        record_all(&incidents, &missing.into_iter().filter(is_news).collect::<Vec<_>>()).await
    }
}

/// An error names the incident, since the operator would not hear of it otherwise.
pub async fn record_all(incidents: &IncidentLog, all: &[Incident]) -> anyhow::Result<()> {
    let record = async |incident: &Incident| {
        let recorded = incidents.record(incident).await;
        recorded.map_err(|error| anyhow::anyhow!("{}, and that cannot be recorded: {error}", incident.summary))
    };
    stream::iter(all).map(record).buffer_unordered(PARALLEL_WRITES).try_collect().await
}

/// Hadoop 2 reports no time of launch, so the use of resources counts too.
pub fn has_run(summary: &Summary) -> bool {
    match summary.state.as_str() {
        "NEW" | "NEW_SAVING" | "SUBMITTED" | "ACCEPTED" => false,
        "FAILED" | "KILLED" => summary.launch_time > 0 || summary.memory_seconds > 0,
        _ => true,
    }
}

fn missing_event_log(application: &Summary) -> Incident {
    let Summary { id, user, .. } = application;
    let summary = format!(
        "YARN ran the Spark application {id} for {user}, and the archive has no event log of it; check the job's \
         spark.eventLog.enabled and spark.eventLog.dir"
    );
    Incident::new(Kind::MissingEventLog, id, "", summary, Utc::now())
}

fn missing_container_logs(application: &Summary) -> Incident {
    let Summary { id, user, .. } = application;
    let summary = format!("YARN ran {id} for {user}, and the archive has none of its container logs");
    Incident::new(Kind::LostLogs, id, "missing", summary, Utc::now())
}

/// Spark names a log, or each part of a rolling one, after its application. The marker beside the parts has no events.
fn owner_of_events(key: &str) -> Option<String> {
    let name = key.rsplit('/').next().filter(|name| !name.starts_with("appstatus_"))?;
    let (_, rest) = name.split_once("application_")?;
    let (started, rest) = rest.split_once('_')?;
    let number = rest.split(|letter: char| !letter.is_ascii_digit()).next()?;
    Some(format!("application_{started}_{number}"))
}

/// YARN keeps each node's file in a directory that is named after the application.
fn owner_of_aggregated(key: &str) -> Option<String> {
    key.split('/').rfind(|part| part.starts_with("application_") && !part.contains('.')).map(str::to_owned)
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
            ("local-17", false),
        ] {
            assert_eq!(owner_of_events(key).as_deref() == Some(id), is_log, "{key}");
        }
    }
}
