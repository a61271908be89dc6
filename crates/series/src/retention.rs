//! How long things are kept.

use serde::{Deserialize, Serialize};

use crate::Step;

/// Days for each kind of data. Data goes by whole UTC days, so up to a day more is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    /// Raw points and 30 s slices, except for the raw points of `HOST`.
    pub raw: u16,
    /// Five-minute roll-ups.
    pub minutes: u16,
    /// Hourly roll-ups.
    pub hours: u16,
    /// Daily roll-ups.
    pub days: u16,
    /// Container metrics.
    pub containers: u16,
    /// Raw points of `HOST`. The archive stores this and `logs` apart from the others.
    #[serde(skip, default = "forever")]
    pub host: u16,
    /// Logs of all kinds, counted from when they were last written.
    #[serde(skip, default = "forever")]
    pub logs: u16,
}

/// A wish about [`Retention`], in the order of [`Retention::KINDS`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RetentionOverride {
    /// May shorten.
    pub exactly: [Option<u16>; 7],
    /// Only lengthens. It covers the first five kinds, which are those that AMS has.
    pub at_least: [u16; 5],
}

impl Default for Retention {
    fn default() -> Self {
        Self { raw: 14, minutes: 90, hours: 365, days: 730, containers: 90, host: Self::FOREVER, logs: Self::FOREVER }
    }
}

impl Retention {
    /// The names of its fields.
    pub const KINDS: [&str; 7] = ["raw", "minutes", "hours", "days", "containers", "host", "logs"];
    /// The number of days that stands for no limit. It is 179 years.
    pub const FOREVER: u16 = u16::MAX;

    /// As `wish` would have it. Neither a roll-up nor `HOST` is kept for less time than other raw points are, and a
    /// coarser roll-up lasts at least as long as a finer one.
    #[must_use]
    pub fn with(self, wish: RetentionOverride) -> Self {
        let current = [self.raw, self.minutes, self.hours, self.days, self.containers, self.host, self.logs];
        let at_least = |kind: usize| wish.at_least.get(kind).copied().unwrap_or(0);
        let [raw, minutes, hours, days, containers, host, logs] =
            std::array::from_fn(|kind| wish.exactly[kind].unwrap_or(current[kind].max(at_least(kind))));
        let minutes = minutes.max(raw);
        let hours = hours.max(minutes);
        Self { raw, minutes, hours, days: days.max(hours), containers, host: host.max(raw), logs }
    }

    /// The oldest time that is kept at `step`.
    pub fn horizon_ms(self, step: Step, now_ms: i64) -> i64 {
        let days = match step {
            Step::Raw | Step::Slice | Step::Minute => self.raw,
            Step::FiveMinutes => self.minutes,
            Step::Hour => self.hours,
            Step::Day => self.days,
        };
        days_before(days, now_ms)
    }

    /// The oldest time from which container metrics are kept.
    pub fn container_horizon_ms(self, now_ms: i64) -> i64 {
        days_before(self.containers, now_ms)
    }

    /// The oldest time from which raw points of `HOST` are kept.
    pub fn host_horizon_ms(self, now_ms: i64) -> i64 {
        if self.host == Self::FOREVER { 0 } else { days_before(self.host.max(self.raw), now_ms) }
    }

    /// A log that was last written before this time expires. `None` if logs are kept for ever.
    pub fn log_horizon_ms(self, now_ms: i64) -> Option<i64> {
        (self.logs != Self::FOREVER).then(|| days_before(self.logs, now_ms))
    }
}

fn forever() -> u16 {
    Retention::FOREVER
}

fn days_before(days: u16, now_ms: i64) -> i64 {
    Step::Day.floor(now_ms) - i64::from(days) * Step::Day.ms()
}
