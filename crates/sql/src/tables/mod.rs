//! The tables that a query can read. `catalog.rs` lists them all.

mod applications;
mod batch;
mod catalog;
mod containers;
mod filters;
mod lazy_scan;
mod metadata;
mod metrics;
mod samples;
mod series;

pub(crate) use self::series::Summarize;
pub(crate) use catalog::{column_heading, describe, list, register};
