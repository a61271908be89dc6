//! Copies the history out of a running Ambari Metrics collector (AMS) into a store, through AMS's HTTP API.
//!
//! AMS cuts a large reply without saying so, and has no call that exports a table. So the importer lists AMS's metrics
//! and hosts, and then splits each table into queries that are too small to be cut. Checkpoints in the archive let a
//! second run ask only for what is new.
//!
//! Start reading at [`Import`] in `import.rs`. `client.rs` makes the requests, `query.rs` splits them, `reply.rs` turns
//! replies into rows, and `writer.rs` stores those.

mod catch_up;
mod checkpoint;
mod client;
mod compare;
mod error;
mod import;
mod inventory;
mod lookback;
mod query;
mod reply;
mod stats;
mod table;
mod writer;

pub use catch_up::needs_another_pass;
pub use compare::Comparison;
pub use error::Error;
pub use import::{Ams, Import};
pub use stats::ImportStats;
pub use table::AmsTable;
