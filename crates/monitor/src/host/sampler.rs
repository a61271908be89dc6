//! Takes a whole sample of a host, and keeps its counters for the next one.

use std::path::PathBuf;
use std::time::Instant;

use series::Name;

use super::sample::{Counters, Sample};
use super::{cpu, disks, memory, mounts, network, processes};
use crate::sampler::Sampler;

/// The functions that add metrics to a sample. Each stops with `None` where its files are missing or malformed, which
/// costs only its own metrics.
const READERS: [fn(&mut Sample) -> Option<()>; 9] = [
    cpu::shares,
    cpu::load,
    cpu::pressure,
    memory::sizes,
    memory::events,
    disks::traffic,
    mounts::space,
    network::traffic,
    network::tcp,
];

/// Samples the machine whose `proc` and `sys` are below `root`.
pub(crate) struct HostSampler {
    root: PathBuf,
    /// When the previous sample was taken, and the counters that it read.
    previous: Option<(Instant, Counters)>,
    /// Whether the previous sample found AMS's monitor running.
    had_ams_monitor: bool,
}

impl HostSampler {
    /// Returns a sampler whose first shares and rates are measured from this moment.
    pub fn new(root: PathBuf) -> Self {
        let mut sampler = Self::without_baseline(root);
        sampler.sample();
        sampler
    }

    /// Returns a sampler that has read no counters yet, so its first sample has no shares or rates.
    pub(super) fn without_baseline(root: PathBuf) -> Self {
        Self { root, previous: None, had_ams_monitor: false }
    }

    pub(super) fn sample_at(&mut self, now: Instant) -> Vec<(Name, f64)> {
        let (previous_time, previous) = self.previous.take().unwrap_or((now, Counters::new()));
        let mut sample = Sample {
            root: &self.root,
            previous,
            counters: Counters::new(),
            seconds: (now - previous_time).as_secs_f64(),
            ams_values: Vec::new(),
            own_values: Vec::new(),
        };
        for read in READERS {
            read(&mut sample);
        }
        let has_ams_monitor = processes::scan(&mut sample);
        match (self.had_ams_monitor, has_ams_monitor) {
            (false, true) => tracing::info!("an AMS monitor runs on this host, so the agent leaves its names to it"),
            (true, false) => tracing::info!("an AMS monitor has gone on this host, so the agent sends its names"),
            _ => {}
        }
        self.had_ams_monitor = has_ams_monitor;
        self.previous = Some((now, sample.counters));

        let mut values = sample.own_values;
        // Two senders of the same series would interleave their points.
        if !has_ams_monitor {
            values.extend(sample.ams_values);
        }
        values.retain(|(_, value)| value.is_finite());
        values
    }
}

impl Sampler for HostSampler {
    fn sample(&mut self) -> Vec<(Name, f64)> {
        self.sample_at(Instant::now())
    }
}
