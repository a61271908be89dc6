//! The data model of the Ambari Metrics System (AMS), on top of the engine.
//!
//! A series is identified by an app, a metric, an instance and a host. Its raw points go to the table `points`, and
//! compaction summarises them in the table `rollups` at several [`level`]s. The [`catalog`] gives each metric and host
//! the id that AMS would. Reports of YARN [`containers`] share the WAL, and have a table of their own.
//!
//! The modules build on one another in this order:
//!
//! 1. [`filter`], [`presence`], [`schema`] and [`record`] describe the tables and the WAL's records to the engine.
//! 2. [`head`], [`manifest`] and [`catalog`] are the state in memory, which [`shared`] gathers.
//! 3. [`query`] answers selections and scans from that state.
//! 4. [`tables`] keeps the state in step with the Delta tables, and [`db`] opens, flushes and repairs it all.
//! 5. [`compaction`], [`import`] and [`containers`] work on a [`db::Db`].

pub(crate) mod cardinality;
pub(crate) mod catalog;
pub(crate) mod compaction;
pub(crate) mod container_row;
pub(crate) mod containers;
pub(crate) mod db;
pub(crate) mod filter;
pub(crate) mod head;
pub(crate) mod import;
pub(crate) mod level;
pub(crate) mod manifest;
mod name_search;
pub(crate) mod presence;
pub(crate) mod query;
pub(crate) mod record;
mod repair;
pub(crate) mod schema;
pub(crate) mod shared;
pub(crate) mod tables;

#[cfg(test)]
pub(crate) mod fixtures;
