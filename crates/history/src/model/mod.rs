//! The state of a Spark application that its events add up to: jobs, stages, tasks, executors and SQL executions.
//!
//! Start at [`Application`]. The files here define the data, and `replay` applies events to it. All that grows with the
//! log is in [`Table`](crate::Table)s, which `memory` has spill to disk.
//!
//! An index stores these types in postcard's encoding, which has no field names. So fields may be renamed, but adding,
//! removing or reordering one needs a new `FORMAT` in `catalog/versions.rs`.

mod application;
mod connect;
mod executor;
mod job;
mod last_work;
mod memory;
mod packed;
mod replay;
mod sql_execution;
mod stage;
mod stage_tasks;
mod storage;
mod streaming;
mod summary;
mod task;
mod task_counts;

#[cfg(test)]
mod tests;
mod view_acl;
mod workload;

pub use application::Application;
pub(crate) use connect::{ConnectOperation, ConnectSession};
pub use executor::Executor;
pub use job::{Job, JobStatus};
pub use sql_execution::{Plan, SqlExecution};
pub use stage::{ExecutorStageSummary, Stage, StageStatus};
pub use stage_tasks::{SortedTasks, TaskBatch};
pub use storage::CachedRdd;
pub(crate) use storage::{BlockSize, CachedPartition};
pub use streaming::Batch;
pub use summary::AttemptSummary;
pub use task::{Task, TaskStatus};
pub use task_counts::TaskCounts;
pub use view_acl::User;
pub(crate) use view_acl::{ACL_MARKS, ViewAcl};
