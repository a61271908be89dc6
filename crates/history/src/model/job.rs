//! Jobs, and the SQL executions that start them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::task::Indices;
use crate::secrets::Properties;
use crate::{Application, Redacted, TaskCounts};

/// One action. Times are Unix milliseconds.
#[derive(Clone, Default, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names describe the fields")]
pub struct Job {
    pub id: u32,
    pub name: Redacted,
    pub description: Option<Redacted>,
    pub group: Option<Redacted>,
    pub(crate) tags: BTreeSet<String>,
    /// The SQL execution that started it.
    pub execution: Option<u64>,
    pub status: JobStatus,
    pub failure: Option<Redacted>,
    pub start_ms: Option<i64>,
    pub end_ms: Option<i64>,
    pub stages: Vec<i32>,
    /// Those of skipped stages included.
    pub planned_tasks: u32,
    pub skipped_tasks: u32,
    pub counts: TaskCounts,
    /// By stage.
    pub(crate) succeeded: BTreeMap<i32, Indices>,
    pub(crate) active_stages: u32,
    pub(crate) failed_stages: u32,
    pub(crate) complete_stages: BTreeSet<i32>,
    pub(crate) skipped_stages: BTreeSet<i32>,
    /// Stages that had ended before it began, with their numbers of tasks.
    pub(super) reused_stages: Vec<(i32, u32)>,
}

/// As Spark has it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names describe the variants")]
pub enum JobStatus {
    #[default]
    Running,
    Succeeded,
    Failed,
}

/// One SQL query or `DataFrame` action. Times are Unix milliseconds.
#[derive(Clone, Default, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names describe the fields")]
pub struct SqlExecution {
    pub id: u64,
    pub(crate) root: u64,
    pub(crate) query_id: Option<String>,
    pub description: Redacted,
    /// The last plan, as `EXPLAIN` prints it.
    pub plan_text: Redacted,
    pub(crate) plan_json: Redacted,
    pub(crate) settings: Properties,
    pub start_ms: i64,
    pub end_ms: Option<i64>,
    /// Empty after a success, and `None` before Spark 3.4.
    pub error: Option<Redacted>,
    pub jobs: Vec<u32>,
    pub(crate) driver_updates: Vec<(u64, i64)>,
}

impl Job {
    /// Its description, or else its name.
    pub fn title(&self) -> &str {
        self.description.as_ref().unwrap_or(&self.name)
    }

    pub(super) fn skip(&mut self, stage: i32, tasks: u32) {
        self.skipped_stages.insert(stage);
        self.skipped_tasks = self.skipped_tasks.saturating_add(tasks);
    }
}

impl JobStatus {
    /// Spark's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "RUNNING",
            Self::Succeeded => "SUCCEEDED",
            Self::Failed => "FAILED",
        }
    }
}

impl SqlExecution {
    /// Spark's word for it.
    pub fn status(&self, application: &Application) -> &'static str {
        match (&self.error, self.end_ms) {
            (Some(error), _) if !error.is_empty() => "FAILED",
            (_, None) => "RUNNING",
            (None, _) if self.jobs_with(application, JobStatus::Failed).next().is_some() => "FAILED",
            _ => "COMPLETED",
        }
    }

    pub(crate) fn jobs_with(&self, application: &Application, status: JobStatus) -> impl Iterator<Item = u32> {
        self.jobs.iter().copied().filter(move |id| application.jobs.get(id).is_some_and(|job| job.status == status))
    }
}
