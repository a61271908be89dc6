//! The time of day, as a value that is handed in.
//!
//! The program makes one [`Clock::system`] when it starts and passes it to every part that needs the date. A test
//! passes a [`Clock::manual`] instead, so it can try a year of retention without waiting. Intervals and timeouts use
//! `tokio::time`, which tests can pause and advance by themselves.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

/// Tells the time of day. Clones of a manual clock share their time.
#[derive(Debug, Clone)]
pub struct Clock(Source);

#[derive(Debug, Clone)]
enum Source {
    System,
    Manual(Arc<Mutex<DateTime<Utc>>>),
}

impl Clock {
    /// The operating system's clock, which may jump in either direction.
    pub fn system() -> Self {
        Self(Source::System)
    }

    /// A clock for tests that stands at `start` until it is moved.
    pub fn manual(start: DateTime<Utc>) -> Self {
        Self(Source::Manual(Arc::new(Mutex::new(start))))
    }

    /// The current time.
    pub fn now(&self) -> DateTime<Utc> {
        match &self.0 {
            Source::System => Utc::now(),
            Source::Manual(time) => *time.lock(),
        }
    }

    /// The current time in milliseconds since 1970, as Hadoop and Spark count it.
    pub fn now_ms(&self) -> i64 {
        self.now().timestamp_millis()
    }

    /// Moves a manual clock to `time`. Panics on the system's clock.
    pub fn set(&self, time: DateTime<Utc>) {
        match &self.0 {
            Source::System => panic!("only a manual clock can be set"),
            Source::Manual(current) => *current.lock() = time,
        }
    }

    /// Moves a manual clock forward. Panics on the system's clock.
    pub fn advance(&self, by: Duration) {
        self.set(self.now() + by);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_of_a_manual_clock_move_together() {
        let clock = Clock::manual(DateTime::UNIX_EPOCH);
        let clone = clock.clone();
        clock.advance(Duration::from_secs(90));
        assert_eq!(clone.now_ms(), 90_000);
    }
}
