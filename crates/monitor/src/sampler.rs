//! Sampling a host, again and again.

use std::time::Duration;

use series::{HOST_APP, Name};

use crate::Outbox;
use crate::rhythm::Rhythm;

/// Long enough for CPU shares to mean something, and short enough for a first look at the page.
pub(crate) const FIRST_SAMPLE_AFTER: Duration = Duration::from_millis(500);

/// Measures a machine.
pub trait Sampler: Send {
    /// Metric names and their values now. It may block.
    fn sample(&mut self) -> Vec<(Name, f64)>;
}

/// The sampler of this machine, on systems that howdah can sample.
pub fn host_sampler() -> Option<Box<dyn Sampler>> {
    #[cfg(target_os = "linux")]
    return Some(Box::new(crate::host::HostSampler::new("/".into())));
    #[cfg(not(target_os = "linux"))]
    None
}

/// Samples every `interval`, for as long as the runtime lives. A failing disk may block a sample, and nothing else.
pub async fn sample_host(mut sampler: Box<dyn Sampler>, interval: Duration, outbox: &Outbox) {
    let (app, mut rhythm) = (Name::from(HOST_APP), Rhythm::new(FIRST_SAMPLE_AFTER, interval));
    loop {
        let time_ms = rhythm.next().await.time_ms();
        let Ok((figures, idle)) = tokio::task::spawn_blocking(|| (sampler.sample(), sampler)).await else { return };
        outbox.add(&app, time_ms, figures);
        sampler = idle;
    }
}
