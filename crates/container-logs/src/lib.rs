//! Finds and reads the logs of YARN's containers in the archive, for the page and for `howdah logs`.
//!
//! A log gets into the archive in two ways. An agent may ship it from the node's disk while it is written, and
//! [`ShippedLogs`] finds those copies. Or the NodeManager aggregates all of an application's logs into one file in HDFS,
//! which an agent then ships, and [`AggregatedLogs`] finds and opens those files. Both give a [`ContainerLog`].
//!
//! An aggregated file can hold gigabytes, and any user of the cluster can write one. So it is read in small ranges,
//! and memory grows only with bytes that were really read, up to fixed limits.
//!
//! For aggregated logs, start at `aggregated`. It finds the files, `node_file` has `tfile` or `ifile` list the logs in
//! each, and `log` reads the text of one.

mod aggregated;
mod contents;
mod error;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod host_listing;
mod ids;
mod ifile;
mod java;
mod log;
mod node_file;
mod reader;
mod shipped;
mod source;
mod tfile;
mod tfile_encoding;

#[cfg(test)]
mod tests;

pub use aggregated::{AggregatedLogs, FoundFiles};
pub use error::{Error, Fault};
pub use host_listing::{container_and_name, mentions_application};
pub use ids::{ApplicationId, ContainerId, IdError};
pub use log::ContainerLog;
pub use node_file::{Listing, NodeFile};
pub use shipped::ShippedLogs;
