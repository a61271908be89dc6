//! Adds up what tasks and the driver reported for each metric of a plan, as Spark's `SQLAppStatusListener` does.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::format;
use crate::model::{Application, MAX_SORTED_VALUES, SqlExecution, Stage};
use crate::units::number;

/// Each task reports only the few metrics of its own stage, so a pass holds far fewer values than this.
const MAX_TASKS_TIMES_METRICS: usize = 4 * MAX_SORTED_VALUES;
const SPREAD_HEADING: &str = "(min, med, max (stageId: taskId))";

/// What has been reported for one metric.
#[derive(Default)]
struct Reports {
    /// A value for each task that has reported, and the driver's values.
    values: Vec<i64>,
    /// How many other tasks were planned in the stages that report the metric. Spark counts each as a zero.
    silent_tasks: usize,
    /// The task with the largest value. It is `None` if the driver has reported a larger one.
    largest: Option<Largest>,
}

#[derive(Clone, Copy)]
struct Largest {
    value: i64,
    stage_key: (i32, i32),
    task_id: u64,
}

/// Returns the formatted value of each metric that has one. Both maps have the metric's accumulator id as their key.
pub(super) fn aggregate(
    application: &Application,
    execution: &SqlExecution,
    metric_types: BTreeMap<u64, &str>,
) -> HashMap<u64, String> {
    let stages = stages_of(application, execution);
    let task_count: usize = stages.iter().map(|(stage, _)| stage.counts.started as usize).sum();
    // The metrics of a large execution are gathered in several passes, so that memory stays bounded.
    let metrics_per_pass = (MAX_TASKS_TIMES_METRICS / task_count.max(1)).max(1);

    let mut formatted = HashMap::new();
    for metric_types in Vec::from_iter(metric_types).chunks(metrics_per_pass) {
        let mut by_id: HashMap<u64, Reports> = metric_types.iter().map(|(id, _)| (*id, Reports::default())).collect();
        for (stage, planned_tasks) in &stages {
            add_stage(&mut by_id, stage, *planned_tasks);
        }
        for (id, value) in &execution.driver_updates {
            if let Some(reports) = by_id.get_mut(id) {
                reports.values.push(*value);
                reports.largest.take_if(|largest| *value > largest.value);
            }
        }
        for (id, metric_type) in metric_types {
            if let Some(reports) = by_id.remove(id).filter(|reports| !reports.values.is_empty()) {
                formatted.insert(*id, reports.format(metric_type));
            }
        }
    }
    formatted
}

/// Returns the last attempt of each of the execution's stages, with the number of tasks that its first one planned.
fn stages_of<'a>(application: &'a Application, execution: &SqlExecution) -> Vec<(&'a Stage, usize)> {
    let jobs = execution.jobs.iter().filter_map(|id| application.jobs.get(id));
    let stage_ids: BTreeSet<i32> = jobs.flat_map(|job| job.stages.iter().copied()).collect();
    let last_attempt = |id| {
        let planned_tasks = application.attempts(id).next()?.planned_tasks();
        Some((application.attempts(id).next_back()?, planned_tasks as usize))
    };
    stage_ids.into_iter().filter_map(last_attempt).collect()
}

/// Adds one value for each task of `stage` to the metrics in `by_id`. A later attempt of a task replaces the value of
/// an earlier one, unless the earlier one succeeded.
fn add_stage(by_id: &mut HashMap<u64, Reports>, stage: &Stage, planned_tasks: usize) {
    // Where this stage's values begin among those of each metric.
    let mut starts = HashMap::new();
    // Where each task's value lies after that start, by the task's index. Tasks are numbered as they report, so that
    // a stage that planned many and ran few takes little memory.
    let mut task_offsets = HashMap::new();
    let mut succeeded = HashSet::new();
    for updates in stage.sql_updates() {
        if updates.task_index as usize >= planned_tasks || succeeded.contains(&updates.task_index) {
            continue;
        }
        let next_offset = task_offsets.len();
        let task_offset = *task_offsets.entry(updates.task_index).or_insert(next_offset);
        for (id, value) in updates.values {
            let Some(reports) = by_id.get_mut(&id) else { continue };
            let position = *starts.entry(id).or_insert(reports.values.len()) + task_offset;
            if reports.values.len() <= position {
                reports.values.resize(position + 1, 0);
            }
            reports.values[position] = value;
            if reports.largest.is_none_or(|largest| value > largest.value) {
                reports.largest = Some(Largest { value, stage_key: stage.key(), task_id: updates.task_id });
            }
        }
        if updates.has_succeeded {
            succeeded.insert(updates.task_index);
        }
    }
    for (id, start) in starts {
        if let Some(reports) = by_id.get_mut(&id) {
            reports.silent_tasks += planned_tasks - (reports.values.len() - start);
        }
    }
}

impl Reports {
    fn format(mut self, metric_type: &str) -> String {
        let format_value: fn(i64) -> String = match metric_type {
            "average" => format::tenths,
            "size" => format::size,
            "timing" => format::duration,
            "nsTiming" => |ns| format::duration(ns / 1_000_000),
            // Besides `sum`, these are the types that data sources define. Only a source's own classes know how to
            // combine them, but those that come with Spark are sums.
            _ => return number(self.sum()),
        };
        // A negative size or time means that the task measured none, and so does an average of zero.
        let is_average = metric_type == "average";
        self.values.retain(|value| if is_average { *value > 0 } else { *value >= 0 });
        self.values.sort_unstable();
        let zeros = if is_average { 0 } else { self.silent_tasks };
        let len = zeros + self.values.len();
        // The zeros sort before all values, and need not be stored.
        let nth = |rank: usize| {
            let value = rank.checked_sub(zeros).and_then(|index| self.values.get(index));
            format_value(value.copied().unwrap_or(0))
        };
        if len <= 1 {
            return nth(0);
        }
        let source_of_max = match self.largest {
            Some(Largest { stage_key: (stage, attempt), task_id, .. }) => {
                format!("stage {stage}.{attempt}: task {task_id}")
            }
            None => "driver".to_owned(),
        };
        let spread = format!("({}, {}, {} ({source_of_max}))", nth(0), nth(len / 2), nth(len - 1));
        if is_average {
            format!("{SPREAD_HEADING}:\n{spread}")
        } else {
            format!("total {SPREAD_HEADING}\n{} {spread}", format_value(self.sum()))
        }
    }

    /// The sum wraps around, as Java's does.
    fn sum(&self) -> i64 {
        self.values.iter().copied().fold(0, i64::wrapping_add)
    }
}
