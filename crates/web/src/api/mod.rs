//! The routes for programs, with one file for each protocol.

pub(crate) mod ams;
mod extract;
mod long_reply;
pub(crate) mod operations;
pub(crate) mod prometheus;
pub(crate) mod remote_write;
pub(crate) mod runs;
pub(crate) mod self_metrics;
pub(crate) mod spark;
pub(crate) mod sql;
pub(crate) mod tools;
