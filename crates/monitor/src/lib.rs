//! Samples a host and sends its metrics to a collector.

mod collector;
#[cfg(target_os = "linux")]
mod host;
mod outbox;
mod sampler;
mod spool;

pub use collector::{Collector, HttpCollector, SendError};
pub use outbox::Outbox;
pub use sampler::{Sampler, host_sampler, sample_host};
