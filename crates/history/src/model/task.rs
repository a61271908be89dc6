//! One attempt of a task.

use serde::{Deserialize, Serialize};

use crate::events::{Accumulator, Locality, TaskInfo, TaskMetric, TaskMetrics, TaskOutcome};

/// One attempt of a task. It borrows its strings from the stage. Times are Unix milliseconds.
#[derive(Serialize, Deserialize)]
pub struct Task<'a> {
    /// The id, which is unique in the application.
    pub id: u64,
    /// The task's position in its stage, which all its attempts share.
    pub index: u32,
    pub attempt: u32,
    /// The partition that it computes, or -1 if the log does not say.
    pub(crate) partition: i32,
    pub executor: &'a str,
    pub host: &'a str,
    pub(crate) locality: Locality,
    pub is_speculative: bool,
    pub status: TaskStatus,
    pub launch_ms: i64,
    /// The time from its launch to its end, or to the present if it is running.
    pub duration_ms: i64,
    /// When the driver began to fetch a large result, or 0.
    pub(crate) getting_result_ms: i64,
    pub error: Option<&'a str>,
    pub(crate) accumulators: Vec<Accumulator>,
    pub(crate) metrics: TaskMetrics,
}

/// The status of a task, as Spark defines it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskStatus {
    Running,
    GettingResult,
    Succeeded,
    Failed,
    Killed,
}

impl<'a> Task<'a> {
    pub(super) fn running(info: &'a TaskInfo, now_ms: i64) -> Self {
        Self {
            id: info.id,
            index: info.index,
            attempt: info.attempt,
            partition: info.partition.unwrap_or(-1),
            executor: &info.executor,
            host: &info.host,
            locality: info.locality,
            is_speculative: info.speculative,
            status: if info.getting_result_ms == 0 { TaskStatus::Running } else { TaskStatus::GettingResult },
            launch_ms: info.launch_ms,
            duration_ms: now_ms.saturating_sub(info.launch_ms).max(0),
            getting_result_ms: info.getting_result_ms,
            error: None,
            accumulators: info.accumulators.user_defined.clone(),
            metrics: TaskMetrics::default(),
        }
    }

    pub(super) fn ended(info: &'a TaskInfo, outcome: &'a TaskOutcome, metrics: &TaskMetrics) -> Self {
        let status = match (info.failed, info.killed) {
            (true, _) => TaskStatus::Failed,
            (_, true) => TaskStatus::Killed,
            _ => TaskStatus::Succeeded,
        };
        Self { status, error: outcome.error(), metrics: *metrics, ..Self::running(info, info.finish_ms) }
    }

    /// The task's metrics. Spark logs them with the task's end, so they are all zero while it runs.
    pub fn metrics(&self) -> &TaskMetrics {
        &self.metrics
    }

    /// Whether the log has the task's end.
    pub fn has_ended(&self) -> bool {
        !matches!(self.status, TaskStatus::Running | TaskStatus::GettingResult)
    }

    /// How long the driver took to fetch the task's result.
    pub fn fetch_time_ms(&self) -> i64 {
        if self.getting_result_ms <= 0 {
            return 0;
        }
        let end_ms = self.launch_ms.saturating_add(self.duration_ms);
        end_ms.saturating_sub(self.getting_result_ms)
    }

    /// The part of the task's duration that went neither to work on the executor nor to fetching the result.
    pub fn scheduler_delay_ms(&self) -> i64 {
        if !self.has_ended() {
            return 0;
        }
        let accounted_ms = [
            self.metrics[TaskMetric::RunTime],
            self.metrics[TaskMetric::DeserializeTime],
            self.metrics[TaskMetric::SerializeTime],
            self.fetch_time_ms(),
        ];
        accounted_ms.into_iter().fold(self.duration_ms, i64::saturating_sub).max(0)
    }
}

impl TaskStatus {
    /// The status as Spark's API spells it.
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
