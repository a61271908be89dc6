//! Copies YARN's list of applications from the ResourceManager into the archive.
//!
//! The ResourceManager forgets all but its last thousand applications, and the rest are lost with the cluster.
//! `history::yarn` defines how the records are stored.

pub mod client;
pub mod recorder;
