//! The write-ahead log (WAL): numbered segment files in one directory on local disk.
//!
//! **A record becomes durable in `writer.rs`, in `Log::write_and_sync`.** It is acknowledged only after that, so it
//! survives a killed process and a power cut. A segment is deleted once its records are committed to the archive, and
//! a start replays the segments that are left. The WAL knows nothing about tables.

mod binding;
pub(crate) mod format;
mod mark;
mod quota;
mod replay;
mod segment;
mod writer;

pub(crate) use binding::bind_to_archive;
pub(crate) use format::Record;
pub(crate) use replay::{check_versions, read_segment, replay};
pub(crate) use segment::{SealedSegments, SegmentId, segment_numbers};
pub(crate) use writer::{Applier, Writer};
