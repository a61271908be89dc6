//! How other processes find a collector and ask it questions.
//!
//! A collector leaves `server.json` in its data directory and a heartbeat file in the archive. This crate defines
//! those files, the messages that go to the addresses in them, and the clients that send the messages. It links no
//! storage engine, so `howdah-slim` can use it for `status`, `verify` and `accept`.
//!
//! Start with [`ServerState`] for the server on this machine, and with [`peer`] for the collectors of an archive.

mod archive_settings;
mod client;
mod compaction;
pub mod data_dir;
mod error;
pub mod peer;
mod report;
mod server_state;

pub use archive_settings::ArchiveSettings;
pub use client::{COMPACT_PATH, FLUSH_PATH, STATUS_PATH};
pub use compaction::{CompactOptions, CompactionStats};
pub use error::Error;
pub use report::{Backlog, ClockSkew, Intake, Problem, ServerReport};
pub use server_state::ServerState;

/// The name of the host metric by which an agent shows that it is alive. Its value is the longest time in seconds
/// until the agent sends it again, or 0 when the agent has stopped with nothing left to ship.
pub const HEARTBEAT_METRIC: &str = "agent_heartbeat_seconds";
