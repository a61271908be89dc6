//! A client of HDFS that sees the whole of an open file.
//!
//! A NameNode does not know how long a file is while it is being written. Only the DataNodes of the file's last block
//! do, so the reader asks them, as Hadoop's Java client does. It never recovers a lease, which would break the writer.
//!
//! `client.rs` is the place to start. It calls `namenode.rs` and `datanode.rs` over Hadoop's RPC (`rpc.rs`). The bytes
//! of a block come over the data transfer protocol (`channel.rs`, `handshake.rs` and `packet.rs`). Writing is left to
//! the `hdfs-native` crate (`writer.rs`).

mod channel;
mod client;
mod datanode;
mod file;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod handshake;
mod namenode;
mod packet;
mod proto;
mod rpc;
mod writer;

pub use client::{Entry, EntryKind, Hdfs};
pub use file::HdfsFile;
pub use writer::{HdfsOutput, HdfsWriter};
