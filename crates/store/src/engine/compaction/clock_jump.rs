//! Notices when the time of day jumps ahead under a running process, by comparing it with the monotonic clock.
//!
//! A jump of some hours is too small for the trusted time to reject. It would still make files that are in use look
//! old enough for a vacuum, so compaction deletes nothing after one.

use std::time::Duration;

use clock::Clock;
use parking_lot::Mutex;
use tokio::time::Instant;

const TOLERANCE_MS: i64 = 10 * 60_000;
/// A jump that nobody has undone after this long is taken for a correction.
const DOUBTED_FOR: Duration = Duration::from_hours(24);

pub(crate) struct ClockJumpDetector {
    clock: Clock,
    /// The last time of day that agreed with the monotonic clock, and when it was read.
    last_agreement: Mutex<(i64, Instant)>,
}

impl ClockJumpDetector {
    pub fn new(clock: Clock) -> Self {
        Self { last_agreement: Mutex::new((clock.now_ms(), Instant::now())), clock }
    }

    /// Compares the two clocks. Call this regularly, so that slow drift does not add up to a jump.
    pub fn has_jumped_ahead(&self) -> bool {
        let now_ms = self.clock.now_ms();
        let now = Instant::now();
        let mut last_agreement = self.last_agreement.lock();
        let (agreed_ms, agreed_at) = *last_agreement;
        let elapsed = now - agreed_at;
        let jump_ms = now_ms - agreed_ms - elapsed.as_millis() as i64;
        if jump_ms.abs() <= TOLERANCE_MS || elapsed > DOUBTED_FOR {
            *last_agreement = (now_ms, now);
            return false;
        }
        jump_ms > 0
    }

    /// Accepts the present time of day as correct.
    pub fn reset(&self) {
        *self.last_agreement.lock() = (self.clock.now_ms(), Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use chrono::{DateTime, TimeDelta};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_jump_ahead_is_doubted_until_it_is_undone_or_a_day_old() {
        let start = Instant::now();
        let clock = Clock::manual(DateTime::UNIX_EPOCH);
        let detector = ClockJumpDetector::new(clock.clone());
        for (elapsed_h, shown_h, is_ahead) in [
            (1, 1, false),
            (2, 900, true),
            (3, 3, false),
            (4, -900, false),
            (5, 5, false),
            (6, 30, true),
            (28, 52, true),
            (30, 54, false),
        ] {
            tokio::time::sleep_until(start + Duration::from_hours(elapsed_h)).await;
            clock.set(DateTime::UNIX_EPOCH + TimeDelta::hours(shown_h));
            assert_eq!(detector.has_jumped_ahead(), is_ahead, "after {elapsed_h} h");
        }
    }
}
