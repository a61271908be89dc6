//! Applications: Spark's event logs, Tez's timeline files and YARN's records, as one list. An event
//! log is replayed into an [`Application`], which the history API, the page and SQL all read.

mod catalog;
mod events;
mod figures;
pub mod findings;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod hosts;
mod index;
mod indexes;
mod log;
mod model;
mod old_names;
mod plans;
mod search;
mod secrets;
pub mod spark_api;
mod tez;
pub mod units;
pub mod yarn;

#[cfg(test)]
mod tests;

pub use catalog::{
    ApplicationInfo, ApplicationStatus, Attempt, History, HistorySettings, Listing, Problem, delete_old_catalogs,
};
pub use figures::{TaskMetric, TaskMetrics};
pub use hosts::{HostMatch, match_host};
pub use indexes::LoadedApplication;
pub use model::{
    Application, AttemptSummary, Executor, ExecutorStageSummary, Job, JobStatus, SqlExecution, Stage, StageStatus,
    Task, TaskCounts, TaskStatus,
};
pub use old_names::*;
pub use plans::{PlanGraph, PlanNode};
pub use search::{SearchWords, YarnMatches, search_yarn_records};
pub use secrets::{Redacted, mask, mask_json};
pub use tez::Dag;

/// Why there is no answer. Each message is one line.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// No such application, or no such part of it.
    #[error("{0}")]
    Unknown(String),
    /// The question is wrong.
    #[error("{0}")]
    BadRequest(String),
    /// A file's content is at fault, so another attempt would not help.
    #[error("{0}")]
    Unreadable(String),
    /// A file cannot be reached.
    #[error(transparent)]
    Storage(#[from] archive::Error),
}

impl From<tokio::task::JoinError> for Error {
    fn from(cause: tokio::task::JoinError) -> Self {
        Self::Unreadable(format!("reading it has failed: {cause}"))
    }
}
