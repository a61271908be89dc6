//! The times at which an expression is evaluated.

/// How far back a selector looks for a series' newest sample.
pub const LOOK_BACK_MS: i64 = 300_000;

/// Evenly spaced times. An instant query has one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Steps {
    pub start_ms: i64,
    pub interval_ms: i64,
    pub count: usize,
}

impl Steps {
    pub fn instant(time_ms: i64) -> Self {
        Self { start_ms: time_ms, interval_ms: 0, count: 1 }
    }

    /// The steps from `start_ms` that are not after `end_ms`. The interval must be positive.
    pub fn range(start_ms: i64, end_ms: i64, interval_ms: i64) -> Self {
        let count = usize::try_from((end_ms - start_ms).div_euclid(interval_ms) + 1).unwrap_or(0);
        Self { start_ms, interval_ms, count }
    }

    pub fn time_ms(&self, step: usize) -> i64 {
        self.start_ms + self.interval_ms * step.cast_signed() as i64
    }

    pub fn last_ms(&self) -> i64 {
        self.time_ms(self.count.saturating_sub(1))
    }

    pub fn times_ms(self) -> impl Iterator<Item = i64> {
        (0..self.count).map(move |step| self.time_ms(step))
    }
}

pub(crate) fn seconds(ms: i64) -> f64 {
    ms as f64 / 1000.0
}
