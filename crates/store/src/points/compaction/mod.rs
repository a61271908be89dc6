//! What a round of compaction does to this data model's tables. `steps.rs` has the order of the steps.
//!
//! None of it changes an answer, and any number of processes may do it at once. Each result is one commit, which is
//! given up if another process has done the same work first.

mod expiry;
mod merge;
mod retire;
mod rollup;
mod round;
mod schedule;
mod steps;

pub(crate) use round::Round;
pub(crate) use schedule::{Trigger, unrolled_hours};
pub(crate) use steps::run_round;
