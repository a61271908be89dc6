//! Keeps a cluster's metric series durably, and reads them back.
//!
//! A point is acknowledged once it is synced to the write-ahead log (WAL) on local disk. About every minute, the
//! points in memory are written as Parquet and committed to Delta tables in the archive. Only then is the WAL trimmed.
//!
//! Open a [`Store`], and use its [`Appender`] to write, its [`Querier`] to read and its [`Compactor`] to compact.
//! Below these are:
//!
//! - `points/` is the data model of the Ambari Metrics System (AMS): series of an app, a metric, an instance and a
//!   host, with their ids, roll-ups and retention.
//! - `labelled/` is Prometheus's data model: series of a metric and any labels. A [`SampleReader`] reads both models.
//! - `engine/` has the WAL, the flush, the Parquet files and their merge. It knows nothing about either model.
//!
//! To see where a point becomes durable, follow [`Appender::append`] to `engine/ingester.rs`, and from there to
//! `Log::write_and_sync` in `engine/wal/writer.rs`.

mod appender;
mod collectors;
mod compactor;
mod data_dir;
mod engine;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod labelled;
mod log_retention;
mod points;
mod querier;
mod sample_reader;
mod store;

#[cfg(test)]
mod tests;

pub use appender::Appender;
pub use collectors::Collectors;
pub use compactor::Compactor;
pub use data_dir::DataDir;
pub use engine::answer_memory::{AnswerMemory, Room, Rooms};
pub use engine::disk_usage::DiskUsage;
pub use engine::files::QueryStats;
pub use engine::limits::MemoryLimits;
pub use error::Error;
pub use labelled::record::Written;
pub use points::cardinality::CardinalityGuard;
pub use points::db::{ClusterStorage, OpenOptions};
pub use points::level::Level;
pub use points::query::{Partition, Scan, ScanRequest};
pub use querier::Querier;
pub use sample_reader::{SamplePart, SampleReader};
pub use store::Store;
