//! Decides when samples are taken, and which time is recorded for them.
//!
//! Evenly spaced times compress to almost nothing, whereas times that stray by a few milliseconds take several times
//! the room of their values. So a sample that is nearly on time is recorded at the time when it was due.

use std::time::Duration;

use clock::Clock;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

/// A sample counts as on time within this many milliseconds, or within a quarter of the interval if that is less.
const MAX_JITTER_MS: i64 = 250;

/// Ticks at a fixed interval, and skips the ticks that a slow round of samples has missed.
pub(crate) struct Ticker {
    interval: Interval,
    clock: Clock,
    last: Tick,
}

/// The start of one round of samples.
#[derive(Clone, Copy)]
pub(crate) struct Tick {
    due_ms: i64,
    interval_ms: i64,
}

impl Ticker {
    pub fn new(first_after: Duration, period: Duration, clock: Clock) -> Self {
        let mut interval = interval_at(Instant::now() + first_after, period);
        interval.set_missed_tick_behavior(MissedTickBehavior::Skip);
        Self { interval, clock, last: Tick { due_ms: 0, interval_ms: period.as_millis() as i64 } }
    }

    /// Waits until the next round is due.
    pub async fn tick(&mut self) -> Tick {
        self.interval.tick().await;
        self.last = self.last.next(self.clock.now_ms());
        self.last
    }
}

impl Tick {
    /// Returns the time to record for a sample of this round that is taken at `now_ms`.
    pub fn timestamp_ms(self, now_ms: i64) -> i64 {
        let is_on_time = (now_ms - self.due_ms).abs() <= MAX_JITTER_MS.min(self.interval_ms / 4);
        if is_on_time { self.due_ms } else { now_ms }
    }

    /// Returns the tick that follows this one and happens at `now_ms`. If that is not on time, because a round was
    /// slow or the clock was set, the schedule starts again from `now_ms`.
    fn next(self, now_ms: i64) -> Self {
        let scheduled = Self { due_ms: self.due_ms + self.interval_ms, ..self };
        Self { due_ms: scheduled.timestamp_ms(now_ms), ..self }
    }
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;

    use super::*;

    #[test]
    fn only_a_sample_that_is_nearly_on_time_is_stamped_on_time() {
        let mut tick = Tick { due_ms: 0, interval_ms: 10_000 };
        for (began_ms, taken_ms, expected) in [
            (50_007, 50_100, 50_007),
            (60_009, 60_257, 60_007),
            (70_005, 70_258, 70_258),
            (80_008, 80_008, 80_007),
            (20_000, 20_001, 20_000),
        ] {
            tick = tick.next(began_ms);
            assert_eq!(tick.timestamp_ms(taken_ms), expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_round_is_followed_by_one_tick_and_not_by_a_burst() {
        let start = Instant::now();
        let clock = Clock::manual(DateTime::UNIX_EPOCH);
        let mut ticker = Ticker::new(Duration::from_secs(1), Duration::from_secs(10), clock);
        let mut seconds = Vec::new();
        for round_s in [0, 35, 0, 0] {
            ticker.tick().await;
            seconds.push(start.elapsed().as_secs());
            tokio::time::sleep(Duration::from_secs(round_s)).await;
        }
        assert_eq!(seconds, [1, 11, 46, 51]);
    }
}
