//! Moving a frozen head into the archive.
//!
//! `persist.rs` encodes the head as Parquet files in the local outbox. `commit.rs` uploads and commits them, and then
//! trims the WAL. `local_copies.rs` keeps recent files on local disk afterwards.

mod commit;
mod local_copies;
mod outbox;
mod persist;

pub(crate) use commit::{Committer, Destination};
pub(crate) use local_copies::use_local_copies;
pub(crate) use outbox::Outbox;
pub(crate) use persist::{BatchBuilder, Persist, persist};
