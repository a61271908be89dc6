//! How long things are kept.

use serde::{Deserialize, Serialize};

use crate::Step;

/// Days for each kind of data. Data goes by whole UTC days, so up to a day more is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    /// Raw points and 30 s slices. Raw points of `HOST` never expire.
    pub raw: u16,
    /// Five-minute roll-ups.
    pub minutes: u16,
    /// Hourly roll-ups.
    pub hours: u16,
    /// Daily roll-ups.
    pub days: u16,
    /// Container metrics.
    pub containers: u16,
}

/// A wish about [`Retention`], in the order of [`Retention::KINDS`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RetentionWish {
    /// May shorten.
    pub exactly: [Option<u16>; 5],
    /// Only lengthens.
    pub at_least: [u16; 5],
}

impl Default for Retention {
    fn default() -> Self {
        Self { raw: 14, minutes: 90, hours: 365, days: 730, containers: 90 }
    }
}

impl Retention {
    /// The names of its fields.
    pub const KINDS: [&str; 5] = ["raw", "minutes", "hours", "days", "containers"];

    /// As `wish` would have it. A roll-up is never kept for less time than what it is made of.
    #[must_use]
    pub fn with(self, wish: RetentionWish) -> Self {
        let current = [self.raw, self.minutes, self.hours, self.days, self.containers];
        let [raw, minutes, hours, days, containers] =
            std::array::from_fn(|kind| wish.exactly[kind].unwrap_or(current[kind].max(wish.at_least[kind])));
        let minutes = minutes.max(raw);
        let hours = hours.max(minutes);
        Self { raw, minutes, hours, days: days.max(hours), containers }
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
}

fn days_before(days: u16, now_ms: i64) -> i64 {
    Step::Day.floor(now_ms) - i64::from(days) * Step::Day.ms()
}
