//! Lists the applications in an archive, and reads the Spark event log of each.
//!
//! Start reading at [`History`]. It joins Spark's event logs, Tez's timeline files and YARN's records into one list of
//! applications. On request it replays an event log into an [`Application`], which the page, SQL and [`spark_api`] all
//! read. [`ApplicationInfo::profile`] condenses that for the crate `diagnosis`, which says why it was slow or failed.
//!
//! An event log passes through these modules, in this order:
//!
//! - `log` finds its files, decompresses them and cuts them into lines.
//! - `events` parses the lines, and has `secrets` mask their text.
//! - `model` adds the events up to jobs, stages, tasks and executors. It keeps them in the tables of `records`, which
//!   spill to disk, and sorts them with `selection`.
//! - `index` drives those steps, and caches the result so that a growing log is read only once.
//! - `profile` condenses the model.
//!
//! `catalog` builds the list, for which it reads only the two ends of each log. [`yarn`] and `tez` read the other two
//! kinds of record, and `search` finds applications by keyword. The list takes what it can from the run [`Summaries`].

mod cache_files;
mod catalog;
mod error;
mod events;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod history;
mod host_names;
mod index;
mod log;
mod masked_log;
mod model;
mod plans;
mod profile;
mod records;
mod search;
mod secrets;
mod selection;
mod settings;
pub mod spark_api;
mod summaries;
mod tez;
pub mod yarn;

#[cfg(test)]
mod tests;

pub use catalog::{
    ApplicationInfo, ApplicationStatus, Attempt, CATALOG_FORMAT, ClusterSummary, Listing, Problem, delete_old_catalogs,
    is_cluster_name,
};
pub use error::Error;
pub use events::{TaskMetric, TaskMetrics};
pub use history::History;
pub use host_names::{HostMatch, match_host};
pub use index::LoadedApplication;
pub use model::{
    Application, AttemptSummary, Batch, CachedRdd, Executor, ExecutorStageSummary, Job, JobStatus, Plan, SortedTasks,
    SqlExecution, Stage, StageStatus, Task, TaskBatch, TaskCounts, TaskStatus, User,
};
pub use plans::{PlanGraph, PlanNode, adaptive_changes};
pub use profile::{HOST_METRICS, HostSeries};
pub use records::Table;
pub use search::SearchWords;
pub use secrets::{Redacted, mask, mask_json};
pub use selection::Smallest;
pub use settings::{CACHE_DIR, HistorySettings, LOCAL_CLUSTER};
pub use summaries::{ClosedCluster, Summaries};
pub use tez::Dag;
