//! A collector under a thousand hosts, across the merge and the roll-up of a full hour.

use std::fmt::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::fleet::{HOUR_MS, MINUTE_MS};
use super::{Figure, cpu_seconds, now_ms};
use crate::{Howdah, Running, Tools, http};

const HOSTS: usize = 1000;
const SERIES: usize = 1000;
/// The measured hour, and the five minutes after it, whose points also affect its roll-ups.
const PRELOADED_MINUTES: u64 = 65;
const SENDERS: usize = 4;
const CONSTANT: &str = "dfs.FSNamesystem.BenchmarkOperationAvgTime500";

/// One host's post of one minute, with the places at which hosts differ.
struct Template {
    body: Vec<u8>,
    hosts_at: Vec<usize>,
    digits_at: Vec<usize>,
}

#[derive(Default)]
struct Watch {
    unflushed_batches: u64,
    query_s: Vec<f64>,
    rolled_after: Duration,
}

/// Each host posts 1,000 series once a minute, with a point for every 10 s, as Hadoop's sinks do.
/// An hour is loaded as fast as it is taken. Then the load goes on at its true pace until that hour is rolled up.
pub(super) fn thousand_hosts(_: &Tools, binary: &Path) -> Result<Vec<Figure>> {
    let howdah = Howdah::new(binary)?;
    let server = howdah.serve("serve")?;
    let hour_ms = (now_ms()? / HOUR_MS - 2) * HOUR_MS;
    let loading = Instant::now();
    for minute in 0..PRELOADED_MINUTES {
        send_minute(&server, hour_ms + minute * MINUTE_MS, None)?;
    }
    let loaded_in = loading.elapsed();
    let cpu_before = cpu_seconds(&server.daemon)?;
    let start = Instant::now();

    let is_rolled = AtomicBool::new(false);
    let mut delays_s = Vec::new();
    let mut watch = std::thread::scope(|threads| {
        let watcher = threads.spawn(|| {
            let watch = watch(&howdah, &server, hour_ms);
            is_rolled.store(true, Ordering::Relaxed);
            watch
        });
        for minute in (0..).take_while(|_| !is_rolled.load(Ordering::Relaxed)) {
            let minute_ms = hour_ms + (PRELOADED_MINUTES + minute) * MINUTE_MS;
            delays_s.extend(send_minute(&server, minute_ms, Some(start + Duration::from_mins(minute)))?);
        }
        watcher.join().map_err(|_| anyhow!("the watcher panicked"))?
    })?;
    let cores = (cpu_seconds(&server.daemon)? - cpu_before) / start.elapsed().as_secs_f64();

    let totals = ask(&server, &format!("{CONSTANT}._sum&precision=seconds"), hour_ms)?;
    let totals = totals["metrics"][0]["metrics"].as_object().context("no cluster series")?;
    ensure!(
        totals.len() == 120 && totals.values().all(|total| *total == 500_000.0 * HOSTS as f64),
        "wrong totals: {totals:?}"
    );
    delays_s.sort_by(f64::total_cmp);
    watch.query_s.sort_by(f64::total_cmp);
    let points = (PRELOADED_MINUTES as usize * 6 * HOSTS * SERIES) as f64;
    Ok(vec![
        Figure::new("points a second while loading the hour", points / loaded_in.as_secs_f64() / 1e6, "M"),
        Figure::new("the hour was rolled up after", watch.rolled_after.as_secs_f64(), "s"),
        Figure::new("cores used meanwhile, at 100,000 points a second", cores, "").under(2.0),
        Figure::new("median time from a post's turn to its 200", delays_s[delays_s.len() / 2] * 1000.0, "ms"),
        Figure::new("longest", delays_s[delays_s.len() - 1], "s").under(10.0),
        Figure::new("most flushes that waited at once", watch.unflushed_batches as f64, "").under(3.0),
        Figure::new("median query of that hour", watch.query_s[watch.query_s.len() / 2], "s"),
        Figure::new("longest", watch.query_s[watch.query_s.len() - 1], "s"),
        Figure::peak_memory(&server.daemon)?.under(2000.0),
    ])
}

/// Sends each host's post of one minute. With `paced_from`, the posts are spread over a minute from that instant.
/// Returns the seconds from when each post was due until its reply.
fn send_minute(server: &Running, minute_ms: u64, paced_from: Option<Instant>) -> Result<Vec<f64>> {
    let template = Template::new(minute_ms)?;
    let next_host = AtomicUsize::new(0);
    let url = server.metrics_url();
    let sender = || {
        let mut delays_s = Vec::new();
        for host in
            std::iter::repeat_with(|| next_host.fetch_add(1, Ordering::Relaxed)).take_while(|host| *host < HOSTS)
        {
            let body = template.body_of(host, minute_ms);
            let turn = paced_from
                .map_or_else(Instant::now, |start| start + Duration::from_mins(1).mul_f64(host as f64 / HOSTS as f64));
            std::thread::sleep(turn.saturating_duration_since(Instant::now()));
            let reply = http::send("POST", &url, &[("Content-Type", "application/json")], &body)?;
            ensure!(reply.text == r#"{"errors":[]}"#, "a post failed: {}", reply.text);
            delays_s.push(turn.elapsed().as_secs_f64());
        }
        Ok(delays_s)
    };
    std::thread::scope(|threads| {
        let senders: Vec<_> = (0..SENDERS).map(|_| threads.spawn(sender)).collect();
        let delays = senders.into_iter().map(|sender| sender.join().map_err(|_| anyhow!("a sender panicked"))?);
        Ok(delays.collect::<Result<Vec<_>>>()?.concat())
    })
}

/// Asks for the status, and for one host or the cluster, until only the hour that is being written is not rolled up.
fn watch(howdah: &Howdah, server: &Running, hour_ms: u64) -> Result<Watch> {
    let mut watch = Watch::default();
    let start = Instant::now();
    for scope in ["&hostname=node0007.example.com", "._avg"].iter().cycle() {
        std::thread::sleep(Duration::from_secs(5));
        let asked = Instant::now();
        ensure!(ask(server, &format!("{CONSTANT}{scope}"), hour_ms)?["metrics"][0].is_object(), "an answer is empty");
        watch.query_s.push(asked.elapsed().as_secs_f64());
        let backlog = howdah.status()?["collector"]["backlog"].take();
        watch.unflushed_batches =
            watch.unflushed_batches.max(backlog["unflushed_batches"].as_u64().context("no backlog")?);
        ensure!(
            backlog["upkeep_failure"].is_null() && start.elapsed() < Duration::from_hours(1),
            "no roll-up: {backlog}"
        );
        if backlog["unrolled_hours"] == 1 {
            break;
        }
    }
    Ok(Watch { rolled_after: start.elapsed(), ..watch })
}

fn ask(server: &Running, rest: &str, hour_ms: u64) -> Result<Value> {
    let start = hour_ms + 1;
    let end = hour_ms + HOUR_MS + 1;
    http::get(
        &format!("{}?metricNames={rest}&appId=datanode&startTime={start}&endTime={end}", server.metrics_url()),
        &[],
    )?
    .json()
}

impl Template {
    /// Of a real daemon's series about six in ten are constant. The others get three random digits.
    fn new(minute_ms: u64) -> Result<Self> {
        let mut body = String::from(r#"{"metrics":["#);
        let mut hosts_at = Vec::new();
        let mut digits_at = Vec::new();
        for series in 0..SERIES {
            let app = match series {
                0..100 => "HOST",
                100..550 => "datanode",
                _ => "nodemanager",
            };
            let comma = if series == 0 { "" } else { "," };
            let name = CONSTANT.trim_end_matches("500");
            write!(
                body,
                r#"{comma}{{"timestamp":0,"type":"GAUGE","metadata":{{}},"metricname":"{name}{series}","appid":"{app}","hostname":"node"#
            )?;
            hosts_at.push(body.len());
            write!(body, r#"0000.example.com","starttime":{minute_ms},"metrics":{{"#)?;
            for sample in 0..6 {
                write!(
                    body,
                    r#"{}"{}":{}"#,
                    if sample == 0 { "" } else { "," },
                    minute_ms + sample * 10_000,
                    series.max(1)
                )?;
                digits_at.extend((series % 10 >= 6).then_some(body.len()));
                body.push_str("000.0");
            }
            body.push_str("}}");
        }
        Ok(Self { body: format!("{body}]}}").into_bytes(), hosts_at, digits_at })
    }

    fn body_of(&self, host: usize, minute_ms: u64) -> Vec<u8> {
        let mut body = self.body.clone();
        let name = format!("{host:04}");
        for at in &self.hosts_at {
            body[*at..*at + 4].copy_from_slice(name.as_bytes());
        }
        let mut noise = minute_ms + host as u64;
        for &at in &self.digits_at {
            noise = noise.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let number = (noise >> 33) % 1000;
            (body[at], body[at + 1], body[at + 2]) =
                (b'0' + (number / 100) as u8, b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8);
        }
        body
    }
}
