//! Opens, commits to and vacuums Delta Lake tables in the archive.
//!
//! This crate does not know what a table's rows mean. A caller encodes a Parquet file, uploads it through the table's
//! [`Directory`], and then commits it to the [`Table`]. The `deltalake` library keeps the log, and all of its I/O goes
//! through [`archive::Storage`].
//!
//! Start with [`Table`]. [`checksums`] protects Parquet files against damage, and [`records`] encodes the files of
//! small tables.

pub mod checksums;
mod data_file;
mod directory;
mod error;
mod log;
mod log_copies;
mod object_store_adapter;
pub mod records;
mod table;

#[cfg(test)]
mod tests;

pub use data_file::{DataFile, EncodedFile, unique_path};
pub use directory::Directory;
pub use error::Error;
pub use log::Mode;
pub use table::{Root, Table, TransactionId};
