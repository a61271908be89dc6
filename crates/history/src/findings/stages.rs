//! What the tasks of one stage show.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Finding, Subject, len_ms, ratio};
use crate::units::{count, duration, number, size};
use crate::{Application, Stage, TaskMetric, TaskStatus};

/// A shorter delay is not worth anyone's time.
const NOTICEABLE_MS: i64 = 2000;
const MIN_SPILL: i64 = 16 * 1024 * 1024;
const MANY_TASKS: usize = 1000;
const TINY_MS: i64 = 100;

/// A task that has succeeded.
#[derive(Clone, Copy)]
struct Run<'a> {
    id: u64,
    host: &'a str,
    time_ms: i64,
    bytes: i64,
    records: i64,
}

struct Case<'a> {
    stage: &'a Stage,
    time_ms: Range<i64>,
    runs: Vec<Run<'a>>,
}

pub(super) fn of(application: &Application, stage: &Stage) -> Vec<Finding> {
    let now_ms = application.summary.last_event_ms;
    let Some(time_ms) = stage.time_ms(now_ms).filter(|time_ms| len_ms(time_ms) >= NOTICEABLE_MS) else {
        return Vec::new();
    };
    let runs = stage.tasks(now_ms).filter(|task| task.status == TaskStatus::Succeeded).map(|task| {
        let figures = &task.figures;
        Run {
            id: task.id,
            host: task.host,
            time_ms: figures[TaskMetric::RunTime],
            bytes: figures.bytes_read(),
            records: figures.records_read(),
        }
    });
    let case = Case { stage, time_ms, runs: runs.collect() };
    [case.skew(), case.spill(), case.collections(), case.slow_host(), case.tiny_tasks()].into_iter().flatten().collect()
}

impl Case<'_> {
    fn skew(&self) -> Option<Finding> {
        let (slowest, usual) = (self.runs.iter().max_by_key(|run| run.time_ms)?, median(self.runs.iter())?);
        let excess_ms = slowest.time_ms.saturating_sub(usual.time_ms);
        let read = if ratio(slowest.records, usual.records) >= 4.0 {
            format!("{} records against {}", number(slowest.records), number(usual.records))
        } else {
            (ratio(slowest.bytes, usual.bytes) >= 4.0)
                .then(|| format!("{} against {}", size(slowest.bytes), size(usual.bytes)))?
        };
        let is_skewed =
            ratio(slowest.time_ms, usual.time_ms) >= 3.0 && excess_ms >= NOTICEABLE_MS.max(len_ms(&self.time_ms) / 5);
        let evidence = format!(
            "Task {} ran for {}, and the median task for {}. It read {read}. The stage took {}.",
            slowest.id,
            duration(slowest.time_ms),
            duration(usual.time_ms),
            duration(len_ms(&self.time_ms))
        );
        let advice = "Find the heavy key, which is often null or a default. Filter it, salt it or handle it apart. \
            For a join, try a broadcast or spark.sql.adaptive.skewJoin.enabled. For input, split the large file.";
        is_skewed.then(|| self.finding("Skew", evidence, advice, excess_ms))
    }

    fn spill(&self) -> Option<Finding> {
        let figures = &self.stage.figures;
        let (spilled, read) = (figures[TaskMetric::DiskSpilled], figures.bytes_read());
        let evidence = format!(
            "Tasks lacked memory and wrote {} to disk, which had taken {} in memory.",
            size(spilled),
            size(figures[TaskMetric::MemorySpilled]),
        );
        let advice = "Give each task less data or more memory: raise spark.sql.shuffle.partitions or \
            spark.executor.memory, or lower spark.executor.cores.";
        (spilled >= MIN_SPILL.max(read / 10))
            .then(|| self.finding("Spill", evidence, advice, len_ms(&self.time_ms) / 4))
    }

    fn collections(&self) -> Option<Finding> {
        let (gc_ms, run_ms) = (self.stage.figures[TaskMetric::GcTime], self.stage.figures[TaskMetric::RunTime]);
        let share = ratio(gc_ms, run_ms).min(1.0);
        let evidence = format!(
            "Garbage collection took {} of the tasks' {}, which is {:.0} %.",
            duration(gc_ms),
            duration(run_ms),
            share * 100.0
        );
        let advice = "Raise spark.executor.memory, run fewer tasks on each executor, or cache less. \
            Look for code that holds a whole partition in memory.";
        let cost_ms = (len_ms(&self.time_ms) as f64 * share) as i64;
        (share >= 0.2 && gc_ms >= NOTICEABLE_MS).then(|| self.finding("Garbage collection", evidence, advice, cost_ms))
    }

    /// The slowest host against all others, if it had no more to read.
    fn slow_host(&self) -> Option<Finding> {
        let mut by_host = BTreeMap::<&str, Vec<&Run>>::new();
        self.runs.iter().for_each(|run| by_host.entry(run.host).or_default().push(run));
        let medians = by_host
            .values()
            .filter(|runs| runs.len() >= 3)
            .filter_map(|runs| Some((median(runs.iter().copied())?, runs.len())));
        let (slow, tasks) = medians.max_by_key(|(usual, _)| usual.time_ms)?;
        let usual =
            median(self.runs.iter().filter(|run| run.host != slow.host)).filter(|_| self.runs.len() - tasks >= 3)?;
        let excess_ms = slow.time_ms.saturating_sub(usual.time_ms);
        let has_same_work = ratio(slow.bytes, usual.bytes) <= 1.5 && ratio(slow.records, usual.records) <= 1.5;
        let evidence = format!(
            "In stage {}, the median of its {} ran for {}. On other hosts it ran for {}, with as much to read.",
            self.stage.label(),
            count(tasks, "task"),
            duration(slow.time_ms),
            duration(usual.time_ms)
        );
        let advice = "Look at this host's charts for a failing disk, stolen CPU or another tenant. \
            spark.speculation runs its slow tasks again elsewhere.";
        let finding = self.finding(
            "Slow host",
            evidence,
            advice,
            excess_ms.saturating_mul(i64::from(tasks as u32)).min(len_ms(&self.time_ms) / 2),
        );
        (has_same_work && ratio(slow.time_ms, usual.time_ms) >= 2.0 && excess_ms >= NOTICEABLE_MS)
            .then(|| Finding { subject: Subject::Host(slow.host.to_owned()), ..finding })
    }

    /// By the mean, since a few long tasks would make the others' overhead matter little.
    fn tiny_tasks(&self) -> Option<Finding> {
        let mean_ms = self.stage.figures[TaskMetric::RunTime]
            / i64::try_from(self.runs.len()).ok().filter(|_| self.runs.len() >= MANY_TASKS)?;
        let task_time_ms = self.stage.shares.values().fold(0, |sum: i64, share| sum.saturating_add(share.task_time_ms));
        let overhead = 1.0 - ratio(self.stage.figures[TaskMetric::RunTime], task_time_ms).min(1.0);
        let evidence = format!(
            "{} ran for {} on average, and {:.0} % of their time went to scheduling and start-up.",
            count(self.runs.len(), "task"),
            duration(mean_ms),
            overhead * 100.0
        );
        let advice = "Use fewer partitions: coalesce, lower spark.sql.shuffle.partitions, or merge small input files.";
        (mean_ms < TINY_MS)
            .then(|| self.finding("Tiny tasks", evidence, advice, (len_ms(&self.time_ms) as f64 * overhead) as i64))
    }

    fn finding(&self, kind: &'static str, evidence: String, advice: &'static str, cost_ms: i64) -> Finding {
        Finding {
            kind,
            subject: Subject::Stage(self.stage.key()),
            evidence,
            advice,
            time_ms: self.time_ms.clone(),
            cost_ms,
        }
    }
}

/// Of each figure by itself. Of an even number, the lower one, so that one of two can stand out.
fn median<'a, 'b: 'a>(mut runs: impl Iterator<Item = &'a Run<'b>> + Clone) -> Option<Run<'b>> {
    let middle = |figure: fn(&Run) -> i64| {
        let mut values: Vec<i64> = runs.clone().map(figure).collect();
        let at = values.len().checked_sub(1)? / 2;
        Some(*values.select_nth_unstable(at).1)
    };
    Some(Run {
        time_ms: middle(|run| run.time_ms)?,
        bytes: middle(|run| run.bytes)?,
        records: middle(|run| run.records)?,
        ..*runs.next()?
    })
}
