//! The pages of one application. `tabs.rs` draws what they have in common, and chooses among them.

mod cells;
mod context;
mod environment;
mod executors;
mod jobs;
mod logs;
mod overview;
mod sql;
mod stages;
mod tabs;
mod tasks;

pub(super) use logs::AGGREGATED_SEGMENT;
pub(super) use tabs::page;
