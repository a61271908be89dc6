//! Delivery: samples gather in memory until the next send, and go to the spool if that fails.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use archive::disk::blocking;
use series::{Metric, Name, Point, Series};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::spool::{Spool, oldest_ms};
use crate::{Collector, SendError};

const MAX_SPOOL_LEN: u64 = 256 * 1024 * 1024;
/// Where the spool cannot be written either.
const MAX_POINTS_IN_MEMORY: usize = 200_000;

/// One host's samples on their way to a collector.
pub struct Outbox {
    host: Name,
    collector: Box<dyn Collector>,
    fresh: Mutex<Fresh>,
    has_fresh: Notify,
    spool: Arc<Mutex<Spool>>,
}

#[derive(Default)]
struct Fresh {
    by_metric: BTreeMap<Metric, Vec<Point>>,
    /// Taken for a request that has not ended. A stop may cut that short.
    under_way: Arc<[Series]>,
    points: usize,
}

impl Outbox {
    /// `host` is the name that its series are kept under.
    pub fn open(host: Name, collector: Box<dyn Collector>, spool_dir: &Path) -> Result<Self, archive::Error> {
        let spool = Spool::open(spool_dir, MAX_SPOOL_LEN);
        let spool = spool.map_err(|cause| archive::Error::io(format_args!("use {}", spool_dir.display()), &cause))?;
        Ok(Self { host, collector, fresh: Mutex::default(), has_fresh: Notify::new(), spool: Arc::new(spool.into()) })
    }

    /// Takes the figures of one app at one time.
    pub fn add(&self, app: &Name, time_ms: i64, figures: Vec<(Name, f64)>) {
        let mut fresh = lock(&self.fresh);
        if fresh.points < MAX_POINTS_IN_MEMORY {
            fresh.points += figures.len();
            for (name, value) in figures {
                let metric = Metric { app: app.clone(), name, instance: Name::default() };
                fresh.by_metric.entry(metric).or_default().push(Point { time_ms, value });
            }
        }
        self.has_fresh.notify_one();
    }

    /// Sends at most every `interval`, for ever. `on_change` hears the time of the oldest sample that is not delivered.
    pub async fn run(&self, interval: Duration, on_change: impl Fn(Option<i64>)) -> Infallible {
        let (mut next, mut is_failing) = (Instant::now(), false);
        loop {
            self.has_fresh.notified().await;
            on_change(self.oldest_unsent_ms());
            sleep_until(next).await;
            next = Instant::now() + interval;
            let outcome = self.deliver(next).await;
            match &outcome {
                Err(error) if !is_failing => tracing::warn!("{error}; samples wait in the data directory"),
                Ok(()) if is_failing => tracing::info!("samples are delivered again"),
                _ => {}
            }
            is_failing = outcome.is_err();
            on_change(self.oldest_unsent_ms());
        }
    }

    /// Delivers what it can by `deadline`, and spools the rest for the next start.
    pub async fn close(&self, deadline: Instant) -> Result<(), SendError> {
        let delivered = tokio::time::timeout_at(deadline, self.deliver(deadline)).await;
        self.spool_under_way().await?;
        delivered.unwrap_or(Ok(()))?;
        if self.oldest_unsent_ms().is_some() { Err(SendError("the collector is too slow".into())) } else { Ok(()) }
    }

    /// The time of the oldest sample that is not delivered, in Unix milliseconds.
    pub fn oldest_unsent_ms(&self) -> Option<i64> {
        let fresh = lock(&self.fresh);
        let gathered = fresh.by_metric.values().filter_map(|points| Some(points.first()?.time_ms));
        gathered.chain(oldest_ms(&fresh.under_way)).chain(lock(&self.spool).oldest_ms()).min()
    }

    /// Fresh samples go first, and then the spool until `pause_at`, so that a backlog delays no chart.
    /// A sample that is sent twice still counts once.
    async fn deliver(&self, pause_at: Instant) -> Result<(), SendError> {
        let series = self.take_fresh();
        if !series.is_empty() {
            if let Err(error) = self.collector.send(&series).await {
                return self.spool_under_way().await.and(Err(error));
            }
            self.forget_under_way();
        }
        while let Some(series) = self.with_spool(Spool::first).await? {
            if Instant::now() >= pause_at {
                break;
            }
            self.collector.send(&series).await?;
            self.with_spool(Spool::pop).await?;
        }
        Ok(())
    }

    fn take_fresh(&self) -> Arc<[Series]> {
        let mut fresh = lock(&self.fresh);
        let mut by_metric = std::mem::take(&mut fresh.by_metric);
        for Series { metric, points, .. } in &*fresh.under_way {
            by_metric.entry(metric.clone()).or_default().extend(points);
        }
        fresh.under_way =
            by_metric.into_iter().map(|(metric, points)| Series { metric, host: self.host.clone(), points }).collect();
        fresh.under_way.clone()
    }

    fn forget_under_way(&self) {
        let mut fresh = lock(&self.fresh);
        fresh.points -= std::mem::take(&mut fresh.under_way).iter().map(|series| series.points.len()).sum::<usize>();
    }

    async fn spool_under_way(&self) -> Result<(), SendError> {
        let series = self.take_fresh();
        if !series.is_empty() {
            self.with_spool(move |spool| spool.push(&series)).await?;
            self.forget_under_way();
        }
        Ok(())
    }

    async fn with_spool<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Spool) -> io::Result<T> + Send + 'static,
    ) -> Result<T, SendError> {
        let spool = self.spool.clone();
        blocking(move || work(&mut lock(&spool)))
            .await
            .map_err(|cause| SendError(format!("cannot use the spool: {cause}")))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;

    use super::*;

    struct AwayUntil(Instant, Arc<Mutex<Vec<i64>>>);

    #[async_trait]
    impl Collector for AwayUntil {
        async fn send(&self, series: &[Series]) -> Result<(), SendError> {
            if Instant::now() < self.0 {
                tokio::time::sleep(Duration::from_secs(25)).await;
                return Err(SendError("away".into()));
            }
            lock(&self.1).extend(series[0].points.iter().map(|point| point.time_ms));
            Ok(())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_across_a_restart_is_filled_in_with_no_loss_or_doubling() {
        let (dir, received, back_at) =
            (tempfile::tempdir().unwrap(), Arc::default(), Instant::now() + Duration::from_hours(1));
        for samples in [0..200, 200..400] {
            let outbox =
                Outbox::open("h".into(), Box::new(AwayUntil(back_at, Arc::clone(&received))), dir.path()).unwrap();
            let sampling = async {
                for number in samples.clone() {
                    outbox.add(&"a".into(), number, vec![("m".into(), 1.0)]);
                    tokio::time::sleep(Duration::from_secs(10)).await;
                    assert!(lock(&outbox.fresh).points < 10);
                }
            };
            tokio::select! {
                () = sampling => {}
                never = outbox.run(Duration::from_secs(10), |_| {}) => match never {},
            }
            let is_delivered = outbox.close(Instant::now() + Duration::from_secs(15)).await.is_ok();
            assert_eq!(
                (is_delivered, outbox.oldest_unsent_ms()),
                if samples.start == 0 { (false, Some(0)) } else { (true, None) }
            );
        }
        let mut received = lock(&received).clone();
        received.sort_unstable();
        assert_eq!(received, (0..400).collect::<Vec<_>>());
    }
}
