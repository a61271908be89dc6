//! Opening event logs, beside Spark's History Server, and listing many of them.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::race::Race;
use super::{Figure, machine, median, now_ms, peak_mb, timed};
use crate::{EventLog, Howdah, Spark, Tools, http, wait_for};

const PAGES: [&str; 8] =
    ["", "/jobs", "/stages", "/stages/5/0", "/stages/5/0/tasks/55000", "/executors", "/sql/5", "/environment"];

/// For growth the log is generated, since Spark would take half an hour to write a million tasks.
pub(super) fn first_open(race: &Race) -> Result<Vec<Figure>> {
    let scratch = tempfile::tempdir()?;
    let dir = if race.has_peers { race.binary.with_file_name("many-tasks") } else { scratch.path().to_owned() };
    let spark = Spark::logging_to(race.tools, &dir)?;
    let id = if race.has_peers { log_of_spark(&spark, &dir)? } else { generated_log(&dir, race.scale)? };
    let stages = format!("/api/v1/applications/{id}/stages");
    let mut answer = None;
    let mut slowest_s = 0.0_f64;
    let results = race.run(&["History Server"], 5, |contender, _| {
        let howdah = machine(race.binary)?;
        let (daemon, url) = match contender {
            0 => {
                howdah.serve(&format!("serve --history {}", dir.display())).map(|server| (server.daemon, server.url))?
            }
            _ => spark.start_history_server(&format!("file://{}", dir.display()))?,
        };
        wait_for("the list", || Ok(timed(&format!("{url}/api/v1/applications"))?.1.contains(&id)))?;
        let (seconds, reply) = timed(&format!("{url}{stages}"))?;
        let reply: Value = serde_json::from_str(&reply)?;
        ensure!(*answer.get_or_insert_with(|| reply.clone()) == reply, "the answers differ");
        for page in PAGES.iter().filter(|_| contender == 0 && race.has_peers) {
            slowest_s = slowest_s.max(timed(&format!("{url}/clusters/local/applications/{id}{page}"))?.0);
        }
        Ok([seconds, peak_mb(&daemon)?])
    })?;
    let pages =
        race.has_peers.then(|| Figure::new("slowest page, once indexed", slowest_s * 1000.0, "ms").under(200.0));
    let first_open = results.figure(0, "first open of 100,000 tasks", "s").ahead_by(20.0);
    Ok([first_open, results.figure(1, "peak resident memory", "MB").ahead_by(5.0)].into_iter().chain(pages).collect())
}

/// Has Spark write the log, and returns the application's id. That takes minutes, so the log is kept for later runs.
fn log_of_spark(spark: &Spark, dir: &Path) -> Result<String> {
    let receipt = dir.join(".id");
    if !receipt.exists() {
        fs::remove_dir_all(dir).and_then(|()| fs::create_dir(dir))?;
        fs::write(&receipt, &spark.run_scenarios("", &["many-tasks"])?["many-tasks"])?;
    }
    Ok(fs::read_to_string(receipt)?)
}

fn generated_log(dir: &Path, scale: usize) -> Result<String> {
    let mut log = EventLog::start("app-1", "large", "worker1", 1_700_000_000_000);
    (0..10 * scale).for_each(|_| log.run_job(10_000, &json!({})));
    fs::write(dir.join("app-1.zstd"), zstd::encode_all(log.end().as_bytes(), 1)?)?;
    Ok("app-1".to_owned())
}

/// A plain log with one stage of a million tasks.
pub(super) fn million_tasks(_: &Tools, binary: &Path) -> Result<Vec<Figure>> {
    let howdah = machine(binary)?;
    let mut log = EventLog::start("app-1", "large", "worker1", 1_700_000_000_000);
    log.run_job(1_000_000, &json!({}));
    howdah.write("logs/app-1", log.end())?;
    let gigabytes = howdah.path("logs/app-1").metadata()?.len() as f64 / 1e9;
    let open = || {
        let server = howdah.serve("serve --history logs")?;
        let (seconds, reply) = timed(&format!("{}/api/v1/applications/app-1/stages", server.url))?;
        let stage = serde_json::from_str::<Value>(&reply)?[0].take();
        ensure!(stage["numCompleteTasks"] == 1_000_000 && stage["executorRunTime"] == 149_500_000, "{stage}");
        Ok((server, seconds))
    };
    let (first, cold_s) = open()?;
    let url = &format!("{}/api/v1/applications/app-1/stages/0/0/taskList?sortBy=-runtime&length=1000", first.url);
    let start = Instant::now();
    std::thread::scope(|threads| {
        let calls: Vec<_> =
            (0..10).map(|call| threads.spawn(move || timed(&format!("{url}&offset={}", call * 99_000)))).collect();
        calls.into_iter().try_for_each(|call| call.join().map_err(|_| anyhow!("a call panicked"))?.map(drop))
    })?;
    let lists_s = start.elapsed().as_secs_f64();
    let memory = Figure::peak_memory(&first.daemon)?;
    let is_saved = || {
        Ok(fs::read_dir(howdah.path("data/history/4"))?
            .flatten()
            .any(|file| file.file_name().len() == "0123456789abcdef.index".len()))
    };
    wait_for("the index", is_saved)?;
    drop(first);
    Ok(vec![
        Figure::new("the log", gigabytes, "GB"),
        Figure::new("first open", cold_s, "s").under(7.0),
        Figure::new("open after a restart", open()?.1, "s").under(1.0),
        Figure::new("ten sorted task lists at once", lists_s, "s"),
        memory.under(512.0),
    ])
}

pub(super) fn many_applications(_: &Tools, binary: &Path) -> Result<Vec<Figure>> {
    let recorder = machine(binary)?;
    let laptop = machine(binary)?;
    let dir = recorder.path("data/archive/local/sparklogs");
    fs::create_dir_all(&dir)?;
    for number in 0..100_000 {
        let id = format!("application_1700000000000_{number:06}");
        let mut log = EventLog::start(&id, &format!("report {number}"), "worker1", 1_700_000_000_000 + number * 60_000);
        log.run_job(1, &json!({}));
        File::create(dir.join(id))?.write_all(log.end().as_bytes())?;
    }
    let list = |howdah: &Howdah, words: &str| {
        let start = Instant::now();
        let server = howdah.serve(words)?;
        ensure!(timed(&format!("{}/api/v1/applications?limit=1", server.url))?.1.contains("report 99999"));
        anyhow::Ok((start.elapsed().as_secs_f64(), server))
    };
    let (first_s, _) = list(&recorder, "serve")?;
    let (viewer_s, viewer) =
        list(&laptop, &format!("serve --read-only --archive {}", recorder.path("data/archive").display()))?;
    let searches = (0..5).map(|number| Ok(timed(&format!("{}/applications?q=report+777{number}", viewer.url))?.0));
    Ok(vec![
        Figure::new("list of 100,000, each read for the first time", first_s, "s"),
        Figure::new("a new viewer's list, from the archive's catalog", viewer_s, "s").under(10.0),
        Figure::new("a search on the page", median(searches.collect::<Result<_>>()?) * 1000.0, "ms").under(200.0),
        Figure::peak_memory(&viewer.daemon)?,
    ])
}

/// 500 hosts have the overview's metrics for 30 days, every half hour. Their hourly rows are as many as at any pace.
pub(super) fn dashboards(_: &Tools, binary: &Path) -> Result<Vec<Figure>> {
    const METRICS: [&str; 7] = ["cpu_idle", "mem_free", "mem_total", "read_bps", "write_bps", "bytes_in", "bytes_out"];
    const STEP_MS: u64 = 1_800_000;
    let howdah = machine(binary)?;
    let server = howdah.serve("serve --retention raw=32d")?;
    let post = |times: &[u64]| {
        let entry = |number: usize| {
            let points: Vec<_> =
                times.iter().map(|time| format!(r#""{time}":{}"#, (time / 7 + number as u64 * 13) % 100)).collect();
            format!(
                r#"{{"metricname":"{}","appid":"HOST","hostname":"h{}","metrics":{{{}}}}}"#,
                METRICS[number % 7],
                number / 7,
                points.join(",")
            )
        };
        http::post(
            &server.metrics_url(),
            &format!(r#"{{"metrics":[{}]}}"#, (0..3500).map(entry).collect::<Vec<_>>().join(",")),
        )?
        .json()
    };
    let start_ms = now_ms()? - 30 * 48 * STEP_MS;
    for day in (0..30 * 48).map(|step| start_ms + step * STEP_MS).collect::<Vec<_>>().chunks(48) {
        post(day)?;
    }
    crate::run(&mut howdah.command("compact"))?;
    let pages = [
        "?span=30d",
        "/metrics?metric=cpu_idle&span=30d",
        "/hosts/h7?span=30d",
        "/metrics?metric=read_bps&hosts=h1,h2,h3&span=30d",
    ];
    let mut times_s = Vec::new();
    for _ in 0..5 {
        std::thread::scope(|threads| {
            let url = |number: usize| format!("{}/clusters/local{}", server.url, pages[number % pages.len()]);
            let viewers: Vec<_> = (0..20).map(url).map(|url| threads.spawn(move || timed(&url))).collect();
            post(&[now_ms()?])?;
            for viewer in viewers {
                let (seconds, page) = viewer.join().map_err(|_| anyhow!("a viewer panicked"))??;
                ensure!(page.contains("<path"), "a chart is empty");
                times_s.push(seconds);
            }
            Ok(())
        })?;
    }
    let slowest_s = times_s.iter().copied().reduce(f64::max).context("no page")?;
    Ok(vec![
        Figure::new("a page of 30 days, among 20 at once, median", median(times_s), "s").under(1.0),
        Figure::new("slowest", slowest_s, "s"),
    ])
}
