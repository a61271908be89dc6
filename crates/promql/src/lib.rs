//! Evaluates PromQL as Prometheus 3 defines it, without native histograms and experimental functions.
//!
//! [`Query::parse`] checks a query, and [`Query::run`] evaluates it over the series of a [`Source`]. This crate does no
//! I/O of its own.
//!
//! Prometheus works through a query step by step. This crate works series by series, with all steps at once, so an
//! aggregation holds only its groups and never all of its input. Start reading at `Evaluator::fold` in `evaluator.rs`.

mod aggregate;
mod binary;
mod durations;
mod error;
mod evaluator;
mod functions;
pub mod json;
mod limits;
mod math;
mod query;
mod selectors;
mod source;
mod steps;
mod vector;

#[cfg(test)]
mod tests;

pub use durations::parse_duration;
pub use error::Error;
pub use limits::Limits;
pub use math::plain_number;
pub use query::{Answer, Query, parse_selector};
pub use source::{Part, Source, Visitor};
pub use steps::{LOOK_BACK_MS, Steps};
pub use vector::Series;
