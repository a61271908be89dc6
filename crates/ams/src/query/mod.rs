//! Answers `GET /metrics` in three steps, of which the caller does the second.
//!
//! 1. `request.rs` checks the parameters, and `planner.rs` looks up their series in the index and makes a [`Plan`].
//! 2. The caller reads each of the plan's selections from the store.
//! 3. `plan.rs` names, ranks and aggregates the series that were read, and writes the reply.

mod functions;
mod metric_names;
mod plan;
mod planner;
mod precision;
mod request;

pub use plan::{Plan, stamp_offset_ms};
pub use planner::Kept;
pub use request::Query;
