//! Benchmarks of the release binary. Each prints its figures beside their targets.

mod access;
mod agent;
mod aging;
mod clusters;
mod collector;
mod copying;
pub(crate) mod diagnosis;
mod far_bucket;
mod figure;
mod fleet;
mod history;
mod ingest;
mod large_logs;
mod pages;
mod promql;
mod queries;
mod race;
mod recording;
mod scrapes;
mod shipping;
mod sql;
mod tsdb;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use figure::Figure;
use race::Race;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{Daemon, Howdah, Tools, http};

const GROWTH_FLAG: &str = "--growth";
const TENFOLD: usize = 10;
/// Ten times the work may cost this many times as much: ten, and a tenth more for noise.
const MOST_GROWTH: f64 = 11.0;

#[derive(Clone, Copy)]
enum Benchmark {
    WithPeers(fn(&Race) -> Result<Vec<Figure>>),
    Alone(fn(&Tools, &Path) -> Result<Vec<Figure>>),
}

const ALL: [(&str, Benchmark); 37] = [
    ("ingest", Benchmark::WithPeers(ingest::steady)),
    ("small-posts", Benchmark::WithPeers(ingest::small_posts)),
    ("million-series", Benchmark::WithPeers(ingest::million_series)),
    ("disk", Benchmark::WithPeers(ingest::disk)),
    ("queries", Benchmark::WithPeers(queries::of_a_day)),
    ("month", Benchmark::WithPeers(queries::of_a_month)),
    ("remote-write", Benchmark::WithPeers(promql::remote_write)),
    ("promql", Benchmark::WithPeers(promql::dashboard)),
    ("active-series", Benchmark::WithPeers(promql::active_series)),
    ("sample-disk", Benchmark::WithPeers(promql::disk)),
    ("dead-dashboard", Benchmark::Alone(promql::dead_cluster)),
    ("small-files", Benchmark::WithPeers(copying::small_files)),
    ("large-file", Benchmark::WithPeers(copying::large_file)),
    ("rescan", Benchmark::WithPeers(copying::rescan)),
    ("first-open", Benchmark::WithPeers(history::first_open)),
    ("callers", Benchmark::Alone(access::check_of_callers)),
    ("aging", Benchmark::Alone(aging::thirty_days)),
    ("requests", Benchmark::Alone(aging::requests)),
    ("lag", Benchmark::Alone(shipping::lag)),
    ("append", Benchmark::Alone(shipping::append)),
    ("large-log", Benchmark::Alone(shipping::large_log)),
    ("thousand-hosts", Benchmark::Alone(collector::thousand_hosts)),
    ("agent", Benchmark::Alone(agent::through_an_outage)),
    ("billion", Benchmark::Alone(sql::billion)),
    ("million-tasks", Benchmark::Alone(history::million_tasks)),
    ("pages", Benchmark::Alone(pages::of_large_runs)),
    ("many-applications", Benchmark::Alone(history::many_applications)),
    ("dashboards", Benchmark::Alone(history::dashboards)),
    ("many-clusters", Benchmark::Alone(clusters::many_clusters)),
    ("year", Benchmark::Alone(sql::year)),
    ("rolling-log", Benchmark::Alone(large_logs::rolling_log)),
    ("many-queries", Benchmark::Alone(large_logs::many_queries)),
    ("many-executors", Benchmark::Alone(large_logs::many_executors)),
    ("many-tasks", Benchmark::Alone(large_logs::many_tasks)),
    ("diagnosis", Benchmark::Alone(diagnosis::planted_causes)),
    ("explain", Benchmark::Alone(diagnosis::from_a_cold_start)),
    ("old-archive", Benchmark::Alone(agent::with_a_million_objects)),
];

/// Runs the benchmarks that are named, or all. Fails if a figure misses its target.
pub fn run(binary: &Path, arguments: &[String]) -> Result<()> {
    let (flags, names): (Vec<&str>, Vec<&str>) =
        arguments.iter().map(String::as_str).partition(|word| *word == GROWTH_FLAG);
    let asks_growth = !flags.is_empty();
    let mut chosen = ALL.to_vec();
    chosen.retain(|(_, benchmark)| !asks_growth || matches!(benchmark, Benchmark::WithPeers(_)));
    let known: Vec<&str> = chosen.iter().map(|(name, _)| *name).collect();
    ensure!(names.iter().all(|name| known.contains(name)), "the benchmarks are {}", known.join(", "));
    chosen.retain(|(name, _)| names.is_empty() || names.contains(name));

    let open_files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files })?;
    let tools = Tools::install()?;
    let mut misses = 0;
    let race = Race { tools: &tools, binary, scale: 1, has_peers: !asks_growth };
    for (name, benchmark) in chosen {
        println!("{name}");
        let figures = match benchmark {
            Benchmark::WithPeers(benchmark) if asks_growth => {
                growth(benchmark(&race)?, "  tenfold", benchmark(&Race { scale: TENFOLD, ..race })?, MOST_GROWTH)
            }
            Benchmark::WithPeers(benchmark) => benchmark(&race)?,
            Benchmark::Alone(benchmark) => benchmark(&tools, binary)?,
        };
        figures.iter().for_each(|figure| println!("{figure}"));
        misses += figures.iter().filter(|figure| figure.is_missed()).count();
    }
    ensure!(misses == 0, "{misses} figures miss their target");
    Ok(())
}

/// Lists each figure before and after the work has grown, with their quotient, which should stay under `most`.
fn growth(before: Vec<Figure>, grown: &'static str, after: Vec<Figure>, most: f64) -> Vec<Figure> {
    let rows = |(before, after): (Figure, Figure)| {
        let growth = Figure::new("  growth", after.value / before.value, "").under(most);
        [Figure::new(before.what, before.value, before.unit), Figure::new(grown, after.value, after.unit), growth]
    };
    before.into_iter().zip(after).flat_map(rows).collect()
}

/// Runs a command that must succeed, and returns its seconds, its peak memory and its output.
fn measure(command: &mut Command) -> Result<(f64, f64, String)> {
    let log = tempfile::NamedTempFile::new()?;
    let start = Instant::now();
    let mut megabytes = 0.0;
    let mut daemon = Daemon::start(command, log.path())?;
    // A process that has ended has no such figure.
    while let Ok(peak) = peak_mb(&daemon) {
        megabytes = peak;
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = start.elapsed().as_secs_f64();
    ensure!(daemon.wait()?.success(), "{command:?} failed: {}", daemon.output());
    Ok((seconds, megabytes, daemon.output()))
}

/// A machine whose server takes the token that [`timed`] sends.
fn machine(binary: &Path) -> Result<Howdah> {
    let mut howdah = Howdah::new(binary)?;
    howdah.set("HOWDAH_TOKEN", Howdah::TOKEN);
    Ok(howdah)
}

/// Gets a page or an answer of the API, and returns the seconds that it took with its text.
fn timed(url: &str) -> Result<(f64, String)> {
    let start = Instant::now();
    let reply = http::get(url, &[Howdah::BEARER])?;
    ensure!(reply.status == 200, "{url} answers {}: {:.300}", reply.status, reply.text);
    Ok((start.elapsed().as_secs_f64(), reply.text))
}

/// The peak resident size of a process since its start.
fn peak_mb(daemon: &Daemon) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.id()))?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(kib.context("no VmHWM")?.parse::<f64>()? * 1024.0 / 1e6)
}

fn cpu_seconds(daemon: &Daemon) -> Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", daemon.id()))?;
    let user_and_system = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
    Ok(user_and_system.map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn now_ms() -> Result<u64> {
    Ok(UNIX_EPOCH.elapsed()?.as_millis() as u64)
}
