//! The parts of compaction that every table needs: merging an hour's files, and deciding what time it is.
//!
//! Any number of processes may compact one table at once. Each result is a single commit that replaces its inputs, and
//! that is given up if another process has replaced them first. When to merge, what to derive and what expires is up
//! to the data model.

mod cache_fill;
mod clock_jump;
mod merge_hour;
mod output;
mod trusted_time;

pub(crate) use cache_fill::fill_merge_cache;
pub(crate) use clock_jump::ClockJumpDetector;
pub(crate) use merge_hour::{is_merged, limit_inputs, merge_hour};
pub(crate) use output::{Job, Output};
pub(crate) use trusted_time::{CLOCK_TOLERANCE_MS, TrustedTime};
