//! The way of a point into the store: parse, apply AMS's filters and the limits, count, and append.
//!
//! When a method here returns `Ok`, the store has synced its WAL, so the sender may be told that its points are safe.

use std::fmt::Display;
use std::sync::Arc;

use ams::{Failure, Post, Rejections, Rules};
use clock::Clock;
use control::Intake;
use parking_lot::Mutex;
use samples::remote_write::WriteRequest;
use series::{Series, SeriesHeader, Step};
use store::{Store, Written};
use tokio::sync::Semaphore;

use super::intake::IntakeCounter;
use crate::error::Error;

/// Parsing a larger body would hold up the other requests of its thread, so the runtime is told first.
const MAX_INLINE_BODY_LEN: usize = 256 * 1024;
/// The store reserves memory by the size of a request. This is about what one series takes as JSON.
const BYTES_PER_SERIES: usize = 300;
/// A sample from further in the future would look like the newest one for long.
const MAX_SAMPLE_LEAD_MS: i64 = 24 * 3_600_000;
const MAX_UNPACKED_LEN: usize = 64 * 1024 * 1024;

/// Receives the points and container reports of one cluster.
pub struct Ingester {
    store: Arc<Store>,
    rules: Rules,
    clock: Clock,
    counter: Mutex<IntakeCounter>,
    /// A short request of remote write may unpack to much. This has a permit for each byte that they may take together.
    unpacked: Semaphore,
    max_unpacked_len: usize,
}

impl Ingester {
    pub(super) fn new(store: Arc<Store>, rules: Rules, clock: Clock) -> Self {
        let max_unpacked_len = MAX_UNPACKED_LEN.min(store.limits().buffer_bytes());
        Self {
            store,
            rules,
            clock,
            counter: Mutex::default(),
            unpacked: Semaphore::new(max_unpacked_len),
            max_unpacked_len,
        }
    }

    /// Stores the good entries of a body in AMS's JSON format, and returns the bad ones.
    pub async fn post_metrics(&self, body: &[u8]) -> Result<Rejections, Error> {
        let now_ms = self.clock.now_ms();
        let oldest_ms = self.oldest_accepted_ms(now_ms);
        // The reservation must last until the store has added the new series to its index.
        let reservation = self.store.appender().reserve_series(body.len());
        let parse = || {
            let admits = |header: &SeriesHeader, time_ms| reservation.admits(header, time_ms);
            ams::read_post(body, &self.rules, oldest_ms, now_ms, &admits)
        };
        let post = self.parse(body, parse)?;
        self.append(post, now_ms).await
    }

    /// Stores samples that were taken in this process. They pass the same filters and limits as a post.
    pub async fn write_series(&self, series: &[Series]) -> Result<Rejections, Error> {
        let now_ms = self.clock.now_ms();
        let reservation = self.store.appender().reserve_series(series.len() * BYTES_PER_SERIES);
        let post =
            ams::read_series(series, &self.rules, self.oldest_accepted_ms(now_ms), now_ms, &|header, time_ms| {
                reservation.admits(header, time_ms)
            });
        self.append(post, now_ms).await
    }

    /// Stores the good samples of a request of remote write, and says why it has refused any others.
    pub async fn write_samples(&self, request: WriteRequest) -> Result<Written, Error> {
        let now_ms = self.clock.now_ms();
        let time_ms = self.store.querier().retention().sample_horizon_ms(now_ms)..now_ms + MAX_SAMPLE_LEAD_MS;
        let append = async {
            let _memory = self.unpacked.acquire_many(request.unpacked_len(self.max_unpacked_len)? as u32).await;
            self.store.appender().append_samples(request, self.max_unpacked_len, time_ms).await
        };
        let written = append.await.map_err(|error| self.refuse(error.into()))?;
        self.counter.lock().count_samples(&written, now_ms);
        Ok(written)
    }

    /// Stores the good entries of a NodeManager's report of finished containers, and returns the bad ones.
    pub async fn post_containers(&self, body: &[u8]) -> Result<Rejections, Error> {
        let now_ms = self.clock.now_ms();
        let (containers, rejections) = self.parse(body, || ams::read_containers(body, &self.rules, now_ms))?;
        self.counter.lock().count_rejections(&rejections, now_ms);
        self.store.appender().append_containers(containers).await.map_err(|error| self.refuse(error.into()))?;
        Ok(rejections)
    }

    /// Counts a post that was refused before it got here, such as one whose body is too large.
    pub fn count_refused_post(&self, cause: &dyn Display) {
        self.counter.lock().count_refused_post(cause, self.clock.now_ms());
    }

    /// Calls `read` with the counts so far. Posts wait meanwhile, so `read` must be quick.
    pub(super) fn with_intake<T>(&self, read: impl FnOnce(&Intake) -> T) -> T {
        read(self.counter.lock().intake())
    }

    fn parse<T>(&self, body: &[u8], parse: impl FnOnce() -> Result<T, Failure>) -> Result<T, Error> {
        let parsed = if body.len() > MAX_INLINE_BODY_LEN { tokio::task::block_in_place(parse) } else { parse() };
        parsed.map_err(|failure| self.refuse(failure.into()))
    }

    async fn append(&self, post: Post, now_ms: i64) -> Result<Rejections, Error> {
        let points_to_store = self.counter.lock().count_post(&post, now_ms);
        self.store.appender().append(post.reports).await.map_err(|error| self.refuse(error.into()))?;
        self.counter.lock().count_stored(points_to_store);
        Ok(post.rejections)
    }

    fn oldest_accepted_ms(&self, now_ms: i64) -> i64 {
        self.store.querier().horizon_ms(Step::Raw, now_ms).max(ams::FIRST_TIME_IN_MS)
    }

    fn refuse(&self, error: Error) -> Error {
        self.count_refused_post(&error);
        error
    }
}
