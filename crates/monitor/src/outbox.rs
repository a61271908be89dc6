//! Delivers samples. They gather in memory until the next send, and go to the spool on disk if that fails.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use archive::disk::blocking;
use parking_lot::Mutex;
use series::{Metric, Name, Point, Series};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::collector::{Collector, Sendable};
use crate::error::SendError;
use crate::spool::{Spool, oldest_ms};

const MAX_SPOOL_LEN: u64 = 256 * 1024 * 1024;
/// New samples are dropped beyond this many points. That happens if the spool cannot be written during an outage.
const MAX_POINTS_IN_MEMORY: usize = 200_000;

/// One host's samples on their way to a collector.
pub struct Outbox<S: Sendable = Series> {
    host: Name,
    collector: Arc<dyn Collector>,
    buffer: Mutex<Buffer<S>>,
    has_new_samples: Notify,
    spool: Arc<Mutex<Spool<S>>>,
}

/// The samples that are neither delivered nor spooled.
struct Buffer<S: Sendable> {
    /// The samples that wait for the next send.
    waiting: BTreeMap<S::Key, S>,
    /// The samples that are being sent or spooled. They stay here until that succeeds, since a stop may cancel it.
    in_flight: Arc<[S]>,
    /// The number of points in both.
    points: usize,
}

impl Outbox {
    /// Adds the values that the metrics of `app` had at `time_ms`.
    pub fn add(&self, app: &Name, time_ms: i64, values: Vec<(Name, f64)>) {
        self.add_series(values.into_iter().map(|(name, value)| Series {
            metric: Metric { app: app.clone(), name, instance: Name::default() },
            host: self.host.clone(),
            points: vec![Point { time_ms, value }],
        }));
    }
}

impl<S: Sendable> Buffer<S> {
    fn add_to_waiting(&mut self, series: S) {
        match self.waiting.entry(series.key()) {
            Entry::Occupied(mut known) => known.get_mut().append(series),
            Entry::Vacant(new) => _ = new.insert(series),
        }
    }
}

impl<S: Sendable> Outbox<S> {
    /// Opens the outbox for the series of `host`, with the samples that an earlier process has left in `spool_dir`.
    pub fn open(host: Name, collector: Arc<dyn Collector>, spool_dir: &Path) -> Result<Self, archive::Error> {
        let spool = Spool::open(spool_dir, MAX_SPOOL_LEN)
            .map_err(|cause| archive::Error::io(format_args!("use {}", spool_dir.display()), &cause))?;
        let spool = Arc::new(Mutex::new(spool));
        let buffer = Mutex::new(Buffer { waiting: BTreeMap::new(), in_flight: Arc::default(), points: 0 });
        Ok(Self { host, collector, buffer, has_new_samples: Notify::new(), spool })
    }

    pub(crate) fn host(&self) -> &Name {
        &self.host
    }

    pub(crate) fn add_series(&self, all: impl IntoIterator<Item = S>) {
        let mut buffer = self.buffer.lock();
        if buffer.points < MAX_POINTS_IN_MEMORY {
            for series in all {
                buffer.points += series.times_ms().len();
                buffer.add_to_waiting(series);
            }
        }
        self.has_new_samples.notify_one();
    }

    /// Sends samples as they are added, but at most once every `interval`. This never returns.
    ///
    /// Before and after each send, `on_change` is called with [`Self::oldest_unsent_ms`].
    pub async fn run(&self, interval: Duration, on_change: impl Fn(Option<i64>)) -> Infallible {
        let mut next_send = Instant::now();
        let mut was_failing = false;
        loop {
            self.has_new_samples.notified().await;
            on_change(self.oldest_unsent_ms());
            sleep_until(next_send).await;
            next_send = Instant::now() + interval;
            let outcome = self.deliver(next_send).await;
            match &outcome {
                Err(error) if !was_failing => tracing::warn!("{error}; samples wait in the data directory"),
                Ok(()) if was_failing => tracing::info!("samples are delivered again"),
                _ => {}
            }
            was_failing = outcome.is_err();
            on_change(self.oldest_unsent_ms());
        }
    }

    /// Delivers what it can by `deadline`, and spools the rest for the next start. Fails if any sample is left.
    pub async fn close(&self, deadline: Instant) -> Result<(), SendError> {
        let delivery = tokio::time::timeout_at(deadline, self.deliver(deadline)).await;
        self.spool_buffer().await?;
        if let Ok(Err(error)) = delivery {
            return Err(error);
        }
        if self.oldest_unsent_ms().is_some() { Err(SendError::TooSlow) } else { Ok(()) }
    }

    /// Returns the time of the oldest sample that is not delivered, in Unix milliseconds.
    pub fn oldest_unsent_ms(&self) -> Option<i64> {
        let buffer = self.buffer.lock();
        let waiting = buffer.waiting.values().flat_map(Sendable::times_ms);
        waiting.chain(oldest_ms(&buffer.in_flight)).chain(self.spool.lock().oldest_ms()).min()
    }

    /// Sends the buffer, and then the spool until `pause_at`. In this order, a backlog does not delay live charts.
    ///
    /// Samples are only removed after the collector has taken them. They may thus be sent twice, but count once.
    async fn deliver(&self, pause_at: Instant) -> Result<(), SendError> {
        let series = self.move_to_in_flight();
        if !series.is_empty() {
            if let Err(error) = S::send(&*self.collector, &series).await {
                self.spool_buffer().await?;
                return Err(error);
            }
            self.clear_in_flight();
        }
        while let Some(series) = self.with_spool(Spool::peek).await? {
            if Instant::now() >= pause_at {
                break;
            }
            S::send(&*self.collector, &series).await?;
            self.with_spool(Spool::pop).await?;
        }
        Ok(())
    }

    /// Adds the waiting samples to those that are in flight, and returns them all.
    fn move_to_in_flight(&self) -> Arc<[S]> {
        let mut buffer = self.buffer.lock();
        buffer.in_flight.clone().iter().cloned().for_each(|series| buffer.add_to_waiting(series));
        buffer.in_flight = std::mem::take(&mut buffer.waiting).into_values().collect();
        buffer.in_flight.clone()
    }

    fn clear_in_flight(&self) {
        let mut buffer = self.buffer.lock();
        let cleared = std::mem::take(&mut buffer.in_flight);
        buffer.points -= cleared.iter().map(|series| series.times_ms().len()).sum::<usize>();
    }

    /// Moves all samples from memory to the spool.
    async fn spool_buffer(&self) -> Result<(), SendError> {
        let series = self.move_to_in_flight();
        if !series.is_empty() {
            self.with_spool(move |spool| spool.push(&series)).await?;
            self.clear_in_flight();
        }
        Ok(())
    }

    /// Runs `work` on a blocking thread.
    async fn with_spool<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Spool<S>) -> io::Result<T> + Send + 'static,
    ) -> Result<T, SendError> {
        let spool = self.spool.clone();
        blocking(move || work(&mut spool.lock())).await.map_err(SendError::Spool)
    }
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use tokio::time::sleep;

    use super::*;

    const INTERVAL: Duration = Duration::from_secs(10);

    /// The times of the points in each request that a collector has taken.
    type Requests = Arc<Mutex<Vec<Vec<i64>>>>;

    /// A collector that takes 25 s to fail until `up_at`, and then takes `latency` to succeed.
    struct FakeCollector {
        up_at: Instant,
        latency: Duration,
        requests: Requests,
    }

    #[async_trait]
    impl Collector for FakeCollector {
        async fn send_labelled(&self, _: &[samples::LabelledSeries]) -> Result<(), SendError> {
            unreachable!("these tests send only AMS's series")
        }

        async fn send(&self, series: &[Series]) -> Result<(), SendError> {
            if Instant::now() < self.up_at {
                sleep(Duration::from_secs(25)).await;
                return Err(SendError::InProcess("away".into()));
            }
            sleep(self.latency).await;
            self.requests.lock().push(series[0].points.iter().map(|point| point.time_ms).collect());
            Ok(())
        }
    }

    fn open(dir: &Path, up_at: Instant, latency_s: u64, requests: &Requests) -> Outbox {
        let collector = FakeCollector { up_at, latency: Duration::from_secs(latency_s), requests: requests.clone() };
        Outbox::open("h".into(), Arc::new(collector), dir).unwrap()
    }

    fn add(outbox: &Outbox, time_ms: i64) {
        outbox.add(&"a".into(), time_ms, vec![("m".into(), 1.0)]);
    }

    /// Runs the outbox until `sampling` ends.
    async fn run_during(outbox: &Outbox, sampling: impl Future<Output = ()>) {
        tokio::select! {
            () = sampling => {}
            never = outbox.run(INTERVAL, |_| {}) => match never {},
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_across_a_restart_is_filled_in_with_no_loss_or_doubling() {
        let dir = tempfile::tempdir().unwrap();
        let requests = Requests::default();
        let up_at = Instant::now() + Duration::from_hours(1);
        for (times, expected) in [(0..200, (false, Some(0))), (200..400, (true, None))] {
            let outbox = open(dir.path(), up_at, 0, &requests);
            run_during(&outbox, async {
                for time_ms in times {
                    add(&outbox, time_ms);
                    sleep(INTERVAL).await;
                    assert!(outbox.buffer.lock().points < 10);
                }
            })
            .await;
            let is_delivered = outbox.close(Instant::now() + Duration::from_secs(15)).await.is_ok();
            assert_eq!((is_delivered, outbox.oldest_unsent_ms()), expected);
        }
        let mut received = requests.lock().concat();
        received.sort_unstable();
        assert_eq!(received, (0..400).collect::<Vec<_>>());
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_sample_is_sent_at_once_and_later_ones_share_a_request() {
        let dir = tempfile::tempdir().unwrap();
        let requests = Requests::default();
        let outbox = open(dir.path(), Instant::now(), 0, &requests);
        run_during(&outbox, async {
            for second in (0..21).step_by(3) {
                add(&outbox, second);
                sleep(Duration::from_secs(3)).await;
            }
        })
        .await;
        assert_eq!(*requests.lock(), [vec![0], vec![3, 6, 9], vec![12, 15, 18]]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_backlog_is_sent_oldest_first_and_gives_way_to_new_samples() {
        let dir = tempfile::tempdir().unwrap();
        let requests = Requests::default();
        let outbox = open(dir.path(), Instant::now(), 4, &requests);
        for time_ms in 0..4 {
            add(&outbox, time_ms);
            outbox.spool_buffer().await.unwrap();
        }
        add(&outbox, 100);
        run_during(&outbox, async {
            sleep(INTERVAL).await;
            add(&outbox, 101);
            sleep(2 * INTERVAL).await;
        })
        .await;
        // A request takes 4 s, so three of them start in each interval of 10 s.
        assert_eq!(requests.lock().concat(), [100, 0, 1, 101, 2, 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_send_that_the_deadline_cuts_short_is_spooled_for_the_next_start() {
        let dir = tempfile::tempdir().unwrap();
        let requests = Requests::default();
        let outbox = open(dir.path(), Instant::now(), 60, &requests);
        add(&outbox, 7);
        assert!(matches!(outbox.close(Instant::now() + INTERVAL).await, Err(SendError::TooSlow)));
        assert_eq!(open(dir.path(), Instant::now(), 0, &requests).oldest_unsent_ms(), Some(7));
    }
}
