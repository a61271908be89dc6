//! Metric points: the write-ahead log (WAL), the head in memory, Delta tables in the archive, and their upkeep.
//!
//! A point is acknowledged once the WAL is synced. About every minute the head is sealed, written as
//! Parquet to a local outbox, uploaded and committed. Only then is the WAL trimmed.

mod api;
mod budget;
mod catalog;
mod containers;
mod copies;
mod digests;
mod error;
mod files;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod head;
mod holdings;
mod importing;
mod layout;
mod losses;
mod mending;
mod outbox;
mod peers;
mod reading;
mod records;
mod routine;
mod stages;
mod store;
mod table;
mod tables;
mod terms;
mod upkeep;
mod uploader;
mod wal;

#[cfg(test)]
mod tests;

pub use api::{Appender, Collectors, Compactor, OpenOptions, Querier};
pub use budget::MemoryLimits;
pub use catalog::CardinalityGuard;
pub use error::Error;
pub use files::QueryStats;
pub use layout::Level;
pub use peers::{Heartbeat, Link, Member, heartbeats};
pub use reading::{Scan, ScanRequest};
pub use store::{Backlog, Cluster, Cluster as ClusterStorage, DataDir, Store};
pub use upkeep::{CompactOptions, CompactionStats};
pub use wal::Disk;
