//! The client side of a Hadoop cluster: its configuration, HDFS, and HTTP with Kerberos.
//!
//! - [`Config`] reads the site files by Hadoop's own rules (`config/`).
//! - [`Hdfs`] lists and reads files, including all flushed bytes of a file that is still being written. [`HdfsWriter`]
//!   writes them (`hdfs/`).
//! - [`Http`] calls the web pages of daemons and collectors, and answers a demand for Kerberos with SPNEGO (`http/`).
//!   [`Acceptor`] is the server's side of that exchange (`spnego.rs`).
//!
//! An [`Identity`] tells each client who it acts as. This crate knows nothing of S3 or of metrics.

mod config;
mod error;
mod hdfs;
mod http;
mod identity;
mod spnego;

pub use config::{Config, ConfigError, MountError, Service};
pub use error::Error;
#[cfg(feature = "fuzzing")]
pub use hdfs::fuzzing;
pub use hdfs::{Entry, EntryKind, Hdfs, HdfsFile, HdfsOutput, HdfsWriter};
pub use http::{Http, HttpError, tls_config};
pub use identity::Identity;
pub use spnego::{Acceptor, TokenError};
