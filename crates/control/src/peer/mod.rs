//! How the collectors of one archive, and commands such as `verify`, find and ask a collector.
//!
//! Each collector keeps a [`Heartbeat`] file in the archive, which gives its address and a token. A caller sends a
//! [`Request`] there over a [`Link`], and the collector's store answers it.

mod heartbeat;
mod link;
mod message;

pub use heartbeat::{FLUSH_TIMEOUT, Heartbeat, PING_TIMEOUT, PeerError, heartbeats};
pub use link::{HttpLink, Link, LinkError, Member, PEER_PATH};
pub use message::{News, Refusal, Request, VersionMismatch, decode, encode};
