//! The rhythm of sampling and sending, and the queue between them.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use series::{HOST_APP, Metric, Name, Point, Series};
use tokio::sync::Notify;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};

use crate::{Collector, SendError};

/// A day of samples at the default interval, in about 5 MB.
const MAX_QUEUED: usize = 8640;
const SAMPLES_PER_REQUEST: usize = 360;
/// Long enough for CPU shares to mean something, and short enough for a first look at the page.
const FIRST_SAMPLE_AFTER: Duration = Duration::from_millis(500);

/// Measures a machine.
pub trait Sampler: Send {
    /// Metric names and their values now.
    fn sample(&mut self) -> Vec<(&'static str, f64)>;
}

/// Samples one host and delivers the samples.
pub struct Monitor {
    host: Name,
    collector: Box<dyn Collector>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    samples: VecDeque<Sample>,
    taken: u64,
}

struct Sample {
    /// Counts from 1. Times may repeat when the clock is set back.
    number: u64,
    time_ms: i64,
    figures: Vec<(&'static str, f64)>,
}

impl Monitor {
    /// `host` is the name that its series are kept under.
    pub fn new(host: Name, collector: Box<dyn Collector>) -> Self {
        Self { host, collector, queue: Mutex::default() }
    }

    /// Samples and sends for ever. A slow collector does not delay sampling. `on_change` hears the
    /// time of the oldest sample that is not delivered.
    pub async fn run(
        &self,
        mut sampler: Box<dyn Sampler>,
        sample_interval: Duration,
        send_interval: Duration,
        on_change: impl Fn(Option<i64>),
    ) -> Infallible {
        let (start, sampled) = (Instant::now() + FIRST_SAMPLE_AFTER, Notify::new());
        let sampling = async {
            let mut ticks = interval_at(start, sample_interval);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            loop {
                ticks.tick().await;
                self.enqueue(sampler.sample());
                on_change(self.oldest_unsent_ms());
                sampled.notify_one();
            }
        };
        let sending = async {
            let (mut next, mut is_failing) = (start, false);
            loop {
                sleep_until(next).await;
                sampled.notified().await;
                let outcome = self.send_queued().await;
                match &outcome {
                    Err(error) if !is_failing => tracing::warn!("{error}; samples wait in memory"),
                    Ok(()) if is_failing => tracing::info!("samples are delivered again"),
                    _ => {}
                }
                is_failing = outcome.is_err();
                on_change(self.oldest_unsent_ms());
                next = (next + send_interval).max(Instant::now());
            }
        };
        tokio::select! {
            never = sampling => never,
            never = sending => never,
        }
    }

    /// Delivers what waits, oldest first. A sample leaves the queue only once it is acknowledged.
    pub async fn send_queued(&self) -> Result<(), SendError> {
        while let Some((last_number, series)) = self.next_request() {
            self.collector.send(series).await?;
            self.queue().samples.retain(|sample| sample.number > last_number);
        }
        Ok(())
    }

    /// The time of the oldest sample that is not delivered, in Unix milliseconds.
    pub fn oldest_unsent_ms(&self) -> Option<i64> {
        self.queue().samples.front().map(|sample| sample.time_ms)
    }

    fn enqueue(&self, figures: Vec<(&'static str, f64)>) {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut queue = self.queue();
        queue.taken += 1;
        let sample = Sample { number: queue.taken, time_ms: since_epoch.as_millis() as i64, figures };
        queue.samples.push_back(sample);
        if queue.samples.len() == MAX_QUEUED {
            tracing::warn!("{MAX_QUEUED} samples wait for a collector; from now on the oldest are dropped");
        } else if queue.samples.len() > MAX_QUEUED {
            queue.samples.pop_front();
        }
    }

    fn next_request(&self) -> Option<(u64, Vec<Series>)> {
        let queue = self.queue();
        let (mut by_name, mut last_number) = (BTreeMap::<&str, Vec<Point>>::new(), None);
        for Sample { number, time_ms, figures } in queue.samples.iter().take(SAMPLES_PER_REQUEST) {
            last_number = Some(*number);
            for &(name, value) in figures {
                by_name.entry(name).or_default().push(Point { time_ms: *time_ms, value });
            }
        }
        let series = |(name, points)| Series { metric: Metric::new(HOST_APP, name), host: self.host.clone(), points };
        Some((last_number?, by_name.into_iter().map(series).collect()))
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use async_trait::async_trait;

    use super::*;

    struct Counter(f64);

    impl Sampler for Counter {
        fn sample(&mut self) -> Vec<(&'static str, f64)> {
            self.0 += 1.0;
            vec![("count", self.0)]
        }
    }

    struct AwayUntil(Instant, Arc<Mutex<Vec<f64>>>);

    #[async_trait]
    impl Collector for AwayUntil {
        async fn send(&self, series: Vec<Series>) -> Result<(), SendError> {
            if Instant::now() < self.0 {
                tokio::time::sleep(Duration::from_secs(25)).await;
                return Err(SendError("away".into()));
            }
            self.1.lock().unwrap().extend(series[0].points.iter().map(|point| point.value));
            Ok(())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_is_filled_in_with_no_loss_or_doubling() {
        let received = Arc::default();
        let collector = AwayUntil(Instant::now() + Duration::from_hours(2), Arc::clone(&received));
        let monitor = Monitor::new("h".into(), Box::new(collector));
        let ten_seconds = Duration::from_secs(10);
        let running = monitor.run(Box::new(Counter(0.0)), ten_seconds, ten_seconds, |_| {});
        tokio::time::timeout(Duration::from_hours(3), running).await.unwrap_err();
        monitor.send_queued().await.unwrap();
        assert_eq!(*received.lock().unwrap(), (1..=1080).map(f64::from).collect::<Vec<_>>());
    }
}
