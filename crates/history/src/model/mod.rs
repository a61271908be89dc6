//! What an event log adds up to. The counting follows Spark's own listener, so that answers equal the History Server's.

mod executor;
mod job;
mod replay;
mod stage;
mod summary;
mod task;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

pub use executor::Executor;
pub use job::{Job, JobStatus, SqlExecution};
use serde::{Deserialize, Serialize};
pub use stage::{ExecutorStageSummary, Stage, StageStatus};
pub(crate) use stage::{MAX_SORTED, SqlUpdates};
pub use summary::AttemptSummary;
pub use task::{Task, TaskCounts, TaskStatus};

use crate::Redacted;
use crate::events::{Environment, Profile};
use crate::findings::Finding;
use crate::units::count;

const MAX_FLAWS: usize = 10;

/// One attempt of a Spark application, as far as its log goes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Application {
    /// What a list shows of it.
    pub summary: AttemptSummary,
    /// By id.
    pub jobs: BTreeMap<u32, Job>,
    /// By id and attempt.
    pub stages: BTreeMap<(i32, i32), Stage>,
    /// By id. The driver is one of them.
    pub executors: BTreeMap<String, Executor>,
    /// SQL executions, by id.
    pub executions: BTreeMap<u64, SqlExecution>,
    pub(crate) environment: Environment,
    pub(crate) profiles: BTreeMap<u32, Profile>,
    running_jobs: BTreeSet<u32>,
    flaws: BTreeSet<String>,
    bad_lines: BTreeMap<String, usize>,
    /// The log ends in the middle of an event.
    pub(crate) is_torn: bool,
    #[serde(skip)]
    pub(crate) findings: OnceLock<Vec<Finding>>,
}

impl Application {
    /// What could not be read of the log, in sentences.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let lines = self
            .bad_lines
            .iter()
            .map(|(cause, lines)| format!("Left out of the log: {} ({cause}).", count(*lines, "line")));
        self.flaws.iter().cloned().chain(lines)
    }

    /// The settings, by the headings of Spark's page.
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

    /// Every attempt of a stage.
    pub fn attempts(&self, stage: i32) -> impl DoubleEndedIterator<Item = &Stage> {
        self.stages.range((stage, i32::MIN)..=(stage, i32::MAX)).map(|(_, attempt)| attempt)
    }

    /// The hosts of the executors and the driver, as the log spells them.
    pub fn hosts(&self) -> BTreeSet<&str> {
        self.executors.values().map(Executor::host).collect()
    }

    pub(crate) fn note_flaws(&mut self, flaws: impl IntoIterator<Item = String>) {
        self.flaws.extend(flaws.into_iter().take(MAX_FLAWS.saturating_sub(self.flaws.len())));
    }

    pub(crate) fn note_bad_line(&mut self, cause: &str) {
        *self.bad_lines.entry(cause.to_owned()).or_default() += 1;
    }
}
