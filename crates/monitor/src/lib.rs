//! Samples a host and its daemons, and sends their metrics to a collector.
//!
//! [`sample_every`] measures the host (`host/`), and [`jmx::scrape_every`] reads a daemon's `/jmx` page (`jmx/`). Both
//! add their values to the [`Outbox`], which sends them to a [`Collector`] (`collector/`). While no collector answers,
//! the outbox keeps them on disk (`spool.rs`).
//!
//! [`scrape_endpoint`] does the same for a Prometheus endpoint, with an outbox of labelled series.
//!
//! Start reading in `outbox.rs`. The `agent` crate decides what is sampled, and starts these tasks.

mod collector;
mod endpoint;
mod error;
#[cfg(target_os = "linux")]
mod host;
pub mod jmx;
mod outbox;
mod sampler;
mod spool;
mod ticker;

pub use collector::{Collector, Hosts, HttpCollector, Inspector, Sendable, known_collectors};
pub use endpoint::{is_loopback, scrape_endpoint};
pub use error::SendError;
pub use outbox::Outbox;
pub use sampler::{Sampler, sample_every};

/// Returns the sampler of this machine, or `None` on a system other than Linux.
pub fn host_sampler() -> Option<Box<dyn Sampler>> {
    #[cfg(target_os = "linux")]
    return Some(Box::new(host::HostSampler::new("/".into())));
    #[cfg(not(target_os = "linux"))]
    None
}
