//! The agent's side of a collector: sending it samples, finding its peers, and asking what it has received.

mod discovery;
mod endpoint;
mod http;
mod inspector;
mod send;

pub use discovery::known_collectors;
pub use http::HttpCollector;
pub use inspector::{Hosts, Inspector};
pub use send::{Collector, Sendable};
