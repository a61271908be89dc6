//! The time by which data expires. A machine's clock may be years ahead, so it is not simply believed.
//!
//! The archive remembers the last time that was trusted. A clock that is within about a day of it is trusted too.
//! Any other clock is ignored, and the trusted time then advances only by how long the process runs. So it never
//! passes the true time by more than that day, however often howdah is started with a wrong clock and whatever it
//! records meanwhile. After a real pause it lags, until the operator confirms the clock.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use archive::note::Note;
use archive::{Storage, stored_note};
use serde::{Deserialize, Serialize};
use series::Step;

use crate::Error;

const KEY: &str = "clock.json";
/// A daily `compact` needs no consent, though it may start late and the stored time may be an hour old.
pub(super) const TOLERANCE_MS: i64 = 26 * Step::Hour.ms();

#[derive(Serialize, Deserialize)]
struct Stored {
    trusted_ms: i64,
}

/// The trusted time, and the reading of the monotonic clock at which it held.
pub(crate) struct TrustedTime(Mutex<(i64, Instant)>);

impl TrustedTime {
    /// The time that the archive remembers. `None` if it is new, from an older howdah, or its note is damaged.
    pub async fn stored_ms(storage: &dyn Storage) -> Result<Option<i64>, Error> {
        Ok(time_of(&stored_note::read(storage, KEY).await?))
    }

    pub fn starting_at(trusted_ms: i64) -> Self {
        Self(Mutex::new((trusted_ms, Instant::now())))
    }

    /// The trusted time, given that the machine's clock says `now_ms`.
    pub fn read(&self, now_ms: i64) -> i64 {
        self.advance(now_ms, None, Instant::now())
    }

    /// Takes in what other processes have stored, and stores the result.
    pub async fn share(&self, storage: &dyn Storage, now_ms: i64) -> Result<(), Error> {
        let revise = |note| Ok(Stored { trusted_ms: self.advance(now_ms, time_of(&note), Instant::now()) });
        stored_note::revise(storage, KEY, revise).await
    }

    /// Trusts `now_ms`, whatever was trusted before.
    pub async fn set(&self, storage: &dyn Storage, now_ms: i64) -> Result<(), Error> {
        *self.lock() = (now_ms, Instant::now());
        stored_note::revise(storage, KEY, |_| Ok(Stored { trusted_ms: now_ms })).await
    }

    /// For a collector, whose points follow its clock. If that is far behind the trusted time, one of the two is
    /// wrong. Going back is the choice that expires nothing early.
    pub async fn go_back_to(&self, storage: &dyn Storage, now_ms: i64) -> Result<(), Error> {
        if now_ms < self.read(now_ms) { self.set(storage, now_ms).await } else { Ok(()) }
    }

    /// What the storage's own clock said when the time was last stored.
    pub async fn storage_time_ms(storage: &dyn Storage) -> Result<Option<i64>, Error> {
        Ok(storage.head(KEY).await?.map(|object| object.modified_ms()))
    }

    fn advance(&self, now_ms: i64, stored_ms: Option<i64>, at: Instant) -> i64 {
        let mut state = self.lock();
        let (last_ms, last_at) = *state;
        let own_ms = last_ms + at.saturating_duration_since(last_at).as_millis() as i64;
        let known_ms = stored_ms.map_or(own_ms, |stored_ms| own_ms.max(stored_ms));
        let trusted_ms = if (now_ms - known_ms).abs() <= TOLERANCE_MS { now_ms } else { known_ms };
        *state = (trusted_ms, at);
        trusted_ms
    }

    fn lock(&self) -> MutexGuard<'_, (i64, Instant)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn time_of(note: &Note<Stored>) -> Option<i64> {
    match note {
        Note::Sound(stored) => Some(stored.trusted_ms),
        Note::Missing | Note::Damaged => None,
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
        for (passed_h, shown_h, stored_h, trusted_h) in [
            (0, 24, None, 24),
            (1, 9000, None, 25),
            (101, 9100, None, 125),
            (102, -9000, None, 126),
            (103, 127, Some(3), 127),
            // Another process has been told that this clock is right.
            (104, 9103, Some(9102), 9103),
        ] {
            let ms = |hours: i64| hours * Step::Hour.ms();
            let at = start + Duration::from_hours(passed_h);
            assert_eq!(time.advance(ms(shown_h), stored_h.map(ms), at), ms(trusted_h), "after {passed_h} h");
        }
    }
}
