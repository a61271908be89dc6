//! Prometheus's data model, and its two wire formats. This crate does no I/O and reads no clock.
//!
//! A [`LabelledSeries`] is the [`Sample`]s that have the same [`Labels`], and a [`Selector`] says which series a query
//! wants. [`remote_write`] reads and writes the requests that carry samples to a server, and [`exposition`] reads the
//! text that an exporter serves.
//!
//! Start reading in `labels.rs`.

pub mod exposition;
mod labels;
pub mod remote_write;
mod sample;
mod selector;

pub use labels::{InvalidLabels, Labels, METRIC_NAME, label_value, metric_name_of};
pub use sample::{LabelledSeries, Sample, merge_repeats};
pub use selector::{Comparison, Matcher, Selector};
