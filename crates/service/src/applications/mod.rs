//! Searches the applications of an archive, and answers questions about one of them.
//!
//! The `history` crate lists applications and replays their logs. This module selects, sorts and summarizes what
//! `history` has built. Start with [`ApplicationView`].

mod explaining;
mod failures;
mod listing;
mod plan;
mod recent;
mod streaming;
mod tasks;
mod view;

pub(crate) use explaining::gaps;
pub use explaining::{ExplainRequest, Workload};
pub use failures::Failure;
pub use listing::ApplicationFilter;
pub use plan::Plan;
pub use recent::{RecentRuns, Waste};
pub use tasks::{MeasureUnit, Quartiles, TASK_MEASURES, TASK_PARTS, TaskMeasure, TaskPage, task_parts, task_time_ms};
pub use view::{ApplicationView, Setting};
