//! Lag, traffic and memory of an agent that ships to MinIO, with default settings.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::Figure;
use crate::process::JsonScript;
use crate::proxy::HttpProxy;
use crate::{Daemon, Hdfs, HdfsOptions, Howdah, Minio, Tools, free_port};

const MIB: usize = 1024 * 1024;
const LIVE_LOGS: usize = 100;
const WRITING_TIME: Duration = Duration::from_mins(1);
const MEMORY_TARGET: f64 = 64.0;

/// The archive's `sparklogs`, as a client that is not howdah's sees it.
struct Archive(JsonScript);

/// A hundred open logs in HDFS, of 0 to 10 MiB at first, each flushed about once a second.
pub(super) fn lag(tools: &Tools, binary: &Path) -> Result<Vec<Figure>> {
    let minio = Minio::start(tools)?;
    let hdfs = start_hdfs(tools)?;
    let mut client = hdfs.client()?;
    let mut howdah = machine(binary, &minio)?;
    let mut archive = Archive::open(tools, &minio, &howdah)?;
    howdah.set("HADOOP_CONF_DIR", hdfs.conf_dir());
    let mut logs: Vec<(String, usize)> =
        (0..LIVE_LOGS).map(|number| (format!("app-{number}.inprogress"), number * 10 * MIB / LIVE_LOGS)).collect();
    logs.iter().try_for_each(|(name, len)| client.flush(&format!("/logs/{name}"), &events(*len)))?;
    let agent = start_agent(&howdah, "hdfs:///logs")?;
    logs.iter().try_for_each(|(name, len)| archive.wait_for(name, *len))?;

    let is_over = AtomicBool::new(false);
    let mut flushes = Vec::new();
    let listings = std::thread::scope(|threads| {
        let watcher = threads.spawn(|| archive.watch(&is_over));
        let start = Instant::now();
        let mut write = || {
            while start.elapsed() < WRITING_TIME {
                let next_round = Instant::now() + Duration::from_secs(1);
                for (name, len) in &mut logs {
                    client.flush(&format!("/logs/{name}"), &events(2000))?;
                    *len += 2000;
                    flushes.push((Instant::now(), name.clone(), *len as u64));
                }
                std::thread::sleep(next_round.saturating_duration_since(Instant::now()));
            }
            anyhow::Ok(())
        };
        let written = write();
        std::thread::sleep(Duration::from_secs(20));
        is_over.store(true, Ordering::Relaxed);
        written.and(watcher.join().map_err(|_| anyhow!("the watcher panicked"))?)
    })?;

    let lag_of = |(flushed, name, len): &(Instant, String, u64)| {
        let (seen, _) = listings.iter().find(|(_, lens)| lens[name].as_u64() >= Some(*len))?;
        Some(seen.saturating_duration_since(*flushed).as_secs_f64())
    };
    let mut lags: Vec<f64> = flushes.iter().map(lag_of).collect::<Option<_>>().context("a flush never arrived")?;
    lags.sort_by(f64::total_cmp);
    howdah.run(&format!("verify --deep hdfs:///logs {}", Minio::url("c/sparklogs")))?;
    Ok(vec![
        Figure::new("flushes, over 100 live logs", lags.len() as f64, ""),
        Figure::new("median lag", lags[lags.len() / 2], "s"),
        Figure::new("longest lag", lags[lags.len() - 1], "s").under(10.0),
        Figure::peak_memory(&agent)?.under(MEMORY_TARGET),
    ])
}

/// An open log of 1 GiB in HDFS grows by 1 MiB. A proxy counts all that the agent sends, headers included.
pub(super) fn append(tools: &Tools, binary: &Path) -> Result<Vec<Figure>> {
    let minio = Minio::start(tools)?;
    let hdfs = start_hdfs(tools)?;
    let mut client = hdfs.client()?;
    let mut howdah = machine(binary, &minio)?;
    let mut archive = Archive::open(tools, &minio, &howdah)?;
    let proxy = HttpProxy::start(minio.port)?;
    howdah.set("HADOOP_CONF_DIR", hdfs.conf_dir());
    howdah.set("AWS_ENDPOINT_URL", &proxy.url);
    (0..16).try_for_each(|_| client.flush("/logs/app.inprogress", &events(64 * MIB)))?;

    let start = Instant::now();
    let agent = start_agent(&howdah, "hdfs:///logs")?;
    archive.wait_for("app.inprogress", 1024 * MIB)?;
    let first_copy = start.elapsed();
    proxy.take_received();
    client.flush("/logs/app.inprogress", &events(MIB))?;
    archive.wait_for("app.inprogress", 1025 * MIB)?;
    let sent = proxy.take_received();
    howdah.run(&format!("verify --deep hdfs:///logs {}", Minio::url("c/sparklogs")))?;
    Ok(vec![
        Figure::new("first copy of 1 GiB", first_copy.as_secs_f64(), "s"),
        Figure::new("sent for 1 MiB more", sent as f64 / MIB as f64, "MiB").under(1.1),
        Figure::peak_memory(&agent)?.under(MEMORY_TARGET),
    ])
}

/// A local log of 6 GB gets its final name. That is past the 5 GiB that S3 copies in one request.
pub(super) fn large_log(tools: &Tools, binary: &Path) -> Result<Vec<Figure>> {
    const LEN: usize = 6_000_000_000;
    let minio = Minio::start(tools)?;
    let mut howdah = machine(binary, &minio)?;
    let mut archive = Archive::open(tools, &minio, &howdah)?;
    let proxy = HttpProxy::start(minio.port)?;
    howdah.set("AWS_ENDPOINT_URL", &proxy.url);
    howdah.write("logs/app.inprogress", "")?;
    let mut log = File::options().append(true).open(howdah.path("logs/app.inprogress"))?;
    // A hole follows each piece, which spares the disk and still shows a part that is out of place.
    for end in (1..=600).map(|piece| piece * LEN / 600) {
        writeln!(log, "{end}").and_then(|()| log.set_len(end as u64))?;
    }
    let agent = start_agent(&howdah, "logs")?;
    archive.wait_for("app.inprogress", LEN)?;

    proxy.take_received();
    log.write_all(&events(MIB))?;
    std::fs::rename(howdah.path("logs/app.inprogress"), howdah.path("logs/app"))?;
    archive.wait_for("app", LEN + MIB)?;
    let sent = proxy.take_received();
    howdah.run(&format!("verify --deep logs {}", Minio::url("c/sparklogs")))?;
    Ok(vec![
        Figure::new("sent to finish 6 GB with 1 MiB more", sent as f64 / MIB as f64, "MiB").under(1.1),
        Figure::peak_memory(&agent)?.under(MEMORY_TARGET),
    ])
}

fn start_hdfs(tools: &Tools) -> Result<Hdfs> {
    let hadoops_defaults = &[("dfs.blocksize", "134217728"), ("dfs.ls.limit", "1000")];
    Hdfs::start(tools, &HdfsOptions { settings: hadoops_defaults, ..HdfsOptions::default() })
}

fn machine(binary: &Path, minio: &Minio) -> Result<Howdah> {
    let mut howdah = Howdah::new(binary)?;
    howdah.set_all(minio.environment());
    Ok(howdah)
}

/// Starts an agent that ships `source`. Like every agent it samples its host too, and its collector is unreachable.
fn start_agent(howdah: &Howdah, source: &str) -> Result<Daemon> {
    let archive = Minio::url("");
    let port = free_port()?;
    howdah.start(&format!(
        "agent --spark-logs {source} --yts-logs none --archive {archive} --cluster c --collector 127.0.0.1:{port}"
    ))
}

fn events(len: usize) -> Vec<u8> {
    let line = b"{\"Event\":\"SparkListenerTaskEnd\",\"Stage ID\":1}\n";
    line.repeat(len.div_ceil(line.len()))[..len].to_vec()
}

impl Archive {
    fn open(tools: &Tools, minio: &Minio, howdah: &Howdah) -> Result<Self> {
        let mut script = tools.script("list_bucket.py");
        script.arg(minio.endpoint()).env_clear().envs(minio.environment());
        JsonScript::start(&mut script, &howdah.path("lister.log")).map(Self)
    }

    fn lens(&mut self) -> Result<Value> {
        std::thread::sleep(Duration::from_millis(200));
        self.0.ask(&format!("{}/c/sparklogs", Minio::BUCKET).into())
    }

    fn wait_for(&mut self, name: &str, len: usize) -> Result<()> {
        let start = Instant::now();
        while self.lens()?[name] != len {
            ensure!(start.elapsed() < Duration::from_mins(10), "{name} never got its {len} bytes");
        }
        Ok(())
    }

    /// Lists the archive again and again. Returns each listing with the time at which it was complete.
    fn watch(&mut self, is_over: &AtomicBool) -> Result<Vec<(Instant, Value)>> {
        let mut listings = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            let lens = self.lens()?;
            listings.push((Instant::now(), lens));
        }
        Ok(listings)
    }
}
