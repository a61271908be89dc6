//! The timing of the passes that copy the raw points which AMS has taken in since the import began.
//!
//! The other tables get no second pass, because howdah rolls the raw points up itself. Once the senders have moved to
//! howdah, AMS's newest rolled-up rows also lack their points, and would replace the complete rows of howdah.

use std::ops::Range;

use series::Step;

use crate::error::Error;
use crate::table::AmsTable;

/// AMS files a post under the time of its first point. Ambari 2.5 and 2.6 discard a post that is over five minutes old.
const LATE_POST_MS: i64 = 6 * Step::Minute.ms();
/// A host's clock may be ahead of ours.
const EARLY_POST_MS: i64 = 2 * Step::Minute.ms();
/// An import that is no further behind AMS than this has caught up.
const SHORT_LAG_MS: i64 = 30_000;

/// Returns the range that holds every post which AMS stored between `copied_until_ms` and `now_ms`.
pub(crate) fn time_range(copied_until_ms: i64, now_ms: i64) -> Result<Range<i64>, Error> {
    if now_ms - copied_until_ms > AmsTable::RAW.default_ttl_ms() {
        return Err(Error::TooFarBehind);
    }
    let step = AmsTable::RAW.row_step();
    Ok(step.floor(copied_until_ms - LATE_POST_MS)..step.ceil(now_ms + EARLY_POST_MS))
}

/// Decides whether an import that is `lag_ms` behind AMS should make another pass.
///
/// On a large cluster even a pass with nothing to copy takes long. So each pass must shorten the lag by a fifth.
pub fn needs_another_pass(lag_ms: i64, previous_lag_ms: i64) -> bool {
    lag_ms > SHORT_LAG_MS && lag_ms < previous_lag_ms / 5 * 4
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE_MS: i64 = 60_000;
    const START_MS: i64 = 1_800_000_000_000;

    #[test]
    fn passes_go_on_until_one_is_short_or_gains_little() {
        assert!(needs_another_pass(3_600_000, i64::MAX));
        assert!(needs_another_pass(120_000, 3_600_000));
        assert!(!needs_another_pass(110_000, 120_000));
        assert!(!needs_another_pass(20_000, 120_000));
    }

    #[test]
    fn a_pass_covers_late_and_early_posts_in_whole_minutes() {
        let range = time_range(START_MS + 1, START_MS + MINUTE_MS + 1).unwrap();
        assert_eq!(range, START_MS - 6 * MINUTE_MS..START_MS + 4 * MINUTE_MS);
    }

    #[test]
    fn a_pass_is_refused_once_ams_may_have_dropped_its_points() {
        let day_later_ms = START_MS + Step::Day.ms();
        assert!(time_range(START_MS, day_later_ms).is_ok());
        assert!(matches!(time_range(START_MS, day_later_ms + 1), Err(Error::TooFarBehind)));
    }
}
