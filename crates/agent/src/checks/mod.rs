//! The logic of the commands that judge a node.
//!
//! | Command | Question |
//! |---|---|
//! | [`status`] | Is the agent or the server keeping up right now? |
//! | [`verify`] | Is everything in the archive, so that the cluster may be terminated? |
//! | [`doctor`] | Would an agent with these settings work? |
//! | [`accept`] | Which incidents are open? It also closes those that the operator accepts. |
//!
//! Each runs in its own process, beside the agent. It returns a report or fills in a [`Checklist`], and the caller
//! prints that.

pub mod accept;
mod checklist;
mod collectors;
pub mod doctor;
pub mod status;
pub mod verify;

pub use checklist::{Checklist, LineKind};
