//! One attempt of a stage, with its tasks.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::packed::PackedList;
use super::task::Task;
use super::task_counts::{TaskCounts, TaskIndexSet};
use crate::events::{ExecutorMetrics, StageInfo, TaskInfo, TaskMetrics};
use crate::secrets::Redacted;

/// The most values that are held at once to compute quantiles. They take 32 MB.
pub(crate) const MAX_SORTED_VALUES: usize = 4_000_000;

/// One attempt of a stage.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stage {
    pub(crate) info: StageInfo,
    pub status: StageStatus,
    pub description: Option<Redacted>,
    pub(crate) scheduling_pool: Option<Redacted>,
    /// The ids of the jobs that need it.
    pub jobs: Vec<u32>,
    /// The id of the SQL execution that it belongs to.
    pub execution: Option<u64>,
    pub counts: TaskCounts,
    /// The counts of its speculative tasks, which `counts` includes.
    pub(crate) speculative_counts: TaskCounts,
    pub(crate) succeeded_indices: TaskIndexSet,
    pub first_launch_ms: Option<i64>,
    pub(crate) metrics: TaskMetrics,
    pub(crate) peak_executor_metrics: Option<ExecutorMetrics>,
    pub(crate) executor_summaries: BTreeMap<String, ExecutorStageSummary>,
    /// The tasks that have started and not ended, by id.
    pub(super) running_tasks: BTreeMap<u64, TaskInfo>,
    /// A [`Task`] for each task that has ended.
    pub(super) ended_tasks: PackedList,
    /// A [`SqlUpdates`] for each task that has added to the metrics of a SQL plan.
    pub(super) sql_updates: PackedList,
}

/// The status of a stage, as Spark defines it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StageStatus {
    #[default]
    Pending,
    Active,
    Complete,
    Failed,
    Skipped,
}

/// What one executor did for one stage.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ExecutorStageSummary {
    /// The counts of its tasks. Only those that have ended are counted.
    pub counts: TaskCounts,
    /// The sum of its tasks' durations.
    pub task_time_ms: i64,
    pub(crate) metrics: TaskMetrics,
    pub(crate) peak_metrics: Option<ExecutorMetrics>,
    pub(crate) is_excluded: bool,
}

/// What one task has added to the metrics of a SQL plan.
#[derive(Serialize, Deserialize)]
pub(crate) struct SqlUpdates {
    pub task_id: u64,
    pub task_index: u32,
    pub has_succeeded: bool,
    /// Pairs of a metric's id and the amount.
    pub values: Vec<(u64, i64)>,
}

impl Stage {
    /// The stage's id and the attempt's number, which are its key in the application's `stages`.
    pub fn key(&self) -> (i32, i32) {
        (self.info.id, self.info.attempt)
    }

    /// The id for people to read: `3` for a first attempt, and `3.1` for a retry.
    pub fn label(&self) -> String {
        match self.key() {
            (id, 0) => id.to_string(),
            (id, attempt) => format!("{id}.{attempt}"),
        }
    }

    /// The call that created the stage, such as `count at job.py:12`.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// The stack trace of that call.
    pub fn details(&self) -> &str {
        &self.info.details
    }

    /// How many tasks must succeed for the stage to complete.
    pub fn planned_tasks(&self) -> u32 {
        self.info.task_count
    }

    /// The sum of the metrics of the tasks that have ended.
    pub fn metrics(&self) -> &TaskMetrics {
        &self.metrics
    }

    /// What each executor did for the stage, by the executor's id.
    pub fn executor_summaries(&self) -> &BTreeMap<String, ExecutorStageSummary> {
        &self.executor_summaries
    }

    /// Why the stage failed.
    pub fn failure(&self) -> Option<&str> {
        self.info.failure.as_deref()
    }

    /// When the stage ran, up to `now_ms` if it has not ended. Returns `None` if it never ran.
    pub fn time_ms(&self, now_ms: i64) -> Option<Range<i64>> {
        if self.status == StageStatus::Skipped {
            return None;
        }
        let start_ms = self.info.start_ms.or(self.first_launch_ms)?;
        Some(start_ms..self.info.end_ms.unwrap_or(now_ms).max(start_ms))
    }

    /// Returns all tasks, in no particular order. The duration of a running task is counted up to `now_ms`.
    pub fn tasks(&self, now_ms: i64) -> impl Iterator<Item = Task<'_>> {
        let ended = self.ended_tasks.iter().map(|(_, task)| task);
        ended.chain(self.running_tasks.values().map(move |info| Task::running(info, now_ms)))
    }

    /// Sorts the tasks by `sort_key` and then by id. Returns those at the positions `page`, and the number of all that
    /// were sorted. A task for which `sort_key` returns `None` is left out.
    ///
    /// Only the keys are held in memory, and each task is decoded as the iterator reaches it, so a page may be long.
    pub fn task_page<'a>(
        &'a self,
        now_ms: i64,
        sort_key: &dyn Fn(&Task) -> Option<i64>,
        is_descending: bool,
        page: Range<usize>,
    ) -> (impl Iterator<Item = Task<'a>> + use<'a>, usize) {
        /// Stands in for the offset in `ended_tasks` of a task that is not there yet.
        const RUNNING: usize = usize::MAX;

        let running = self.running_tasks.values().map(|info| (RUNNING, Task::running(info, now_ms)));
        let all = self.ended_tasks.iter().chain(running);
        let mut order: Vec<_> = all.filter_map(|(offset, task)| Some((sort_key(&task)?, task.id, offset))).collect();
        order.sort_unstable_by(|a, b| if is_descending { b.cmp(a) } else { a.cmp(b) });

        let start = page.start.min(order.len());
        let end = page.end.clamp(start, order.len());
        let on_page = order[start..end].to_vec();
        let tasks = on_page.into_iter().filter_map(move |(_, id, offset)| match offset {
            RUNNING => Some(Task::running(self.running_tasks.get(&id)?, now_ms)),
            _ => self.ended_tasks.get(offset),
        });
        (tasks, order.len())
    }

    /// For each of `measures` in turn, calls `visit` with its index and its values over all tasks, in ascending order.
    ///
    /// A large stage is read in several passes, each for a few measures, so that memory stays bounded.
    pub fn visit_sorted<M: Fn(&Task) -> Option<i64>>(
        &self,
        now_ms: i64,
        measures: &[M],
        mut visit: impl FnMut(usize, &[i64]),
    ) {
        let measures_per_pass = (MAX_SORTED_VALUES / self.counts.started.max(1) as usize).max(1);
        for (pass, measures) in measures.chunks(measures_per_pass).enumerate() {
            let mut columns = vec![Vec::new(); measures.len()];
            for task in self.tasks(now_ms) {
                for (column, measure) in columns.iter_mut().zip(measures) {
                    column.extend(measure(&task));
                }
            }
            for (index, mut column) in columns.into_iter().enumerate() {
                column.sort_unstable();
                visit(pass * measures_per_pass + index, &column);
            }
        }
    }

    pub(crate) fn sql_updates(&self) -> impl Iterator<Item = SqlUpdates> {
        self.sql_updates.iter().map(|(_, updates)| updates)
    }

    /// Whether events still count towards the stage. Spark stops once it has ended and none of its tasks is running.
    pub(super) fn is_live(&self) -> bool {
        matches!(self.status, StageStatus::Pending | StageStatus::Active) || self.counts.active > 0
    }
}

impl ExecutorStageSummary {
    /// The sum of the metrics of the executor's tasks in the stage.
    pub fn metrics(&self) -> &TaskMetrics {
        &self.metrics
    }
}

impl StageStatus {
    /// The status as Spark's API spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "PENDING",
            Self::Active => "ACTIVE",
            Self::Complete => "COMPLETE",
            Self::Failed => "FAILED",
            Self::Skipped => "SKIPPED",
        }
    }
}
