//! Notices a clock that leaps ahead under a running process. The leap may be too small for the trusted time to
//! reject, and still make files that are in use look old.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use chrono::Utc;

const TOLERANCE_MS: i64 = 600_000;
/// A leap that nobody has undone by then was a correction.
const DOUBTED_FOR: Duration = Duration::from_hours(24);

/// The last time of day that agreed with the time that had passed, and when it was read.
pub(crate) struct Clock(Mutex<(i64, Instant)>);

impl Default for Clock {
    fn default() -> Self {
        Self(Mutex::new((Utc::now().timestamp_millis(), Instant::now())))
    }
}

impl Clock {
    pub fn has_leapt_ahead(&self) -> bool {
        self.is_ahead(Utc::now().timestamp_millis(), Instant::now())
    }

    /// Takes the present time of day as right.
    pub fn trust(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = (Utc::now().timestamp_millis(), Instant::now());
    }

    fn is_ahead(&self, now_ms: i64, now: Instant) -> bool {
        let mut trusted = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let passed = now - trusted.1;
        let leap_ms = now_ms - trusted.0 - passed.as_millis() as i64;
        if leap_ms.abs() <= TOLERANCE_MS || passed > DOUBTED_FOR {
            *trusted = (now_ms, now);
            return false;
        }
        leap_ms > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leap_ahead_is_doubted_until_it_is_undone_or_a_day_old() {
        let start = Instant::now();
        let clock = Clock(Mutex::new((0, start)));
        for (passed_h, shown_h, is_ahead) in [
            (1, 1, false),
            (2, 900, true),
            (3, 3, false),
            (4, -900, false),
            (5, 5, false),
            (6, 30, true),
            (28, 52, true),
            (30, 54, false),
        ] {
            assert_eq!(
                clock.is_ahead(shown_h * 3_600_000, start + Duration::from_hours(passed_h)),
                is_ahead,
                "{passed_h}"
            );
        }
    }
}
