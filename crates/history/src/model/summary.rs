//! The few facts about an attempt that the list of applications shows.

use serde::{Deserialize, Serialize};

use super::last_work::LastWork;
use super::view_acl::ViewAcl;
use super::workload::WorkloadHints;
use crate::events::Event;
use crate::secrets::Redacted;

/// The name, user and times of one attempt of a Spark application. Times are Unix milliseconds.
///
/// Catalogs store this as JSON, so the fields must keep their names.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttemptSummary {
    /// The application's id.
    pub id: String,
    /// The attempt's id. Only a driver that runs inside the cluster has one.
    pub attempt: Option<String>,
    pub name: Redacted,
    pub user: String,
    pub spark_version: String,
    pub start_ms: i64,
    /// `None` while the log has no end event.
    pub end_ms: Option<i64>,
    /// The driver's exit code, which Spark logs since version 4.
    pub exit_code: Option<i32>,
    pub last_event_ms: i64,
    /// Whether Databricks terminated the cluster while no job ran. It often logs no end then.
    pub is_idle_at_termination: bool,
    pub(crate) last_work: LastWork,
    pub(crate) workload: WorkloadHints,
    pub(crate) acl: ViewAcl,
}

impl AttemptSummary {
    /// Returns the time of the attempt's end, or else that of its last event.
    pub fn until_ms(&self) -> i64 {
        self.end_ms.unwrap_or(self.last_event_ms)
    }

    /// Counts the jobs that have started and not ended in `running_jobs`, which the caller keeps from event to event.
    pub(crate) fn apply(&mut self, event: &Event, running_jobs: &mut usize) {
        self.last_event_ms = self.last_event_ms.max(event.time_ms().unwrap_or(0));
        self.last_work.apply(event);
        self.workload.apply(event);
        match event {
            Event::LogStart { spark_version, .. } => self.spark_version.clone_from(spark_version),
            Event::EnvironmentUpdate(environment) => self.acl = ViewAcl::of(environment),
            Event::ApplicationStart(start) => {
                self.id.clone_from(&start.id);
                self.attempt.clone_from(&start.attempt);
                self.name.clone_from(&start.name);
                self.user.clone_from(&start.user);
                self.start_ms = start.time_ms;
            }
            Event::ApplicationEnd(end) => {
                self.end_ms = Some(end.time_ms);
                self.exit_code = end.exit_code;
                self.is_idle_at_termination = false;
            }
            Event::ExecutorRemoved(removed) if removed.is_cluster_termination() => {
                self.is_idle_at_termination = *running_jobs == 0 && self.end_ms.is_none();
            }
            Event::JobStart(_) => {
                *running_jobs += 1;
                self.is_idle_at_termination = false;
            }
            Event::JobEnd(_) => *running_jobs = running_jobs.saturating_sub(1),
            _ => {}
        }
    }
}
