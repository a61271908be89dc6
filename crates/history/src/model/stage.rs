//! One attempt of a stage, with its tasks packed to about 130 bytes each.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::task::Indices;
use crate::events::{StageInfo, TaskInfo};
use crate::figures::Peaks;
use crate::{Redacted, Task, TaskCounts, TaskMetrics};

/// The most numbers that are sorted at once for quantiles.
pub(crate) const MAX_SORTED: usize = 4_000_000;

/// One attempt of a stage.
#[derive(Clone, Default, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names describe the fields")]
pub struct Stage {
    pub(crate) info: StageInfo,
    pub status: StageStatus,
    pub description: Option<Redacted>,
    pub(crate) pool: Option<Redacted>,
    pub jobs: Vec<u32>,
    /// The SQL execution that it belongs to.
    pub execution: Option<u64>,
    pub counts: TaskCounts,
    pub(crate) speculative: TaskCounts,
    pub(crate) succeeded: Indices,
    pub first_launch_ms: Option<i64>,
    pub figures: TaskMetrics,
    pub(crate) peaks: Option<Peaks>,
    /// By executor.
    pub shares: BTreeMap<String, ExecutorStageSummary>,
    pub(super) running: BTreeMap<u64, TaskInfo>,
    pub(super) ended: Packed,
    pub(super) sql_updates: Packed,
}

/// As Spark has it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names describe the variants")]
pub enum StageStatus {
    #[default]
    Pending,
    Active,
    Complete,
    Failed,
    Skipped,
}

/// What one executor did for a stage.
#[derive(Clone, Default, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names describe the fields")]
pub struct ExecutorStageSummary {
    pub counts: TaskCounts,
    pub task_time_ms: i64,
    pub figures: TaskMetrics,
    pub(crate) peaks: Option<Peaks>,
    pub(crate) is_excluded: bool,
}

/// What one task has added to the metrics of a SQL plan.
#[derive(Serialize, Deserialize)]
pub(crate) struct SqlUpdates {
    pub task: u64,
    pub index: u32,
    pub has_succeeded: bool,
    pub values: Vec<(u64, i64)>,
}

/// Records in postcard's encoding, one after the other.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Packed(#[serde(with = "serde_bytes")] Vec<u8>);

impl Stage {
    /// Its id and its attempt.
    pub fn key(&self) -> (i32, i32) {
        (self.info.id, self.info.attempt)
    }

    /// Such as `3`, or `3.1` for a retry.
    pub fn label(&self) -> String {
        match self.key() {
            (id, 0) => id.to_string(),
            (id, attempt) => format!("{id}.{attempt}"),
        }
    }

    /// The call that made it.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// That call's stack.
    pub fn details(&self) -> &str {
        &self.info.details
    }

    /// How many tasks must succeed.
    pub fn planned_tasks(&self) -> u32 {
        self.info.tasks
    }

    /// The sum of the metrics of the tasks that have ended.
    pub fn metrics(&self) -> &TaskMetrics {
        &self.figures
    }

    /// What each executor did for the stage, by the executor's id.
    pub fn executor_summaries(&self) -> &BTreeMap<String, ExecutorStageSummary> {
        &self.shares
    }

    /// Why it failed.
    pub fn failure(&self) -> Option<&str> {
        self.info.failure.as_deref()
    }

    /// When it ran, up to `now_ms` if it has no end. `None` if it never ran.
    pub fn time_ms(&self, now_ms: i64) -> Option<Range<i64>> {
        let start_ms = self.info.start_ms.or(self.first_launch_ms).filter(|_| self.status != StageStatus::Skipped)?;
        Some(start_ms..self.info.end_ms.unwrap_or(now_ms).max(start_ms))
    }

    /// In no order. Those that still run have done so until `now_ms`.
    pub fn tasks(&self, now_ms: i64) -> impl Iterator<Item = Task<'_>> {
        self.ended
            .iter()
            .map(|(_, task)| task)
            .chain(self.running.values().map(move |info| Task::running(info, now_ms)))
    }

    /// One page of the tasks that have a `rank`, lowest first and then by id, and how many have one.
    /// Tasks are unpacked as the page is read, so it may be of any length.
    pub fn task_page<'a>(
        &'a self,
        now_ms: i64,
        rank: &dyn Fn(&Task) -> Option<i64>,
        is_reversed: bool,
        page: Range<usize>,
    ) -> (impl Iterator<Item = Task<'a>> + use<'a>, usize) {
        let running = self.running.values().map(|info| (usize::MAX, Task::running(info, now_ms)));
        let ranks = self.ended.iter().chain(running).filter_map(|(at, task)| Some((rank(&task)?, task.id, at)));
        let mut order: Vec<(i64, u64, usize)> = ranks.collect();
        order.sort_unstable_by(|a, b| if is_reversed { b.cmp(a) } else { a.cmp(b) });
        let shown = order[page.start.min(order.len())..page.end.max(page.start).min(order.len())].to_vec();
        let unpack = move |(_, id, at): (i64, u64, usize)| match self.ended.0.get(at..) {
            Some(bytes) => postcard::from_bytes(bytes).ok(),
            None => Some(Task::running(self.running.get(&id)?, now_ms)),
        };
        (shown.into_iter().filter_map(unpack), order.len())
    }

    /// Hands `visit` the sorted values of each of `measures`, with its index. Memory does not grow with their number.
    pub fn visit_sorted<M: Fn(&Task) -> Option<i64>>(
        &self,
        now_ms: i64,
        measures: &[M],
        mut visit: impl FnMut(usize, &[i64]),
    ) {
        let at_once = (MAX_SORTED / self.counts.started.max(1) as usize).max(1);
        for (round, measures) in measures.chunks(at_once).enumerate() {
            let mut columns = vec![Vec::new(); measures.len()];
            for task in self.tasks(now_ms) {
                columns.iter_mut().zip(measures).for_each(|(column, measure)| column.extend(measure(&task)));
            }
            for (index, mut column) in columns.into_iter().enumerate() {
                column.sort_unstable();
                visit(round * at_once + index, &column);
            }
        }
    }

    pub(crate) fn sql_updates(&self) -> impl Iterator<Item = SqlUpdates> {
        self.sql_updates.iter().map(|(_, updates)| updates)
    }

    /// Spark counts nothing more for a stage that has ended and has no task running.
    pub(super) fn is_live(&self) -> bool {
        matches!(self.status, StageStatus::Pending | StageStatus::Active) || self.counts.active > 0
    }
}

impl ExecutorStageSummary {
    /// The sum of the metrics of the tasks that have ended.
    pub fn metrics(&self) -> &TaskMetrics {
        &self.figures
    }
}

impl StageStatus {
    /// Spark's word for it.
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

impl Packed {
    pub fn push(&mut self, record: &impl Serialize) {
        self.0 = postcard::to_extend(record, std::mem::take(&mut self.0)).expect("a vector takes any record");
    }

    /// Each with its offset.
    fn iter<'a, T: Deserialize<'a>>(&'a self) -> impl Iterator<Item = (usize, T)> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (at, record);
            (at, (record, rest)) = (self.0.len() - rest.len(), postcard::take_from_bytes(rest).ok()?);
            Some((at, record))
        })
    }
}
