//! The tables that a query can read. `catalog.rs` lists them all.

mod batch;
mod catalog;
mod containers;
mod history;
mod metadata;
mod series;

pub(crate) use self::series::Summarize;
pub(crate) use catalog::{column_heading, describe, list, register};
