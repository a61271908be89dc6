//! Where things are kept: URLs, and one storage contract over disk, S3 and HDFS.
//!
//! Shipped logs and metric tables both go through [`Storage`], so credentials, encryption, retries
//! and durability are settled once.

mod access;
mod backoff;
pub mod disk;
mod error;
pub mod external;
#[cfg(feature = "faults")]
pub mod faults;
pub mod layout;
mod location;
pub mod note;
mod s3;
pub mod state_file;
pub mod state_object;
mod storage;
pub mod stored_note;

pub use access::{Access, AwsKeys, Encryption};
pub use error::{Error, ErrorKind};
pub use location::{Location, LocationError};
pub use s3::{StartupRetries, StartupRetries as Patience};
pub use storage::{Body, Expect, Object, Storage, Unfinished, Version, Write, is_temporary};
