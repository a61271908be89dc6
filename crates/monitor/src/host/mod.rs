//! A Linux host's figures from `/proc` and `/sys`, under the names and in the units of AMS's monitor.

mod cpu;
mod disks;
mod memory;
mod mounts;
mod network;
mod processes;

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use series::Name;

use crate::Sampler;

/// Samples the machine whose root directory it is given.
pub struct HostSampler {
    root: PathBuf,
    last: Option<(Instant, Counters)>,
    leaves_ams_names: bool,
}

/// The kernel's counters, by a key of the caller's choice.
type Counters = HashMap<String, u64>;

/// One sample in the making.
struct Sample<'a> {
    root: &'a Path,
    before: Counters,
    counters: Counters,
    /// Since the sample before.
    seconds: f64,
    /// Those that AMS's monitor has too.
    shared: Vec<(Name, f64)>,
    own: Vec<(Name, f64)>,
}

impl HostSampler {
    /// Shares and rates are measured from this moment.
    pub fn new(root: PathBuf) -> Self {
        let mut sampler = Self { root, last: None, leaves_ams_names: false };
        sampler.sample();
        sampler
    }

    /// A file that cannot be read costs only its own figures.
    fn sample_at(&mut self, now: Instant) -> Vec<(Name, f64)> {
        let (then, before) = self.last.take().unwrap_or((now, Counters::new()));
        let seconds = (now - then).as_secs_f64();
        let mut sample = Sample {
            root: &self.root,
            before,
            counters: Counters::new(),
            seconds,
            shared: Vec::new(),
            own: Vec::new(),
        };
        for part in [cpu::shares, cpu::load, cpu::pressure, memory::sizes, memory::events, disks::traffic] {
            part(&mut sample);
        }
        for part in [mounts::space, network::traffic, network::tcp] {
            part(&mut sample);
        }
        let has_monitor = processes::count(&mut sample);
        if std::mem::replace(&mut self.leaves_ams_names, has_monitor) != has_monitor {
            let (state, names) =
                if has_monitor { ("runs", "leaves its names to it") } else { ("has gone", "sends its names") };
            tracing::info!("an AMS monitor {state} on this host, so the agent {names}");
        }
        let Sample { counters, shared, mut own, .. } = sample;
        own.extend(shared.into_iter().filter(|_| !has_monitor));
        own.retain(|(_, value)| value.is_finite());
        self.last = Some((now, counters));
        own
    }
}

impl Sampler for HostSampler {
    fn sample(&mut self) -> Vec<(Name, f64)> {
        self.sample_at(Instant::now())
    }
}

impl Sample<'_> {
    /// Empty if the file cannot be read.
    fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.root.join(path)).unwrap_or_default()).into_owned()
    }

    fn exists(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    /// By how much a counter has grown. `None` if it is new, or was reset.
    fn growth(&mut self, key: String, value: u64) -> Option<f64> {
        let before = self.before.get(&key).copied();
        self.counters.insert(key, value);
        Some(value.checked_sub(before?)? as f64)
    }

    /// The growth of several counters together, without those that have just come or were reset.
    fn total_growth(&mut self, name: &str, values: impl IntoIterator<Item = (impl AsRef<str>, u64)>) -> Option<f64> {
        let growths =
            values.into_iter().filter_map(|(part, value)| self.growth(format!("{name} {}", part.as_ref()), value));
        growths.reduce(|sum, next| sum + next)
    }

    fn put_shared(&mut self, name: &str, value: impl Into<Option<f64>>) {
        self.shared.extend(value.into().map(|value| (name.into(), value)));
    }

    fn put_own(&mut self, name: &str, value: impl Into<Option<f64>>) {
        self.own.extend(value.into().map(|value| (name.into(), value)));
    }

    /// Not finite if no time has passed, and then it is dropped.
    fn per_second(&self, growth: Option<f64>) -> Option<f64> {
        growth.map(|growth| rounded(growth / self.seconds, 2))
    }
}

/// The numbers on the line whose first word is `label`.
fn numbers(text: &str, label: &str) -> Option<Vec<u64>> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == label).then(|| words.map_while(|word| word.parse().ok()).collect()))
}

fn number(text: &str, label: &str) -> Option<u64> {
    numbers(text, label)?.first().copied()
}

/// More places would be noise, which no archive can compress.
fn rounded(value: f64, places: i32) -> f64 {
    (value * 10_f64.powi(places)).round() / 10_f64.powi(places)
}
