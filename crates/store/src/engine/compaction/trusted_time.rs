//! The time by which data expires. A machine's clock may be years ahead, so it is not simply believed.
//!
//! The archive remembers the last time that was trusted. A clock that is within about a day of it is trusted too.
//! Any other clock is ignored, and the trusted time then advances only by how long the process runs. So it never
//! passes the true time by more than that day, however often howdah is started with a wrong clock and whatever it
//! records meanwhile. After a real pause it lags, until the operator confirms the clock with `--trust-clock`.

use archive::layout::metrics::CLOCK_FILE;
use archive::state_file::Loaded;
use archive::{Storage, state_object};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::engine::files::HOUR_MS;
use crate::error::Error;

/// How far a clock may be from the trusted time. A daily `howdah compact` must pass, even if it starts an hour late
/// and the stored time is an hour old.
pub(crate) const CLOCK_TOLERANCE_MS: i64 = 26 * HOUR_MS;

#[derive(Serialize, Deserialize)]
struct Stored {
    trusted_ms: i64,
}

/// The trusted time, and the reading of the monotonic clock at which it held.
pub(crate) struct TrustedTime(Mutex<(i64, Instant)>);

impl TrustedTime {
    /// Reads the time that the archive remembers. Returns `None` if the file is missing or damaged.
    pub async fn stored_ms(storage: &dyn Storage) -> Result<Option<i64>, Error> {
        Ok(time_in(&state_object::read(storage, CLOCK_FILE).await?))
    }

    /// Reads what the storage's own clock said when the trusted time was last stored.
    pub async fn storage_time_ms(storage: &dyn Storage) -> Result<Option<i64>, Error> {
        Ok(storage.head(CLOCK_FILE).await?.map(|object| object.modified_ms()))
    }

    pub fn starting_at(trusted_ms: i64) -> Self {
        Self(Mutex::new((trusted_ms, Instant::now())))
    }

    /// Returns the trusted time, given that the machine's clock says `now_ms`.
    pub fn read(&self, now_ms: i64) -> i64 {
        self.advance(now_ms, None, Instant::now())
    }

    /// Takes into account what other processes have stored, and stores the result.
    pub async fn sync(&self, storage: &dyn Storage, now_ms: i64) -> Result<(), Error> {
        let update = |stored| Ok(Stored { trusted_ms: self.advance(now_ms, time_in(&stored), Instant::now()) });
        state_object::update(storage, CLOCK_FILE, update).await
    }

    /// Trusts and stores `now_ms`, whatever was trusted before.
    pub async fn set(&self, storage: &dyn Storage, now_ms: i64) -> Result<(), Error> {
        *self.0.lock() = (now_ms, Instant::now());
        state_object::update(storage, CLOCK_FILE, |_| Ok(Stored { trusted_ms: now_ms })).await
    }

    /// Sets the trusted time back if the clock is far behind it.
    ///
    /// One of the two is then wrong. A collector's new points are dated near its clock, so going back is the choice
    /// that cannot expire them early.
    pub async fn rewind_to(&self, storage: &dyn Storage, now_ms: i64) -> Result<(), Error> {
        if now_ms < self.read(now_ms) { self.set(storage, now_ms).await } else { Ok(()) }
    }

    fn advance(&self, now_ms: i64, stored_ms: Option<i64>, at: Instant) -> i64 {
        let mut state = self.0.lock();
        let (last_ms, last_at) = *state;
        let own_ms = last_ms + at.saturating_duration_since(last_at).as_millis() as i64;
        let known_ms = stored_ms.map_or(own_ms, |stored_ms| own_ms.max(stored_ms));
        let trusted_ms = if (now_ms - known_ms).abs() <= CLOCK_TOLERANCE_MS { now_ms } else { known_ms };
        *state = (trusted_ms, at);
        trusted_ms
    }
}

fn time_in(file: &Loaded<Stored>) -> Option<i64> {
    match file {
        Loaded::Valid(stored) => Some(stored.trusted_ms),
        Loaded::Missing | Loaded::Damaged => None,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_far_clock_is_ignored_for_however_long_it_lasts_and_time_still_passes() {
        let start = Instant::now();
        let time = TrustedTime(Mutex::new((0, start)));
        for (elapsed_h, shown_h, stored_h, trusted_h) in [
            (0, 24, None, 24),
            (1, 9000, None, 25),
            (101, 9100, None, 125),
            (102, -9000, None, 126),
            (103, 127, Some(3), 127),
            // Another process has been told that this clock is right.
            (104, 9103, Some(9102), 9103),
        ] {
            let ms = |hours: i64| hours * HOUR_MS;
            let at = start + Duration::from_hours(elapsed_h);
            assert_eq!(time.advance(ms(shown_h), stored_h.map(ms), at), ms(trusted_h), "after {elapsed_h} h");
        }
    }
}
