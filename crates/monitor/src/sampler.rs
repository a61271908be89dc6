//! Runs a sampler at a fixed interval, and adds its values to the outbox.

use std::time::Duration;

use clock::Clock;
use series::{HOST_APP, Name};

use crate::outbox::Outbox;
use crate::ticker::Ticker;

/// The wait before the first sample. It is long enough to measure CPU shares, and short enough that the web page has
/// something to show when the user first opens it.
pub(crate) const FIRST_SAMPLE_AFTER: Duration = Duration::from_millis(500);

/// A source of metrics about this host.
pub trait Sampler: Send {
    /// Returns the name and the current value of each metric. This may block.
    fn sample(&mut self) -> Vec<(Name, f64)>;
}

/// Adds the values of `sampler` to `outbox` every `interval`, under the app `HOST`, for as long as the runtime lives.
///
/// Each sample is taken on a blocking thread, so a failing disk that stalls it holds up nothing else.
pub async fn sample_every(mut sampler: Box<dyn Sampler>, interval: Duration, outbox: &Outbox, clock: &Clock) {
    let app = Name::from(HOST_APP);
    let mut ticker = Ticker::new(FIRST_SAMPLE_AFTER, interval, clock.clone());
    loop {
        let time_ms = ticker.tick().await.timestamp_ms(clock.now_ms());
        let Ok((values, returned)) = tokio::task::spawn_blocking(|| (sampler.sample(), sampler)).await else { return };
        outbox.add(&app, time_ms, values);
        sampler = returned;
    }
}
