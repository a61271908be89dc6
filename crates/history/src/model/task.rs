//! Tasks, and counts of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::events::{Accumulator, Ending, Locality, TaskInfo};
use crate::{Redacted, TaskMetric, TaskMetrics};

/// Beyond this, a damaged index would cost more memory than it is worth.
const MAX_INDEX: u32 = 1 << 26;

/// One attempt of a task. Times are Unix milliseconds.
#[derive(Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names describe the fields")]
pub struct Task<'a> {
    pub id: u64,
    pub index: u32,
    pub attempt: u32,
    pub(crate) partition: i32,
    pub executor: &'a str,
    pub host: &'a str,
    pub(crate) locality: Locality,
    pub is_speculative: bool,
    pub status: TaskStatus,
    pub launch_ms: i64,
    /// While it runs, up to the log's last event.
    pub duration_ms: i64,
    /// When the driver began to fetch a large result, or 0.
    pub(crate) fetch_ms: i64,
    pub error: Option<&'a str>,
    pub(crate) accumulators: Vec<Accumulator>,
    /// All zero while it runs.
    pub figures: TaskMetrics,
}

/// As Spark has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names describe the variants")]
pub enum TaskStatus {
    Running,
    GettingResult,
    Succeeded,
    Failed,
    Killed,
}

/// The tasks of a job, a stage or an executor. None can fall below zero, whatever events are missing.
#[derive(Clone, Default, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names describe the fields")]
pub struct TaskCounts {
    pub started: u32,
    pub active: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub killed: u32,
    pub(crate) kill_reasons: BTreeMap<Redacted, u32>,
}

/// Which tasks of a stage have succeeded at least once.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Indices(Vec<u64>);

impl<'a> Task<'a> {
    pub(crate) fn running(info: &'a TaskInfo, now_ms: i64) -> Self {
        Self {
            id: info.id,
            index: info.index,
            attempt: info.attempt,
            partition: info.partition.unwrap_or(-1),
            executor: &info.executor,
            host: &info.host,
            locality: info.locality,
            is_speculative: info.speculative,
            status: if info.fetch_ms == 0 { TaskStatus::Running } else { TaskStatus::GettingResult },
            launch_ms: info.launch_ms,
            duration_ms: now_ms.saturating_sub(info.launch_ms).max(0),
            fetch_ms: info.fetch_ms,
            error: None,
            accumulators: info.accumulators.own.clone(),
            figures: TaskMetrics::default(),
        }
    }

    pub(crate) fn ended(info: &'a TaskInfo, ending: &'a Ending, figures: &TaskMetrics) -> Self {
        let status = match (info.failed, info.killed) {
            (true, _) => TaskStatus::Failed,
            (_, true) => TaskStatus::Killed,
            _ => TaskStatus::Succeeded,
        };
        Self { status, error: ending.error(), figures: *figures, ..Self::running(info, info.finish_ms) }
    }

    /// The sum of the metrics of the tasks that have ended.
    pub fn metrics(&self) -> &TaskMetrics {
        &self.figures
    }

    /// Whether the log has its end.
    pub fn has_ended(&self) -> bool {
        !matches!(self.status, TaskStatus::Running | TaskStatus::GettingResult)
    }

    /// How long the driver took to fetch its result.
    pub fn fetch_time_ms(&self) -> i64 {
        if self.fetch_ms > 0 {
            self.launch_ms.saturating_add(self.duration_ms).saturating_sub(self.fetch_ms)
        } else {
            0
        }
    }

    /// The part of its duration that the executor does not account for.
    pub fn scheduler_delay_ms(&self) -> i64 {
        let known = [TaskMetric::RunTime, TaskMetric::DeserializeTime, TaskMetric::SerializeTime]
            .map(|figure| self.figures[figure]);
        let rest = known.into_iter().chain([self.fetch_time_ms()]).fold(self.duration_ms, i64::saturating_sub);
        if self.has_ended() { rest.max(0) } else { 0 }
    }
}

impl TaskStatus {
    /// Spark's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "RUNNING",
            Self::GettingResult => "GET RESULT",
            Self::Succeeded => "SUCCESS",
            Self::Failed => "FAILED",
            Self::Killed => "KILLED",
        }
    }
}

impl TaskCounts {
    pub(crate) fn start(&mut self) {
        (self.started, self.active) = (self.started + 1, self.active + 1);
    }

    pub(crate) fn undo_start(&mut self) {
        (self.started, self.active) = (self.started.saturating_sub(1), self.active.saturating_sub(1));
    }

    pub(crate) fn end(&mut self, ending: &Ending) {
        self.active = self.active.saturating_sub((*ending != Ending::Resubmitted).into());
        match ending {
            Ending::Succeeded => self.succeeded += 1,
            Ending::Failed(_) | Ending::Lost(_) | Ending::Resubmitted => self.failed += 1,
            Ending::Killed(reason) => {
                self.killed += 1;
                *self.kill_reasons.entry(reason.clone()).or_default() += 1;
            }
        }
    }
}

impl Indices {
    pub fn add(&mut self, index: u32) {
        let word = (index.min(MAX_INDEX) / u64::BITS) as usize;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (index % u64::BITS);
    }

    pub fn len(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }
}
