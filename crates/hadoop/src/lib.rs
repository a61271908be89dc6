//! Hadoop's configuration, and an HDFS reader that sees the whole of an open file.
//!
//! A NameNode does not know how long a file is while it is being written. Only the DataNodes of
//! its last block do, so [`Hdfs::open_listed`] asks them, as Hadoop's Java client does.

mod config;
mod error;
mod hdfs;
mod spnego;

pub use config::{Config, ConfigError, MountError, Service};
pub use error::Error;
#[cfg(feature = "fuzzing")]
pub use hdfs::fuzzing;
pub use hdfs::{Entry, EntryKind, Hdfs, HdfsFile, HdfsOutput, HdfsWriter, Identity};
pub use spnego::Acceptor;
