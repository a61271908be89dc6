//! When samples are taken, and which time they get.
//!
//! Times that stray by a few milliseconds take several times the room of the values beside them. So a sample
//! that is nearly on time is stamped on time.

use std::time::Duration;

use chrono::Utc;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

const MOST_LEEWAY_MS: i64 = 250;

pub(crate) struct Rhythm {
    ticks: Interval,
    beat: Beat,
}

/// One round of samples.
#[derive(Clone, Copy)]
pub(crate) struct Beat {
    due_ms: i64,
    interval_ms: i64,
}

impl Rhythm {
    pub fn new(first_after: Duration, interval: Duration) -> Self {
        let mut ticks = interval_at(Instant::now() + first_after, interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        Self { ticks, beat: Beat { due_ms: 0, interval_ms: interval.as_millis() as i64 } }
    }

    pub async fn next(&mut self) -> Beat {
        self.ticks.tick().await;
        self.beat = self.beat.next(Utc::now().timestamp_millis());
        self.beat
    }
}

impl Beat {
    /// For a sample that is taken now.
    pub fn time_ms(self) -> i64 {
        self.stamp(Utc::now().timestamp_millis())
    }

    /// After a late round, or when the clock is set, the rhythm starts anew.
    fn next(self, now_ms: i64) -> Self {
        Self { due_ms: Self { due_ms: self.due_ms + self.interval_ms, ..self }.stamp(now_ms), ..self }
    }

    fn stamp(self, now_ms: i64) -> i64 {
        let is_on_time = (now_ms - self.due_ms).abs() <= MOST_LEEWAY_MS.min(self.interval_ms / 4);
        if is_on_time { self.due_ms } else { now_ms }
    }
}

#[cfg(test)]
mod tests {
    use super::Beat;

    #[test]
    fn only_a_sample_that_is_nearly_on_time_is_stamped_on_time() {
        let mut beat = Beat { due_ms: 0, interval_ms: 10_000 };
        for (began_ms, taken_ms, expected) in [
            (50_007, 50_100, 50_007),
            (60_009, 60_257, 60_007),
            (70_005, 70_258, 70_258),
            (80_008, 80_008, 80_007),
            (20_000, 20_001, 20_000),
        ] {
            beat = beat.next(began_ms);
            assert_eq!(beat.stamp(taken_ms), expected);
        }
    }
}
