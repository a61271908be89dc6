//! The routes for programs, with one file for each protocol.

pub(crate) mod ams;
pub(crate) mod explain;
mod extract;
mod long_reply;
pub(crate) mod operations;
pub(crate) mod prometheus;
pub(crate) mod remote_write;
pub(crate) mod self_metrics;
pub(crate) mod spark;
pub(crate) mod sql;

pub use sql::SQL_PATH;
