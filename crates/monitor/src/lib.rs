//! Samples a host and sends its metrics to a collector.

mod collector;
#[cfg(target_os = "linux")]
mod host;
mod monitor;

pub use collector::{Collector, HttpCollector, SendError};
#[cfg(target_os = "linux")]
pub use host::HostSampler;
pub use monitor::{Monitor, Sampler};

/// The sampler of this machine, on systems that howdah can sample.
pub fn host_sampler() -> Option<Box<dyn Sampler>> {
    #[cfg(target_os = "linux")]
    return Some(Box::new(HostSampler::new("/proc".into())));
    #[cfg(not(target_os = "linux"))]
    None
}
