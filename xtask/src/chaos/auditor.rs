//! Every point that was acknowledged and every byte that was written, and the checks against them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::{EventLog, Files, http};

pub(super) const HOUR_MS: i64 = 3_600_000;
pub(super) const POINTS: &str = "SELECT metric, CAST(time AS BIGINT) AS ms, value FROM points WHERE app = 'chaos'";
const METRICS: usize = 4;

/// One metric's name and points. The values are whole numbers, so that any sum of them is exact.
pub(super) type Post = (String, Vec<(i64, u32)>);

pub(super) struct Points {
    /// The hours that points fall in: one of yesterday and two of today. All have ended, so compaction has work to do.
    hours_ms: [i64; 3],
    book: Mutex<Book>,
}

struct Book {
    random: StdRng,
    drawn: i64,
    acknowledged: Vec<Post>,
    /// Posts that got no answer, and so may or may not be stored. Only these are sent again, so no repeat can hide a loss.
    unanswered: Vec<Post>,
}

/// Spark's event logs, as their writers have them.
#[derive(Default)]
pub(super) struct Logs {
    open: Option<EventLog>,
    pub count: usize,
    /// Each log's content, under the name that it has once it is finished.
    pub written: Files,
    /// The length of each log in the archive at the last check.
    archived_lens: BTreeMap<String, usize>,
}

impl Points {
    pub fn new(seed: u64) -> Self {
        let hour_ms = chrono::Utc::now().timestamp_millis() / HOUR_MS * HOUR_MS;
        let book =
            Book { random: StdRng::seed_from_u64(seed), drawn: 0, acknowledged: Vec::new(), unanswered: Vec::new() };
        Self { hours_ms: [26, 3, 2].map(|hours| hour_ms - hours * HOUR_MS), book: Mutex::new(book) }
    }

    /// Posts `len` new points. If the server does not acknowledge them, the error is its reply.
    pub fn post(&self, url: &str, len: usize) -> Result<(), String> {
        let post = {
            let Book { random, drawn, .. } = &mut *self.book();
            let metric = format!("m{}", random.random_range(0..METRICS));
            let hour_ms = self.hours_ms[random.random_range(0..3)];
            // A step that shares no factor with the hour visits each of its milliseconds once.
            let point =
                |_| (hour_ms + std::mem::replace(drawn, *drawn + 1) * 7919 % HOUR_MS, random.random_range(0..1000));
            (metric, (0..len).map(point).collect())
        };
        self.send(url, post)
    }

    /// Sends what had no answer again, as an agent would.
    pub fn repeat_unanswered(&self, url: &str) -> Result<(), String> {
        let posts = std::mem::take(&mut self.book().unanswered);
        posts.into_iter().map(|post| self.send(url, post)).fold(Ok(()), Result::and)
    }

    pub fn acknowledged_len(&self) -> usize {
        self.book().acknowledged.iter().map(|(_, points)| points.len()).sum()
    }

    /// The sum of all acknowledged values.
    pub fn total(&self) -> f64 {
        self.book().acknowledged.iter().flat_map(|(_, points)| points).map(|(_, value)| f64::from(*value)).sum()
    }

    /// Returns the acknowledged posts that have points missing from `rows`, which is the answer to [`POINTS`].
    /// Those posts count as unanswered from then on.
    /// A row that was never sent, or comes twice, is an error.
    pub fn take_lost(&self, rows: &Value) -> Result<Vec<Post>> {
        let mut found = BTreeSet::new();
        for row in rows.as_array().context("no rows")? {
            let point = row["metric"].as_str().zip(row["ms"].as_i64()).zip(row["value"].as_f64());
            let ((metric, time_ms), value) = point.with_context(|| format!("{row} is no point"))?;
            ensure!(found.insert((metric.to_owned(), time_ms, value.to_bits())), "{row} comes twice");
        }
        let mut take_all = |(metric, points): &Post| {
            let mut take =
                |(time_ms, value): &&(i64, u32)| found.remove(&(metric.clone(), *time_ms, f64::from(*value).to_bits()));
            points.iter().filter(&mut take).count() == points.len()
        };
        let book = &mut *self.book();
        let lost: Vec<Post> = book.acknowledged.extract_if(.., |post| !take_all(post)).collect();
        book.unanswered.iter().for_each(|post| _ = take_all(post));
        ensure!(found.is_empty(), "{} points were never sent, such as {:?}", found.len(), found.first());
        book.unanswered.extend(lost.clone());
        Ok(lost)
    }

    fn send(&self, url: &str, post: Post) -> Result<(), String> {
        let outcome = match http::post(url, &body("chaos", &post.0, &post.1)) {
            Ok(reply) if reply.status == 200 && reply.text == r#"{"errors":[]}"# => Ok(()),
            Ok(reply) => Err(format!("{} {}", reply.status, reply.text)),
            Err(error) => Err(error.to_string()),
        };
        let mut book = self.book();
        if outcome.is_ok() { &mut book.acknowledged } else { &mut book.unanswered }.push(post);
        outcome
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Logs {
    /// Adds a job of `tasks` tasks to the open log, and ends the log if `ends`. Returns its final name and its new bytes.
    pub fn grow(&mut self, tasks: u32, ends: bool) -> (String, Vec<u8>) {
        self.count += usize::from(self.open.is_none());
        let name = format!("app-{}", self.count);
        let now_ms = chrono::Utc::now().timestamp_millis();
        let mut log = self.open.take().unwrap_or_else(|| EventLog::start(&name, "chaos", "worker1", now_ms));
        log.run_job(tasks, &json!({}));
        let new = if ends { log.end() } else { std::mem::take(&mut self.open.insert(log).text) };
        self.written.entry(name.clone()).or_default().extend(new.as_bytes());
        (name, new.into_bytes())
    }

    /// Fails unless each object is a prefix of its source and no log has shrunk. Returns whether every byte has arrived.
    pub fn check(&mut self, objects: &Files) -> Result<bool> {
        let mut lens = BTreeMap::<String, usize>::new();
        for (key, bytes) in objects.iter().filter(|(key, _)| !key.starts_with(".howdah-writing-")) {
            let name = key.trim_end_matches(".inprogress");
            let source =
                self.written.get(name).with_context(|| format!("the archive has {key}, which nobody wrote"))?;
            ensure!(source.starts_with(bytes), "the {} bytes of {key} are no prefix of their source", bytes.len());
            lens.entry(name.to_owned()).and_modify(|len| *len = bytes.len().max(*len)).or_insert(bytes.len());
        }
        for (name, before) in &self.archived_lens {
            ensure!(
                lens.get(name) >= Some(before),
                "the archive had {before} bytes of {name}, and has {:?}",
                lens.get(name)
            );
        }
        self.archived_lens = lens;
        Ok(self.written.iter().all(|(name, bytes)| self.archived_lens.get(name) == Some(&bytes.len())))
    }
}

pub(super) fn body(app: &str, metric: &str, points: &[(i64, u32)]) -> String {
    let points: serde_json::Map<_, _> =
        points.iter().map(|(time_ms, value)| (time_ms.to_string(), json!(value))).collect();
    json!({"metrics": [{"metricname": metric, "appid": app, "hostname": "h1", "metrics": points}]}).to_string()
}
