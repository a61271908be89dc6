//! Finds a node's logs, daemons and ResourceManagers in the configuration of Hadoop, Spark and EMR.
//!
//! Everything here reads files and may resolve host names, so it blocks.

pub mod daemons;
mod emr_logs;
mod error;
mod hadoop_path;
pub mod logs;
pub mod resourcemanagers;
pub mod source;
mod spark;
pub mod yarn_site;
