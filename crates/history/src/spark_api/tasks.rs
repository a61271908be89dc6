//! Tasks, one by one and as quantiles.

use serde_json::{Value, json};

use super::{Query, Reply, bad_value, date, list, nest, object};
use crate::events::Accumulator;
use crate::{Application, Error, Stage, Task, TaskMetric, TaskStatus};

pub(super) const STATUSES: [&str; 5] = ["RUNNING", "SUCCESS", "FAILED", "KILLED", "UNKNOWN"];
const MAX_QUANTILES: usize = 1001;

/// In ascending order.
#[derive(Clone)]
pub(super) struct Quantiles(pub Vec<f64>);

type Measure = Box<dyn Fn(&Task) -> Option<i64>>;

impl Quantiles {
    pub fn parse(query: &Query, default: &str) -> Result<Self, Error> {
        let text = query.get("quantiles").unwrap_or(default);
        let parsed = text.split(',').map(|part| part.trim().parse().ok().filter(|share| (0.0..=1.0).contains(share)));
        let shares = parsed.collect::<Option<Vec<f64>>>().filter(|shares| shares.len() <= MAX_QUANTILES);
        let mut shares = shares.ok_or_else(|| bad_value("quantiles", text))?;
        shares.sort_by(f64::total_cmp);
        Ok(Self(shares))
    }

    /// Among the first `len` of `sorted`.
    #[expect(clippy::cast_sign_loss, reason = "a share is not negative")]
    pub fn of(&self, sorted: &[i64], len: usize) -> Value {
        let at = |share: &f64| sorted.get(((share * len as f64) as usize).min(len.saturating_sub(1)));
        self.0.iter().map(|share| at(share).map_or(0.0, |value| *value as f64)).collect()
    }
}

pub(super) fn page<'a>(application: &'a Application, stage: &'a Stage, query: &Query) -> Result<Reply<'a>, Error> {
    let (offset, len, wanted) =
        (query.parsed("offset", 0_usize)?, query.parsed("length", 20)?, query.choices("status", &STATUSES)?);
    let is_descending = match &*query.get("sortBy").unwrap_or("ID").to_uppercase() {
        "ID" => None,
        "RUNTIME" | "INCREASING_RUNTIME" => Some(false),
        "-RUNTIME" | "DECREASING_RUNTIME" => Some(true),
        other => return Err(bad_value("sortBy", other)),
    };
    // Spark sorts tasks that have not succeeded below zero.
    let rank = |task: &Task| match (is_descending, task.status, task.figures[TaskMetric::RunTime]) {
        (None, ..) => 0,
        (_, TaskStatus::Succeeded, run_ms) => run_ms,
        (.., run_ms) => !run_ms,
    };
    let rank = |task: &Task| wanted.allow(task.status.name()).then(|| rank(task));
    let page = offset..offset.saturating_add(len);
    let (tasks, _) = stage.task_page(application.summary.last_event_ms, &rank, is_descending == Some(true), page);
    Ok(list(tasks.map(|each| task(application, &each))))
}

pub(super) fn task(application: &Application, task: &Task) -> Value {
    let mut figures = Value::Null;
    if task.has_ended() {
        TaskMetric::ALL
            .iter()
            .for_each(|figure| nest(&mut figures, figure.api_names().0, task.figures[*figure].into()));
    }
    let mut json = json!({
        "taskId": task.id,
        "index": task.index,
        "attempt": task.attempt,
        "partitionId": task.partition,
        "launchTime": date(task.launch_ms),
        "resultFetchStart": (task.fetch_ms > 0).then(|| date(task.fetch_ms)),
        "duration": task.duration_ms,
        "executorId": task.executor,
        "host": task.host,
        "status": task.status.name(),
        "taskLocality": task.locality,
        "speculative": task.is_speculative,
        "accumulatorUpdates": accumulators(&task.accumulators),
        "errorMessage": task.error,
        "executorLogs": application.executors.get(task.executor).map_or(json!({}), |executor| json!(executor.info.logs)),
        "schedulerDelay": task.scheduler_delay_ms(),
        "gettingResultTime": task.fetch_time_ms(),
    });
    json["taskMetrics"] = figures;
    object(json)
}

pub(super) fn accumulators(accumulators: &[Accumulator]) -> Value {
    accumulators.iter().map(|accumulator| object(json!(accumulator))).collect()
}

/// `None` if no task has succeeded.
pub(super) fn summary(application: &Application, stage: &Stage, quantiles: &Quantiles) -> Option<Value> {
    let (mut paths, mut measures) = (Vec::<String>::new(), Vec::<Measure>::new());
    let mut add = |path: &str, measure: Box<dyn Fn(&Task) -> i64>| {
        paths.push(path.to_owned());
        measures.push(Box::new(move |task| (task.status == TaskStatus::Succeeded).then(|| measure(task))));
    };
    for figure in TaskMetric::ALL {
        let path = match figure {
            TaskMetric::LocalBytes => continue,
            TaskMetric::ShuffleRecordsRead => "shuffleReadMetrics.readRecords",
            TaskMetric::ShuffleBytesWritten => "shuffleWriteMetrics.writeBytes",
            TaskMetric::ShuffleRecordsWritten => "shuffleWriteMetrics.writeRecords",
            _ => &figure.api_names().0.replace("PushReadMetrics", "PushReadMetricsDist"),
        };
        add(path, Box::new(move |task| task.figures[figure]));
    }
    add("shuffleReadMetrics.readBytes", Box::new(|task| task.figures.shuffle_bytes_read()));
    let blocks =
        |task: &Task| task.figures[TaskMetric::LocalBlocks].saturating_add(task.figures[TaskMetric::RemoteBlocks]);
    add("shuffleReadMetrics.totalBlocksFetched", Box::new(blocks));
    // Spark takes these three of all tasks, at the ranks that the successful ones give.
    paths.extend(["duration", "schedulerDelay", "gettingResultTime"].map(str::to_owned));
    measures.push(Box::new(|task| Some(task.duration_ms)));
    measures.push(Box::new(|task| task.has_ended().then(|| task.scheduler_delay_ms())));
    measures.push(Box::new(|task| task.has_ended().then(|| task.fetch_time_ms())));

    let (mut json, mut succeeded) = (json!({ "quantiles": quantiles.0 }), None);
    stage.visit_sorted(application.summary.last_event_ms, &measures, |index, values| {
        nest(&mut json, &paths[index], quantiles.of(values, *succeeded.get_or_insert(values.len())));
    });
    (succeeded > Some(0)).then_some(json)
}
