//! Samples CPU shares, load, and the time that tasks spend stalled.

use super::sample::{Sample, number, numbers, rounded};

/// The metrics for the first columns of the `cpu` line in `/proc/stat`. The later columns are guest time, which user
/// time already includes.
const SHARES: [&str; 8] =
    ["cpu_user", "cpu_nice", "cpu_system", "cpu_idle", "cpu_wio", "cpu_intr", "cpu_sintr", "cpu_steal"];

/// Adds the percentage of CPU time that was spent in each state since the previous sample.
pub(super) fn shares(sample: &mut Sample) -> Option<()> {
    let stat = sample.read("proc/stat");
    let ticks = numbers(&stat, "cpu")?;
    // There is one line for each CPU, and one for their total.
    sample.add_ams("cpu_num", (stat.lines().filter(|line| line.starts_with("cpu")).count() - 1) as f64);
    sample.add_ams("boottime", number(&stat, "btime").map(|seconds| seconds as f64));
    // The kernel's iowait counter can decrease, which counts as no time.
    let spent: Vec<f64> =
        SHARES.iter().zip(ticks).map(|(name, ticks)| sample.growth((*name).into(), ticks).unwrap_or(0.0)).collect();
    let total: f64 = spent.iter().sum();
    for (name, spent) in SHARES.iter().zip(spent) {
        sample.add_ams(name, rounded(100.0 * spent / total, 1));
    }
    Some(())
}

pub(super) fn load(sample: &mut Sample) -> Option<()> {
    let text = sample.read("proc/loadavg");
    for (name, word) in ["load_one", "load_five", "load_fifteen"].into_iter().zip(text.split_whitespace()) {
        sample.add_ams(name, word.parse::<f64>().ok()?);
    }
    Some(())
}

/// Adds the percentage of time in which some or all tasks waited for a resource.
///
/// A line of the kernel's reads `some avg10=0.00 avg60=0.00 avg300=0.00 total=123`, with the total in microseconds.
pub(super) fn pressure(sample: &mut Sample) -> Option<()> {
    for (resource, kind) in [("cpu", "some"), ("memory", "some"), ("memory", "full"), ("io", "some"), ("io", "full")] {
        let name = format!("pressure_{resource}_{kind}");
        let text = sample.read(&format!("proc/pressure/{resource}"));
        let total_us = text.lines().find(|line| line.starts_with(kind))?.rsplit_once("total=")?.1.parse().ok()?;
        let stalled_us = sample.growth(name.clone(), total_us);
        // One percent of a second is 10,000 microseconds.
        sample.add_own(&name, sample.per_second(stalled_us.map(|us| us / 10_000.0)));
    }
    Some(())
}
