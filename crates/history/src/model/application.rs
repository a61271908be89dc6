//! The root of the model: one attempt of a Spark application.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::executor::Executor;
use super::job::{Job, JobStatus};
use super::sql_execution::SqlExecution;
use super::stage::Stage;
use super::summary::AttemptSummary;
use crate::events::{BadLine, Environment, ResourceProfile};
use crate::secrets::Redacted;
use crate::units::count;

/// A badly damaged log would otherwise fill the page with warnings.
const MAX_WARNINGS: usize = 10;

/// One attempt of a Spark application, as far as its log has been read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Application {
    /// The attempt's name, user and times.
    pub summary: AttemptSummary,
    /// The jobs, by id.
    pub jobs: BTreeMap<u32, Job>,
    /// Every attempt of every stage, by the stage's id and the attempt's number.
    pub stages: BTreeMap<(i32, i32), Stage>,
    /// The executors and the driver, by id.
    pub executors: BTreeMap<String, Executor>,
    /// The SQL executions, by id.
    pub executions: BTreeMap<u64, SqlExecution>,
    pub(crate) environment: Environment,
    pub(crate) resource_profiles: BTreeMap<u32, ResourceProfile>,
    pub(super) running_jobs: BTreeSet<u32>,
    /// The parts of the log that had to be skipped, as sentences.
    warnings: BTreeSet<String>,
    /// How many lines were not events, by cause.
    bad_lines: BTreeMap<String, usize>,
    /// Whether the log ends in the middle of an event.
    pub(crate) is_truncated: bool,
}

impl Application {
    /// Returns the application's settings in groups, each with the heading that it has on Spark's Environment tab.
    pub fn environment(&self) -> [(&'static str, &BTreeMap<Redacted, Redacted>); 6] {
        let Environment { jvm, spark, hadoop, system, metrics, class_path } = &self.environment;
        [
            ("Runtime", jvm),
            ("Spark properties", &spark.0),
            ("Hadoop properties", &hadoop.0),
            ("System properties", &system.0),
            ("Metrics properties", &metrics.0),
            ("Class path", class_path),
        ]
    }

    /// Returns every attempt of a stage, from the first to the last.
    pub fn attempts(&self, stage_id: i32) -> impl DoubleEndedIterator<Item = &Stage> {
        self.stages.range((stage_id, i32::MIN)..=(stage_id, i32::MAX)).map(|(_, attempt)| attempt)
    }

    /// Returns the hosts of the executors and the driver, as the log spells them.
    pub fn hosts(&self) -> BTreeSet<&str> {
        self.executors.values().map(Executor::host).collect()
    }

    /// Says in sentences what was skipped when the log was read.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let bad_lines = self
            .bad_lines
            .iter()
            .map(|(cause, lines)| format!("Left out of the log: {} ({cause}).", count(*lines, "line")));
        self.warnings.iter().cloned().chain(bad_lines)
    }

    pub(crate) fn add_warning(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.insert(warning);
        }
    }

    pub(crate) fn count_bad_line(&mut self, cause: BadLine) {
        *self.bad_lines.entry(cause.description().to_owned()).or_default() += 1;
    }
}

/// These methods are here because they look the execution's jobs up in the application.
impl SqlExecution {
    /// The status as Spark's API spells it.
    pub fn status(&self, application: &Application) -> &'static str {
        match (&self.error, self.end_ms) {
            (Some(error), _) if !error.is_empty() => "FAILED",
            (_, None) => "RUNNING",
            // Before Spark 3.4 the log has no error, so only a failed job shows a failure.
            (None, _) if self.jobs_with_status(application, JobStatus::Failed).next().is_some() => "FAILED",
            _ => "COMPLETED",
        }
    }

    pub(crate) fn jobs_with_status(&self, application: &Application, status: JobStatus) -> impl Iterator<Item = u32> {
        self.jobs.iter().copied().filter(move |id| application.jobs.get(id).is_some_and(|job| job.status == status))
    }
}
