//! CPU shares, load, and the time that tasks spend stalled.

use super::{Sample, number, numbers, rounded};

/// Guest time follows these, and is part of user time already.
const SHARES: [&str; 8] =
    ["cpu_user", "cpu_nice", "cpu_system", "cpu_idle", "cpu_wio", "cpu_intr", "cpu_sintr", "cpu_steal"];

pub(super) fn shares(sample: &mut Sample) -> Option<()> {
    let stat = sample.read("proc/stat");
    let ticks = numbers(&stat, "cpu")?;
    sample.put_shared("cpu_num", (stat.lines().filter(|line| line.starts_with("cpu")).count() - 1) as f64);
    sample.put_shared("boottime", number(&stat, "btime").map(|seconds| seconds as f64));
    // The kernel's iowait can step back.
    let spent: Vec<f64> =
        SHARES.iter().zip(ticks).map(|(name, ticks)| sample.growth((*name).into(), ticks).unwrap_or(0.0)).collect();
    let total: f64 = spent.iter().sum();
    SHARES.iter().zip(spent).for_each(|(name, spent)| sample.put_shared(name, rounded(100.0 * spent / total, 1)));
    Some(())
}

pub(super) fn load(sample: &mut Sample) -> Option<()> {
    let text = sample.read("proc/loadavg");
    for (name, word) in ["load_one", "load_five", "load_fifteen"].into_iter().zip(text.split_whitespace()) {
        sample.put_shared(name, word.parse::<f64>().ok()?);
    }
    Some(())
}

/// A line reads like `some avg10=0.00 avg60=0.00 avg300=0.00 total=123`, with microseconds.
pub(super) fn pressure(sample: &mut Sample) -> Option<()> {
    for (resource, kind) in [("cpu", "some"), ("memory", "some"), ("memory", "full"), ("io", "some"), ("io", "full")] {
        let (name, text) = (format!("pressure_{resource}_{kind}"), sample.read(&format!("proc/pressure/{resource}")));
        let total_us = text.lines().find(|line| line.starts_with(kind))?.rsplit_once("total=")?.1.parse().ok()?;
        let stalled_us = sample.growth(name.clone(), total_us);
        sample.put_own(&name, sample.per_second(stalled_us.map(|us| us / 10_000.0)));
    }
    Some(())
}
