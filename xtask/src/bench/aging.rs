//! What a collector asks of S3, and how that holds up as its archive ages.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::fleet::{DAY_MS, Fleet, HOUR_MS, TICK_MS};
use super::queries::{Question, ask_in_turns};
use super::race::Race;
use super::tsdb::Tsdb;
use super::{Figure, growth, median, now_ms};
use crate::proxy::{HttpProxy, Treatment};
use crate::{Howdah, Minio, Tools};

/// How often a running collector flushes.
const FLUSH_MS: u64 = 50_000;
/// A figure that grows by more than this factor has not stayed level.
const MOST_GROWTH: f64 = 1.5;
const WATCHED_MINUTES: u32 = 5;

/// MinIO behind a proxy that counts requests, in S3's two classes of price.
struct Bucket {
    minio: Minio,
    proxy: HttpProxy,
    counts: Arc<[AtomicU32; 2]>,
}

/// A table's log is trimmed after a day, so an old archive has a day's commits and all its merged files. Here each
/// past hour is one flush, a merge and a roll-up, which leaves the same files and a log of about the same length.
pub(super) fn thirty_days(tools: &Tools, binary: &Path) -> Result<Vec<Figure>> {
    let race = Race { tools, binary, scale: 1, has_peers: false };
    let bucket = Bucket::start(tools)?;
    let fleet = Fleet::new(&race, 10, 20)?;
    let direct = bucket.minio.endpoint();
    let mut start_ms = (now_ms()? / DAY_MS - 31) * DAY_MS;
    let mut stages = Vec::new();
    for end_ms in [1, 30].map(|days| start_ms + days * DAY_MS) {
        let tsdb = bucket.collector(binary, &direct)?;
        fleet.send_each(HOUR_MS, &tsdb, &(start_ms..end_ms - HOUR_MS))?;
        tsdb.compact().and_then(|()| tsdb.stop())?;
        let tsdb = bucket.collector(binary, &bucket.proxy.url)?;
        bucket.take_counts();
        fleet.send_each(FLUSH_MS, &tsdb, &(end_ms - HOUR_MS..end_ms))?;
        tsdb.compact()?;
        let requests = bucket.take_counts().iter().sum();
        tsdb.stop()?;

        let mut all = [bucket.collector(binary, &direct)?];
        let start_s = median((0..5).map(|_| all[0].kill_and_start()).collect::<Result<_>>()?);
        let times = ask_in_turns(&race, &all, &fleet, [Question::HostHour, Question::ClusterDay], end_ms)?;
        all.into_iter().try_for_each(Tsdb::stop)?;
        stages.push(vec![
            Figure::new("start", start_s, "s"),
            times.figure(0, "one host, one hour", "ms"),
            times.figure(1, "cluster sum, one day", "ms"),
            Figure::new("requests for an hour's flushes, its merge and a sweep", requests, ""),
        ]);
        start_ms = end_ms;
    }
    let old = stages.pop().unwrap_or_default();
    let young = stages.pop().unwrap_or_default();
    Ok(growth(young, "  after 30 days", old, MOST_GROWTH))
}

/// Counts a collector's requests in real time, so that heartbeats and listings for new logs count too.
pub(super) fn requests(tools: &Tools, binary: &Path) -> Result<Vec<Figure>> {
    let race = Race { tools, binary, scale: 1, has_peers: false };
    let bucket = Bucket::start(tools)?;
    let fleet = Fleet::new(&race, 10, 1000)?;
    let tsdb = bucket.collector(binary, &bucket.proxy.url)?;
    let start = Instant::now();
    let start_ms = now_ms()? / TICK_MS * TICK_MS - TICK_MS;
    for tick in 0..6 * u64::from(1 + WATCHED_MINUTES) {
        // The first minute has the start and the new names.
        if tick == 6 {
            bucket.take_counts();
        }
        fleet.send(&tsdb, &(start_ms + tick * TICK_MS..start_ms + (tick + 1) * TICK_MS))?;
        std::thread::sleep(Duration::from_millis((tick + 1) * TICK_MS).saturating_sub(start.elapsed()));
    }
    let [dear, cheap] = bucket.take_counts().map(|count| count * 60.0 / f64::from(WATCHED_MINUTES));
    Ok(vec![Figure::new("writes and listings an hour", dear, ""), Figure::new("other requests an hour", cheap, "")])
}

impl Bucket {
    fn start(tools: &Tools) -> Result<Self> {
        let minio = Minio::start(tools)?;
        let counts = Arc::<[AtomicU32; 2]>::default();
        let proxy = HttpProxy::start(minio.port)?;
        let counted = counts.clone();
        proxy.treat(move |head| {
            let is_dear = head.starts_with("put") || head.starts_with("post") || head.contains("list-type=");
            counted[usize::from(!is_dear)].fetch_add(1, Ordering::Relaxed);
            Treatment::Pass
        });
        Ok(Self { minio, proxy, counts })
    }

    fn collector(&self, binary: &Path, endpoint: &str) -> Result<Tsdb> {
        let mut howdah = Howdah::new(binary)?;
        howdah.set_all(self.minio.environment());
        howdah.set_all([("AWS_ENDPOINT_URL", endpoint), ("HOWDAH_ARCHIVE", &Minio::url("")), ("HOWDAH_CLUSTER", "c")]);
        Tsdb::on(howdah)
    }

    fn take_counts(&self) -> [f64; 2] {
        self.counts.each_ref().map(|count| count.swap(0, Ordering::Relaxed).into())
    }
}
