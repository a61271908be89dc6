//! Metric points: the write-ahead log (WAL), the head in memory, and Delta tables in the archive.
//!
//! A point is acknowledged once the WAL is synced. About every minute the head is sealed, written as
//! Parquet to a local outbox, uploaded and committed. Only then is the WAL trimmed.

mod catalog;
mod error;
mod head;
mod objects;
mod outbox;
mod points_file;
mod points_table;
mod selection;
mod stages;
mod store;
mod table;
mod uploader;
mod wal;

#[cfg(test)]
mod tests;

pub use error::Error;
pub use selection::Selection;
pub use store::{DataDir, Store};
