//! Prometheus's data model, on top of the engine. It shares the WAL, the flush and the compaction with `crate::points`.
//!
//! A series is identified by a metric and any other labels, and its samples go to the table `samples`. [`schema`] and
//! [`filter`] describe that table to the engine. A request gets the ids of its series from the [`active`] ones, is
//! written to the WAL as a [`record`], and waits in the [`head`] for the next flush. `crate::sample_reader` reads them.

pub(crate) mod active;
mod decimal;
pub(crate) mod filter;
mod flood;
pub(crate) mod head;
pub(crate) mod record;
pub(crate) mod schema;
