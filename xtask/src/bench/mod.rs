//! Benchmarks of the release binary. Each prints its figures beside their targets.

mod agent;
mod collector;
mod history;
mod shipping;
mod sql;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::{Daemon, Tools};

type Benchmark = fn(&Tools, &Path) -> Result<Vec<Figure>>;

const ALL: [(&str, Benchmark); 10] = [
    ("lag", shipping::lag),
    ("append", shipping::append),
    ("large-log", shipping::large_log),
    ("thousand-hosts", collector::thousand_hosts),
    ("agent", agent::through_an_outage),
    ("billion", sql::billion),
    ("first-open", history::first_open),
    ("million-tasks", history::million_tasks),
    ("many-applications", history::many_applications),
    ("dashboards", history::dashboards),
];

/// A measurement, and the bound that it should stay under.
struct Figure {
    what: &'static str,
    unit: &'static str,
    value: f64,
    target: Option<f64>,
}

/// Runs the benchmarks that are named, or all. Fails if a figure misses its target.
pub fn run(binary: &Path, names: &[String]) -> Result<()> {
    let known = ALL.map(|(name, _)| name);
    ensure!(names.iter().all(|name| known.contains(&name.as_str())), "the benchmarks are {}", known.join(", "));
    let (tools, mut misses) = (Tools::install()?, 0);
    for (name, benchmark) in ALL.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|asked| asked == name))
    {
        println!("{name}");
        for Figure { what, unit, value, target } in benchmark(&tools, binary)? {
            let is_missed = target.is_some_and(|target| value >= target);
            misses += usize::from(is_missed);
            let verdict = if is_missed { "MISSES" } else { "meets" };
            let target = target.map(|target| format!("{verdict} the target of {target}")).unwrap_or_default();
            println!("  {what:<52}{value:>10.2} {unit:<5}{target}");
        }
    }
    ensure!(misses == 0, "{misses} figures miss their target");
    Ok(())
}

impl Figure {
    fn new(what: &'static str, value: f64, unit: &'static str) -> Self {
        Self { what, unit, value, target: None }
    }

    fn under(self, target: f64) -> Self {
        Self { target: Some(target), ..self }
    }

    /// The most that a process has had resident since its start.
    fn peak_memory(daemon: &Daemon) -> Result<Self> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.id()))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(Self::new("peak resident memory", kib.context("no VmHWM")?.parse::<f64>()? * 1024.0 / 1e6, "MB"))
    }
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
