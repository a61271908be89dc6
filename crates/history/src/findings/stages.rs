//! The rules that look at the tasks of one stage.

use std::collections::BTreeMap;
use std::ops::Range;

use super::finding::{Finding, Subject, length_ms, ratio};
use crate::events::TaskMetric;
use crate::model::{Stage, TaskStatus};
use crate::units::{count, duration, number, size};

/// A stage or a delay that is shorter than this is not worth reporting.
const NOTICEABLE_MS: i64 = 2000;

/// A skewed task has read this many times as much as the median task.
const SKEW_INPUT_RATIO: f64 = 4.0;
/// A skewed task has run this many times as long as the median task.
const SKEW_TIME_RATIO: f64 = 3.0;

const MIN_SPILL_BYTES: i64 = 16 * 1024 * 1024;

/// The share of the tasks' run time from which garbage collection is reported.
const MIN_GC_SHARE: f64 = 0.2;

/// A slow host's median task runs this many times as long as that of the other hosts.
const SLOW_HOST_TIME_RATIO: f64 = 2.0;
/// A host whose median task reads more than this many times as much as that of the others has more work, and is not
/// slow.
const SLOW_HOST_MAX_INPUT_RATIO: f64 = 1.5;
/// The fewest tasks, on the host and on all others together, whose medians are compared.
const SLOW_HOST_MIN_TASKS: usize = 3;

const MIN_TINY_TASKS: usize = 1000;
/// Tasks are tiny if their mean run time is below this.
const TINY_TASK_MS: i64 = 100;

/// A stage that ran for long enough to be looked at.
struct StageRun<'a> {
    stage: &'a Stage,
    time_ms: Range<i64>,
    /// The tasks that succeeded. Others may have stopped early, and would distort the medians.
    tasks: Vec<SucceededTask<'a>>,
}

struct SucceededTask<'a> {
    id: u64,
    host: &'a str,
    work: Work,
}

/// How long a task ran, and how much it read from input and shuffles.
#[derive(Clone, Copy)]
struct Work {
    run_ms: i64,
    bytes: i64,
    records: i64,
}

/// Applies every rule to `stage`. If it is still running, it is judged as of `now_ms`.
pub(super) fn check(stage: &Stage, now_ms: i64) -> Vec<Finding> {
    let Some(time_ms) = stage.time_ms(now_ms).filter(|time_ms| length_ms(time_ms) >= NOTICEABLE_MS) else {
        return Vec::new();
    };
    let tasks = stage.tasks(now_ms).filter(|task| task.status == TaskStatus::Succeeded).map(|task| {
        let metrics = &task.metrics;
        let work =
            Work { run_ms: metrics[TaskMetric::RunTime], bytes: metrics.bytes_read(), records: metrics.records_read() };
        SucceededTask { id: task.id, host: task.host, work }
    });
    let run = StageRun { stage, time_ms, tasks: tasks.collect() };
    [run.skew(), run.spill(), run.garbage_collection(), run.slow_host(), run.tiny_tasks()]
        .into_iter()
        .flatten()
        .collect()
}

impl StageRun<'_> {
    /// Finds a task that held the stage up for a fifth of its time, because it had far more to read than the others.
    fn skew(&self) -> Option<Finding> {
        let slowest_task = self.tasks.iter().max_by_key(|task| task.work.run_ms)?;
        let slowest = slowest_task.work;
        let median = median_work(&self.tasks.iter())?;
        let excess_ms = slowest.run_ms.saturating_sub(median.run_ms);
        if ratio(slowest.run_ms, median.run_ms) < SKEW_TIME_RATIO || excess_ms < NOTICEABLE_MS.max(self.length_ms() / 5)
        {
            return None;
        }
        let input = if ratio(slowest.records, median.records) >= SKEW_INPUT_RATIO {
            format!("{} records against {}", number(slowest.records), number(median.records))
        } else if ratio(slowest.bytes, median.bytes) >= SKEW_INPUT_RATIO {
            format!("{} against {}", size(slowest.bytes), size(median.bytes))
        } else {
            return None;
        };
        let evidence = format!(
            "Task {} ran for {}, and the median task for {}. It read {input}. The stage took {}.",
            slowest_task.id,
            duration(slowest.run_ms),
            duration(median.run_ms),
            duration(self.length_ms())
        );
        let advice = "Find the heavy key, which is often null or a default. Filter it, salt it or handle it apart. \
            For a join, try a broadcast or spark.sql.adaptive.skewJoin.enabled. For input, split the large file.";
        Some(self.finding("Skew", evidence, advice, excess_ms))
    }

    /// Finds a stage that spilled at least a tenth as much to disk as it read.
    fn spill(&self) -> Option<Finding> {
        let metrics = &self.stage.metrics;
        let spilled_bytes = metrics[TaskMetric::DiskSpilled];
        if spilled_bytes < MIN_SPILL_BYTES.max(metrics.bytes_read() / 10) {
            return None;
        }
        let evidence = format!(
            "Tasks lacked memory and wrote {} to disk, which had taken {} in memory.",
            size(spilled_bytes),
            size(metrics[TaskMetric::MemorySpilled]),
        );
        let advice = "Give each task less data or more memory: raise spark.sql.shuffle.partitions or \
            spark.executor.memory, or lower spark.executor.cores.";
        // Spark does not log how long spilling takes, so the cost is a guess.
        Some(self.finding("Spill", evidence, advice, self.length_ms() / 4))
    }

    fn garbage_collection(&self) -> Option<Finding> {
        let gc_ms = self.stage.metrics[TaskMetric::GcTime];
        let run_ms = self.stage.metrics[TaskMetric::RunTime];
        let share = ratio(gc_ms, run_ms).min(1.0);
        if share < MIN_GC_SHARE || gc_ms < NOTICEABLE_MS {
            return None;
        }
        let evidence = format!(
            "Garbage collection took {} of the tasks' {}, which is {:.0} %.",
            duration(gc_ms),
            duration(run_ms),
            share * 100.0
        );
        let advice = "Raise spark.executor.memory, run fewer tasks on each executor, or cache less. \
            Look for code that holds a whole partition in memory.";
        Some(self.finding("Garbage collection", evidence, advice, (self.length_ms() as f64 * share) as i64))
    }

    /// Compares the host whose median task is slowest with all other hosts together.
    fn slow_host(&self) -> Option<Finding> {
        let mut by_host = BTreeMap::<&str, Vec<&SucceededTask>>::new();
        for task in &self.tasks {
            by_host.entry(task.host).or_default().push(task);
        }
        let (host, task_count, on_host) = by_host
            .iter()
            .filter(|(_, tasks)| tasks.len() >= SLOW_HOST_MIN_TASKS)
            .filter_map(|(host, tasks)| Some((*host, tasks.len(), median_work(&tasks.iter().copied())?)))
            .max_by_key(|(_, _, median)| median.run_ms)?;
        if self.tasks.len() - task_count < SLOW_HOST_MIN_TASKS {
            return None;
        }
        let elsewhere = median_work(&self.tasks.iter().filter(|task| task.host != host))?;
        let excess_ms = on_host.run_ms.saturating_sub(elsewhere.run_ms);
        let is_slower = ratio(on_host.run_ms, elsewhere.run_ms) >= SLOW_HOST_TIME_RATIO && excess_ms >= NOTICEABLE_MS;
        let has_same_input = ratio(on_host.bytes, elsewhere.bytes) <= SLOW_HOST_MAX_INPUT_RATIO
            && ratio(on_host.records, elsewhere.records) <= SLOW_HOST_MAX_INPUT_RATIO;
        if !is_slower || !has_same_input {
            return None;
        }
        let evidence = format!(
            "In stage {}, the median of its {} ran for {}. On other hosts it ran for {}, with as much to read.",
            self.stage.label(),
            count(task_count, "task"),
            duration(on_host.run_ms),
            duration(elsewhere.run_ms)
        );
        let advice = "Look at this host's charts for a failing disk, stolen CPU or another tenant. \
            spark.speculation runs its slow tasks again elsewhere.";
        let cost_ms = excess_ms.saturating_mul(i64::from(task_count as u32)).min(self.length_ms() / 2);
        Some(Finding {
            subject: Subject::Host(host.to_owned()),
            ..self.finding("Slow host", evidence, advice, cost_ms)
        })
    }

    /// Finds a stage of many short tasks. It goes by the mean and not the median, because the overhead of short tasks
    /// matters little if a few long ones take most of the time.
    fn tiny_tasks(&self) -> Option<Finding> {
        if self.tasks.len() < MIN_TINY_TASKS {
            return None;
        }
        let run_ms = self.stage.metrics[TaskMetric::RunTime];
        let mean_ms = run_ms / i64::try_from(self.tasks.len()).ok()?;
        if mean_ms >= TINY_TASK_MS {
            return None;
        }
        let summaries = self.stage.executor_summaries.values();
        let task_time_ms = summaries.map(|summary| summary.task_time_ms).fold(0, i64::saturating_add);
        let overhead = 1.0 - ratio(run_ms, task_time_ms).min(1.0);
        let evidence = format!(
            "{} ran for {} on average, and {:.0} % of their time went to scheduling and start-up.",
            count(self.tasks.len(), "task"),
            duration(mean_ms),
            overhead * 100.0
        );
        let advice = "Use fewer partitions: coalesce, lower spark.sql.shuffle.partitions, or merge small input files.";
        Some(self.finding("Tiny tasks", evidence, advice, (self.length_ms() as f64 * overhead) as i64))
    }

    fn length_ms(&self) -> i64 {
        length_ms(&self.time_ms)
    }

    fn finding(&self, kind: &'static str, evidence: String, advice: &'static str, cost_ms: i64) -> Finding {
        let subject = Subject::Stage(self.stage.key());
        Finding { kind, subject, evidence, advice, time_ms: self.time_ms.clone(), cost_ms }
    }
}

/// Returns the median of each measure by itself, or `None` if there are no tasks. Of an even number of values it takes
/// the lower middle one, so that one task of two can stand out.
fn median_work<'a, 'b: 'a>(tasks: &(impl Iterator<Item = &'a SucceededTask<'b>> + Clone)) -> Option<Work> {
    let median = |measure: fn(&Work) -> i64| {
        let mut values: Vec<i64> = tasks.clone().map(|task| measure(&task.work)).collect();
        let middle = values.len().checked_sub(1)? / 2;
        Some(*values.select_nth_unstable(middle).1)
    };
    Some(Work {
        run_ms: median(|work| work.run_ms)?,
        bytes: median(|work| work.bytes)?,
        records: median(|work| work.records)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A stage of 20 s. Each task is its host, its run time and the records that it read.
    fn run<'a>(stage: &'a Stage, tasks: &[(&'a str, i64, i64)]) -> StageRun<'a> {
        let task =
            |(id, &(host, run_ms, records))| SucceededTask { id, host, work: Work { run_ms, bytes: 0, records } };
        StageRun { stage, time_ms: 0..20_000, tasks: (0..).zip(tasks).map(task).collect() }
    }

    #[test]
    fn a_slow_task_is_skewed_only_if_it_read_more_and_held_the_stage_up() {
        let stage = Stage::default();
        for (run_ms, records, is_skewed) in [(5000, 400, true), (5000, 399, false), (4999, 400, false)] {
            let finding = run(&stage, &[("a", 1000, 100), ("a", run_ms, records)]).skew();
            assert_eq!(finding.is_some(), is_skewed, "{run_ms} ms, {records} records");
        }
    }

    #[test]
    fn a_host_is_slow_only_if_enough_tasks_show_it_and_they_read_no_more() {
        let stage = Stage::default();
        let slow_host = |slow: (&str, i64, i64), slow_tasks: usize, other_tasks: usize| {
            let tasks = [vec![slow; slow_tasks], vec![("fast", 2000, 100); other_tasks]].concat();
            run(&stage, &tasks).slow_host().map(|finding| finding.subject)
        };
        assert_eq!(slow_host(("slow", 4000, 150), 3, 3), Some(Subject::Host("slow".into())));
        assert_eq!(slow_host(("slow", 3999, 150), 3, 3), None);
        assert_eq!(slow_host(("slow", 4000, 151), 3, 3), None);
        assert_eq!(slow_host(("slow", 4000, 150), 2, 3), None);
        assert_eq!(slow_host(("slow", 4000, 150), 3, 2), None);
    }
}
