//! Samples a host and its daemons, and sends their metrics to a collector.

mod collector;
#[cfg(target_os = "linux")]
mod host;
mod http;
mod inspector;
pub mod jmx;
mod membership;
mod outbox;
mod rhythm;
mod sampler;
mod spool;
mod tls;
pub mod yarn;

pub use collector::{Collector, HttpCollector, SendError};
pub use http::{Http, HttpError};
pub use inspector::{Hosts, Inspector};
pub use membership::known_collectors;
pub use outbox::Outbox;
pub use sampler::{Sampler, host_sampler, sample_host};
pub use tls::tls_config;
