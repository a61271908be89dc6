//! The other collectors that write to the same archive.
//!
//! Collectors need no coordination to record. But a query must also see the points that another collector has
//! acknowledged and not flushed yet, so each collector keeps track of who else is there and whether they answer.
//!
//! `membership.rs` keeps the heartbeat files in the archive, and `peer_set.rs` pings the collectors that they name.
//! The messages and their transport are in `control::peer`.

mod membership;
mod peer;
mod peer_set;

pub(crate) use membership::Membership;
pub(crate) use peer_set::{ARCHIVE_TIMEOUT, LocalStore, PeerSet};
