//! Collects the signs that an application, or a part of it, has failed.

use history::{ApplicationStatus, JobStatus};

use super::view::ApplicationView;

pub enum Failure<'a> {
    /// The application has no end on record, and has been quiet for so long that its driver probably died.
    Abandoned { last_event_ms: i64 },
    /// The driver ended with an exit code other than 0.
    DriverExit(i32),
    /// YARN's diagnostics.
    Yarn(&'a str),
    /// A Spark job failed. The log may give no reason.
    Job { id: u32, reason: Option<&'a str> },
    /// A Tez DAG has diagnostics.
    Dag { name: &'a str, diagnostics: &'a str },
}

impl ApplicationView {
    /// What went wrong, in the order of the variants of [`Failure`].
    pub fn failures(&self) -> Vec<Failure<'_>> {
        let mut failures = Vec::new();
        if self.status == ApplicationStatus::Abandoned {
            failures.push(Failure::Abandoned { last_event_ms: self.time_ms.end });
        }
        let exit_code = self.model().and_then(|model| model.summary.exit_code);
        failures.extend(exit_code.filter(|code| *code != 0).map(Failure::DriverExit));
        let diagnostics = self.info.yarn.as_ref().map(|yarn| yarn.diagnostics.trim());
        failures.extend(diagnostics.filter(|text| !text.is_empty()).map(Failure::Yarn));

        for job in self.model().into_iter().flat_map(|model| model.jobs.values()) {
            if job.status == JobStatus::Failed {
                failures.push(Failure::Job { id: job.id, reason: job.failure.as_deref() });
            }
        }
        for dag in self.info.dags().iter().filter(|dag| !dag.diagnostics.is_empty()) {
            failures.push(Failure::Dag { name: &dag.name, diagnostics: &dag.diagnostics });
        }
        failures
    }
}
