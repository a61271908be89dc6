//! The real servers that tests run against, all on loopback, and howdah's binary as a test drives it.
//!
//! Each server stops when its value is dropped.

pub mod bench;
pub mod chaos;
pub mod demo;
mod event_log;
mod files;
pub mod formats;
mod hbase;
mod hdfs;
mod hive;
mod howdah;
pub mod http;
mod kdc;
mod machine;
mod minio;
pub mod package;
mod process;
pub mod prometheus;
pub mod proxy;
mod router;
mod sandbox;
mod spark;
mod timeline_server;
mod tools;
mod victoria;
mod yarn;

pub use event_log::EventLog;
pub use files::{Files, files_in};
pub use hbase::HBase;
pub use hdfs::{Hdfs, HdfsClient, HdfsOptions};
pub use hive::Hive;
pub use howdah::{Howdah, Outcome, Running};
pub use kdc::Kdc;
pub use machine::{Machine, Network};
pub use minio::Minio;
pub use process::{Daemon, free_port, is_root, run, wait_for};
pub use router::Router;
pub use rustix::process::Signal;
pub use sandbox::{Cgroup, Sandbox};
pub use spark::{Spark, SparkJob};
pub use timeline_server::TimelineServer;
pub use tools::{Tools, checkout};
pub use yarn::Yarn;
