//! Stages.

use std::collections::BTreeMap;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use super::tasks::{self, Quantiles, STATUSES};
use super::{Choices, Query, Reply, date, list, nest, object, one, peaks, unknown};
use crate::figures::PEAK_NAMES;
use crate::{Application, Error, ExecutorStageSummary, Stage, TaskCounts, TaskMetric};

#[derive(Clone)]
struct Options {
    has_details: bool,
    task_statuses: Choices,
    /// Set if summaries are asked for.
    quantiles: Option<Quantiles>,
}

struct View<'a>(&'a Application, &'a Stage, Options);

struct TasksById<'a>(&'a View<'a>);

pub(super) fn answer<'a>(application: &'a Application, path: &[&str], query: &Query) -> Result<Reply<'a>, Error> {
    let options = Options {
        has_details: query.parsed("details", !path.is_empty())?,
        task_statuses: query.choices("taskStatus", &STATUSES)?,
        quantiles: query
            .parsed("withSummaries", false)?
            .then(|| Quantiles::parse(query, "0,0.25,0.5,0.75,1"))
            .transpose()?,
    };
    let Some((id, rest)) = path.split_first() else {
        let wanted = query.choices("status", &["ACTIVE", "COMPLETE", "FAILED", "PENDING", "SKIPPED"])?;
        let stages = application.stages.values().rev().filter(move |stage| wanted.allow(stage.status.name()));
        return Ok(list(
            stages.map(move |stage| View(application, stage, options.clone())).filter(View::has_wanted_tasks),
        ));
    };
    let attempts: Vec<&Stage> = id.parse().into_iter().flat_map(|id| application.attempts(id)).collect();
    if attempts.is_empty() {
        return Err(unknown("stage", id));
    }
    let Some((attempt, rest)) = rest.split_first() else {
        return Ok(list(attempts.into_iter().map(move |stage| View(application, stage, options.clone()))));
    };
    let stage = attempts.into_iter().find(|stage| attempt.parse() == Ok(stage.key().1));
    let stage = stage.ok_or_else(|| unknown(&format!("attempt for stage {id}"), attempt))?;
    match rest {
        [] => Ok(one(View(application, stage, options))),
        ["taskList"] => tasks::page(application, stage, query),
        ["taskSummary"] => tasks::summary(application, stage, &Quantiles::parse(query, "0.05,0.25,0.5,0.75,0.95")?)
            .map(one)
            .ok_or_else(|| Error::Unknown(format!("No tasks reported metrics for {id} / {attempt} yet."))),
        _ => Err(unknown("resource", &rest.join("/"))),
    }
}

impl View<'_> {
    fn has_wanted_tasks(&self) -> bool {
        let Self(_, stage, options) = self;
        let TaskCounts { active, succeeded, failed, killed, .. } = stage.counts;
        let unknown = [active, succeeded, failed, killed].into_iter().fold(stage.planned_tasks(), u32::saturating_sub);
        let mut amounts = STATUSES.iter().zip([active, succeeded, failed, killed, unknown]);
        !options.has_details
            || options.task_statuses.0.is_empty()
            || amounts.any(|(name, tasks)| tasks > 0 && options.task_statuses.allow(name))
    }

    fn json(&self) -> Value {
        let Self(application, stage, options) = self;
        let (info, counts) = (&stage.info, &stage.counts);
        let mut json = json!({
            "status": stage.status.name(),
            "stageId": info.id,
            "attemptId": info.attempt,
            "numTasks": info.tasks,
            "numActiveTasks": counts.active,
            "numCompleteTasks": counts.succeeded,
            "numFailedTasks": counts.failed,
            "numKilledTasks": counts.killed,
            "numCompletedIndices": stage.succeeded.len(),
            "submissionTime": info.start_ms.map(date),
            "firstTaskLaunchedTime": stage.first_launch_ms.map(date),
            "completionTime": info.end_ms.map(date),
            "failureReason": info.failure,
            "shuffleReadBytes": stage.figures.shuffle_bytes_read(),
            "name": info.name,
            "description": stage.description,
            "details": info.details,
            "schedulingPool": stage.pool.as_deref().unwrap_or("default"),
            "rddIds": info.rdds.iter().map(|rdd| rdd.id).collect::<Vec<_>>(),
            "accumulatorUpdates": tasks::accumulators(&info.accumulators.own),
            "killedTasksSummary": counts.kill_reasons,
            "resourceProfileId": info.profile,
            "peakExecutorMetrics": peaks(stage.peaks.as_ref()),
            "isShufflePushEnabled": info.pushes_shuffle,
            "shuffleMergersCount": info.mergers,
        });
        TaskMetric::ALL.iter().for_each(|figure| json[figure.api_names().1] = stage.figures[*figure].into());
        if options.has_details {
            json["executorSummary"] =
                json!(stage.shares.iter().map(|(id, each)| (id, share(each))).collect::<BTreeMap<_, _>>());
            if let TaskCounts { started: started @ 1.., active, succeeded, failed, killed, .. } = stage.speculative {
                json["speculationSummary"] = json!({
                    "numTasks": started, "numActiveTasks": active, "numCompletedTasks": succeeded, "numFailedTasks": failed, "numKilledTasks": killed,
                });
            }
        }
        if let Some(quantiles) = &options.quantiles {
            json["taskMetricsDistributions"] = json!(tasks::summary(application, stage, quantiles));
            json["executorMetricsDistributions"] =
                json!((!stage.shares.is_empty()).then(|| spread_of_shares(stage, quantiles)));
        }
        object(json)
    }
}

fn amounts(
    ExecutorStageSummary { counts, task_time_ms, figures, .. }: &ExecutorStageSummary,
) -> [(&'static str, i64); 14] {
    [
        ("taskTime", *task_time_ms),
        ("failedTasks", counts.failed.into()),
        ("succeededTasks", counts.succeeded.into()),
        ("killedTasks", counts.killed.into()),
        ("inputBytes", figures[TaskMetric::InputBytes]),
        ("inputRecords", figures[TaskMetric::InputRecords]),
        ("outputBytes", figures[TaskMetric::OutputBytes]),
        ("outputRecords", figures[TaskMetric::OutputRecords]),
        ("shuffleRead", figures.shuffle_bytes_read()),
        ("shuffleReadRecords", figures[TaskMetric::ShuffleRecordsRead]),
        ("shuffleWrite", figures[TaskMetric::ShuffleBytesWritten]),
        ("shuffleWriteRecords", figures[TaskMetric::ShuffleRecordsWritten]),
        ("memoryBytesSpilled", figures[TaskMetric::MemorySpilled]),
        ("diskBytesSpilled", figures[TaskMetric::DiskSpilled]),
    ]
}

fn share(share: &ExecutorStageSummary) -> Value {
    let is_excluded = share.is_excluded;
    let mut json = json!({ "isBlacklistedForStage": is_excluded, "isExcludedForStage": is_excluded, "peakMemoryMetrics": peaks(share.peaks.as_ref()) });
    amounts(share).iter().for_each(|(name, amount)| json[name] = (*amount).into());
    object(json)
}

fn spread_of_shares(stage: &Stage, quantiles: &Quantiles) -> Value {
    let mut columns: BTreeMap<String, Vec<i64>> =
        PEAK_NAMES.iter().map(|name| (format!("peakMemoryMetrics.{name}"), Vec::new())).collect();
    for share in stage.shares.values() {
        let peaks = share.peaks.iter().flat_map(|peaks| PEAK_NAMES.iter().zip(peaks.0));
        let named = peaks.map(|(name, peak)| (format!("peakMemoryMetrics.{name}"), peak));
        named
            .chain(amounts(share).map(|(name, amount)| (name.to_owned(), amount)))
            .for_each(|(path, value)| columns.entry(path).or_default().push(value));
    }
    let mut json = json!({ "quantiles": quantiles.0 });
    for (path, mut values) in columns {
        values.sort_unstable();
        nest(&mut json, &path, quantiles.of(&values, values.len()));
    }
    json
}

impl Serialize for View<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (json, mut fields) = (self.json(), to.serialize_map(None)?);
        json.as_object().into_iter().flatten().try_for_each(|(name, value)| fields.serialize_entry(name, value))?;
        if self.2.has_details {
            fields.serialize_entry("tasks", &TasksById(self))?;
        }
        fields.end()
    }
}

impl Serialize for TasksById<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let View(application, stage, options) = self.0;
        let wanted = stage
            .tasks(application.summary.last_event_ms)
            .filter(|task| options.task_statuses.allow(task.status.name()));
        to.collect_map(wanted.map(|task| (task.id, tasks::task(application, &task))))
    }
}
