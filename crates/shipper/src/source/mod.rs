//! Lists and reads the places where logs are written. howdah never writes to a source.
//!
//! `listing.rs` defines the [`Source`] trait. `local.rs`, `hdfs.rs` and `s3.rs` implement it for a directory, and
//! `aggregated.rs` wraps the first two so that a huge tree is listed a little at a time. `rotating.rs` implements it
//! for the patterns of `--logs`, with the help of `glob.rs`, `held.rs` and `watch.rs`.

mod aggregated;
mod glob;
mod hdfs;
mod held;
mod listing;
mod local;
mod rotating;
mod s3;
mod watch;

pub(crate) use self::aggregated::AggregatedSource;
pub(crate) use self::glob::{Globs, has_missing_root};
pub(crate) use self::hdfs::HdfsSource;
pub use self::held::OpenFiles;
#[cfg(test)]
pub(crate) use self::listing::DirectoryListing;
pub(crate) use self::listing::{Listing, Scan, Source, Tree};
pub(crate) use self::local::LocalSource;
pub(crate) use self::rotating::RotatingSource;
pub(crate) use self::s3::S3Source;
