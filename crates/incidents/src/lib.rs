//! Keeps the record of what a cluster has lost, or may have lost.
//!
//! Whoever notices a loss, a dead collector or a silent agent records an [`Incident`] in the archive, where it
//! outlives every process and every node. `verify` and `status` fail while one is open. An incident ends when its
//! cause goes away, or when the operator accepts it with `howdah accept`. [`IncidentLog`] does each of these.

mod incident;
mod log;

pub use incident::{Incident, Kind};
pub use log::IncidentLog;
