//! The state of a Spark application that its events add up to: jobs, stages, tasks, executors and SQL executions.
//!
//! Start at [`Application`]. The files here define the data, and `replay` applies events to it. Nothing here does I/O.
//!
//! An index stores these types in postcard's encoding, which has no field names. So fields may be renamed, but adding,
//! removing or reordering one needs a new `FORMAT` in `catalog/versions.rs`.

mod application;
mod executor;
mod job;
mod packed;
mod replay;
mod sql_execution;
mod stage;
mod summary;
mod task;
mod task_counts;

pub use application::Application;
pub use executor::Executor;
pub use job::{Job, JobStatus};
pub use sql_execution::SqlExecution;
pub(crate) use stage::MAX_SORTED_VALUES;
pub use stage::{ExecutorStageSummary, Stage, StageStatus};
pub use summary::AttemptSummary;
pub use task::{Task, TaskStatus};
pub use task_counts::TaskCounts;
