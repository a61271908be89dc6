//! One sample of a host while it is being taken, and helpers that parse the kernel's files.

use std::collections::HashMap;
use std::path::Path;

use series::Name;

/// The values of the kernel's counters, each under a key that its reader chooses.
pub(super) type Counters = HashMap<String, u64>;

/// A sample that is being taken.
pub(super) struct Sample<'a> {
    /// The directory that holds `proc` and `sys`.
    pub root: &'a Path,
    /// The counters as the previous sample read them.
    pub previous: Counters,
    /// The counters that this sample has read so far.
    pub counters: Counters,
    /// The time since the previous sample.
    pub seconds: f64,
    /// The metrics that AMS's monitor sends too.
    pub ams_values: Vec<(Name, f64)>,
    /// The metrics that only howdah sends.
    pub own_values: Vec<(Name, f64)>,
}

impl Sample<'_> {
    /// Reads a file below the root. Returns an empty string if that fails.
    pub fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.root.join(path)).unwrap_or_default()).into_owned()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    /// Records a counter's `value` under `key`, and returns by how much it has grown since the previous sample.
    /// Returns `None` if the counter is new, or was reset.
    pub fn growth(&mut self, key: String, value: u64) -> Option<f64> {
        let previous = self.previous.get(&key).copied();
        self.counters.insert(key, value);
        Some(value.checked_sub(previous?)? as f64)
    }

    /// Returns the total growth of the counter `name` over several devices, leaving out any that is new or was reset.
    pub fn total_growth(
        &mut self,
        name: &str,
        values: impl IntoIterator<Item = (impl AsRef<str>, u64)>,
    ) -> Option<f64> {
        let growths =
            values.into_iter().filter_map(|(device, value)| self.growth(format!("{name} {}", device.as_ref()), value));
        growths.reduce(|sum, next| sum + next)
    }

    /// Adds a metric that AMS's monitor sends too, unless `value` is `None`.
    pub fn add_ams(&mut self, name: &str, value: impl Into<Option<f64>>) {
        self.ams_values.extend(value.into().map(|value| (name.into(), value)));
    }

    /// Adds a metric that only howdah sends, unless `value` is `None`.
    pub fn add_own(&mut self, name: &str, value: impl Into<Option<f64>>) {
        self.own_values.extend(value.into().map(|value| (name.into(), value)));
    }

    /// Turns a counter's growth into a rate. If no time has passed, the rate is not finite and the sampler drops it.
    pub fn per_second(&self, growth: Option<f64>) -> Option<f64> {
        growth.map(|growth| rounded(growth / self.seconds, 2))
    }
}

/// Returns the numbers on the line whose first word is `label`.
pub(super) fn numbers(text: &str, label: &str) -> Option<Vec<u64>> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == label).then(|| words.map_while(|word| word.parse().ok()).collect()))
}

/// Returns the first number on the line whose first word is `label`.
pub(super) fn number(text: &str, label: &str) -> Option<u64> {
    numbers(text, label)?.first().copied()
}

/// Rounds to `places` decimal places. Further digits would be noise, which does not compress.
pub(super) fn rounded(value: f64, places: i32) -> f64 {
    (value * 10_f64.powi(places)).round() / 10_f64.powi(places)
}
