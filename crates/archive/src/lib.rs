//! Reaches the storage that howdah keeps its archive in: a local disk, HDFS or S3.
//!
//! Shipped logs and metric tables both go through the [`Storage`] trait, so credentials, encryption, retries and
//! durability are solved in one place. This crate does not know what the files contain.
//!
//! Start reading at `storage.rs`, which states the contract that `local/`, `hdfs.rs` and `s3/` implement. [`Access`]
//! opens the right one for a [`Location`], and [`layout`] names every folder of an archive. [`state_file`] and
//! [`state_object`] keep small JSON files safe from damage, and [`disk`] makes local writes durable. [`closing`] tells
//! readers of a write to a cluster that was taken for dead.

mod access;
mod backoff;
mod clients;
pub mod closing;
mod cloud;
pub mod disk;
mod error;
pub mod external;
#[cfg(feature = "faults")]
pub mod faults;
mod file_tree;
mod hdfs;
pub mod layout;
mod local;
mod location;
mod ordered_walk;
mod s3;
pub mod state_file;
pub mod state_object;
mod storage;
mod temporary;

pub use access::Access;
pub use clients::Clients;
pub use error::{Error, ErrorKind};
pub use location::{Location, LocationError};
pub use s3::{AwsKeys, Encryption, StartupRetries};
pub use storage::{Body, Depth, Expect, Object, Page, Pages, Storage, Unfinished, Version, Write};
pub use temporary::is_temporary;
