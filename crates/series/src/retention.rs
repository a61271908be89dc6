//! How long each kind of data is kept.

use serde::{Deserialize, Serialize};

use crate::step::Step;

/// The number of days for which each kind of data is kept.
///
/// Data expires in whole UTC days, so it is kept for up to a day longer.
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
    /// The metrics of YARN's containers.
    pub containers: u16,
    /// The raw points of `HOST`. The archive stores this field and those below apart, so serde skips them.
    #[serde(skip, default = "forever")]
    pub host: u16,
    /// Logs of all kinds. A log's days count from when it was last written.
    #[serde(skip, default = "forever")]
    pub logs: u16,
    /// Prometheus's labelled samples.
    #[serde(skip, default = "a_year")]
    pub samples: u16,
}

/// Changes that the settings make to an archive's [`Retention`]. Both arrays are in the order of [`Retention::KINDS`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RetentionOverride {
    /// The days that the user has asked for. These may shorten the retention.
    pub exactly: [Option<u16>; 8],
    /// The days in AMS's settings, which can only lengthen the retention. AMS has just the first five kinds.
    pub at_least: [u16; 5],
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            raw: 14,
            minutes: 90,
            hours: 365,
            days: 730,
            containers: 90,
            host: Self::FOREVER,
            logs: Self::FOREVER,
            samples: a_year(),
        }
    }
}

impl Retention {
    /// The names of the fields, as the user writes them.
    pub const KINDS: [&str; 8] = ["raw", "minutes", "hours", "days", "containers", "host", "logs", "samples"];
    /// The number of days that stands for no limit. It is 179 years.
    pub const FOREVER: u16 = u16::MAX;

    /// Returns this retention with `changes` applied.
    ///
    /// The result is then lengthened where it must be: roll-ups and the raw points of `HOST` last at least as long as
    /// other raw points, and a coarser roll-up lasts at least as long as a finer one.
    #[must_use]
    pub fn with(self, changes: RetentionOverride) -> Self {
        let current =
            [self.raw, self.minutes, self.hours, self.days, self.containers, self.host, self.logs, self.samples];
        let at_least = |kind: usize| changes.at_least.get(kind).copied().unwrap_or(0);
        let [raw, minutes, hours, days, containers, host, logs, samples] =
            std::array::from_fn(|kind| changes.exactly[kind].unwrap_or(current[kind].max(at_least(kind))));
        let minutes = minutes.max(raw);
        let hours = hours.max(minutes);
        Self { raw, minutes, hours, days: days.max(hours), containers, host: host.max(raw), logs, samples }
    }

    /// Returns the oldest time that is kept at `step`.
    pub fn horizon_ms(self, step: Step, now_ms: i64) -> i64 {
        let days = match step {
            Step::Raw | Step::Slice | Step::Minute => self.raw,
            Step::FiveMinutes => self.minutes,
            Step::Hour => self.hours,
            Step::Day => self.days,
        };
        days_before(days, now_ms)
    }

    /// Returns the oldest time from which container metrics are kept.
    pub fn container_horizon_ms(self, now_ms: i64) -> i64 {
        days_before(self.containers, now_ms)
    }

    /// Returns the oldest time from which labelled samples are kept.
    pub fn sample_horizon_ms(self, now_ms: i64) -> i64 {
        days_before(self.samples, now_ms).max(0)
    }

    /// Returns the oldest time from which raw points of `HOST` are kept.
    pub fn host_horizon_ms(self, now_ms: i64) -> i64 {
        if self.host == Self::FOREVER { 0 } else { days_before(self.host.max(self.raw), now_ms) }
    }

    /// Returns the time before which a log's last write must lie for it to expire, or `None` if logs never expire.
    pub fn log_horizon_ms(self, now_ms: i64) -> Option<i64> {
        (self.logs != Self::FOREVER).then(|| days_before(self.logs, now_ms))
    }
}

fn a_year() -> u16 {
    366
}

fn forever() -> u16 {
    Retention::FOREVER
}

fn days_before(days: u16, now_ms: i64) -> i64 {
    Step::Day.floor(now_ms) - i64::from(days) * Step::Day.ms()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY_MS: i64 = Step::Day.ms();

    #[test]
    fn an_exact_value_may_shorten_and_a_minimum_only_lengthens() {
        let mut changes = RetentionOverride { at_least: [30, 1, 400, 0, 0], ..RetentionOverride::default() };
        changes.exactly[0] = Some(2);
        assert_eq!(Retention::default().with(changes), Retention { raw: 2, hours: 400, ..Retention::default() });
    }

    #[test]
    fn nothing_expires_before_the_raw_points_that_it_is_made_of() {
        let exactly = [Some(500), Some(1), Some(1), Some(1), Some(1), Some(1), Some(1), Some(1)];
        let retention = Retention::default().with(RetentionOverride { exactly, ..RetentionOverride::default() });
        let expected =
            Retention { raw: 500, minutes: 500, hours: 500, days: 500, containers: 1, host: 500, logs: 1, samples: 1 };
        assert_eq!(retention, expected);
    }

    #[test]
    fn a_horizon_moves_only_at_midnight() {
        let retention = Retention::default();
        assert_eq!(retention.horizon_ms(Step::Raw, 100 * DAY_MS), 86 * DAY_MS);
        assert_eq!(retention.horizon_ms(Step::Raw, 101 * DAY_MS - 1), 86 * DAY_MS);
        assert_eq!(retention.horizon_ms(Step::Raw, 101 * DAY_MS), 87 * DAY_MS);
        assert_eq!(retention.host_horizon_ms(101 * DAY_MS), 0);
        assert_eq!(retention.log_horizon_ms(101 * DAY_MS), None);
    }
}
