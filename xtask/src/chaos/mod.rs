//! Faults of every kind against the real binary, while an auditor holds all that must survive them.
//!
//! A seed fixes the data and the order of the faults. Where each one finds the process is up to the scheduler.

mod auditor;
mod damage;
mod disks;
mod flood;
mod kills;
mod rig;
mod stores;
mod time;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::{Sandbox, Tools};

type Trial = fn(&Plan, &Sandbox) -> Result<String>;

const ALL: [(&str, Trial); 10] = [
    ("kills", kills::in_every_phase),
    ("s3", stores::s3_faults),
    ("hdfs", stores::hdfs_faults),
    ("full-disk", disks::full),
    ("syncs", disks::failing_and_slow_syncs),
    ("power", disks::power_cuts),
    ("pause", time::pause),
    ("clock", time::clock_jumps),
    ("damage", damage::of_every_kind_of_file),
    ("names", flood::of_names),
];

/// The settings of one run of the trials.
pub struct Plan<'a> {
    pub tools: &'a Tools,
    /// The path of the `howdah` binary.
    pub binary: &'a Path,
    /// The seed of every random choice.
    pub seed: u64,
    /// Whether each fault happens a few times, instead of hundreds of times.
    pub is_short: bool,
}

impl Plan<'_> {
    /// Runs the trials that are named, or all.
    pub fn run(&self, names: &[&str]) -> Result<()> {
        let known = ALL.map(|(name, _)| name);
        ensure!(names.iter().all(|name| known.contains(name)), "the trials are {}", known.join(", "));
        Tools::require("strace", "strace")?;
        Tools::require("xfs_io", "xfsprogs")?;
        self.tools.faketime()?;
        for (name, trial) in ALL.into_iter().filter(|(name, _)| names.is_empty() || names.contains(name)) {
            let start = Instant::now();
            let outcome = std::thread::scope(|scope| scope.spawn(|| trial(self, &Sandbox::enter()?)).join());
            let replay = format!("cargo xtask chaos --seed={}{} {name}", self.seed, self.size(" --short", ""));
            let summary = outcome.ok().context("it panicked").flatten().with_context(|| format!("`{replay}` fails"))?;
            println!("{name:<10}{summary} ({:.0?})", start.elapsed());
        }
        Ok(())
    }

    fn size<T>(&self, short: T, full: T) -> T {
        if self.is_short { short } else { full }
    }
}
