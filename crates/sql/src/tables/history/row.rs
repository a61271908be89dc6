//! One row of a table of applications, as references into the model.

use std::collections::HashMap;
use std::ops::Range;

use history::{Application, ApplicationInfo, Executor, Job, Stage, Task, TaskCounts, TaskMetrics};
use series::Name;

/// A row is about the most specific of its parts that is set. A task's row, for example, also has its stage.
pub(super) struct Row<'a> {
    pub info: &'a ApplicationInfo,
    pub now_ms: i64,
    /// Maps a host's name in the event log to its name in `points`, so that the tables can be joined.
    pub hosts: &'a HashMap<&'a str, Name>,
    pub application: Option<&'a Application>,
    pub job: Option<&'a Job>,
    pub stage: Option<&'a Stage>,
    pub task: Option<Task<'a>>,
    pub executor: Option<&'a Executor>,
}

impl<'a> Row<'a> {
    /// Returns the row of the application itself.
    pub fn new(info: &'a ApplicationInfo, now_ms: i64, hosts: &'a HashMap<&'a str, Name>) -> Self {
        Self { info, now_ms, hosts, application: None, job: None, stage: None, task: None, executor: None }
    }

    /// Returns when the row's subject started and ended. A part of an application that has not ended lasts until the
    /// log's last event.
    pub fn time_ms(&self) -> Option<Range<i64>> {
        let Some(application) = self.application else {
            return Some(self.info.start_ms()..self.info.until_ms(self.now_ms));
        };
        let until_ms = application.summary.until_ms();
        match (&self.task, self.stage, self.job) {
            (Some(task), ..) => Some(task.launch_ms..task.launch_ms.saturating_add(task.duration_ms)),
            (_, Some(stage), _) => stage.time_ms(until_ms),
            (.., Some(job)) => Some(job.start_ms?..job.end_ms.unwrap_or(until_ms)),
            _ => self.executor.map(|executor| executor.added_ms..executor.removed_ms.unwrap_or(until_ms)),
        }
    }

    pub fn counts(&self) -> Option<&TaskCounts> {
        let executor_counts = self.executor.map(|executor| &executor.counts);
        self.stage.map(|stage| &stage.counts).or(self.job.map(|job| &job.counts)).or(executor_counts)
    }

    pub fn metrics(&self) -> Option<&TaskMetrics> {
        match &self.task {
            Some(task) => task.has_ended().then(|| task.metrics()),
            None => self.stage.map(Stage::metrics).or(self.executor.map(Executor::metrics)),
        }
    }

    /// Returns the name that `points` has for a host, or the `logged` name if it has none.
    pub fn host(&'a self, logged: &'a str) -> &'a str {
        self.hosts.get(logged).map_or(logged, |name| name)
    }
}
