//! Copying the raw points that AMS has taken in since the import began.
//!
//! The other precisions need no second pass, because howdah rolls the raw points up itself.

use series::Step;

use super::{Import, Tally};
use crate::inventory::Group;
use crate::piece::Piece;
use crate::{Error, PRECISIONS};

/// AMS files a post under the time of its first point, and discards one that is more than five minutes old.
const LATE_POST_MS: i64 = 6 * Step::Minute.ms();
/// For hosts whose clocks are ahead.
const EARLY_POST_MS: i64 = 2 * Step::Minute.ms();

impl Import<'_> {
    /// The time, in Unix milliseconds, at which the last complete pass over the raw points began.
    /// Every point that AMS had stored by then is in the archive.
    pub fn copied_until_ms(&self) -> i64 {
        self.copied_until_ms
    }

    /// From now on, a refused connection means that AMS was stopped, and is not tried again.
    pub fn expect_stop(&mut self) {
        self.line.expects_stop = true;
    }

    /// Makes one more pass, which begins at `now_ms`. What has come before an error is committed too.
    pub async fn catch_up(&mut self, now_ms: i64) -> Result<Tally, Error> {
        let raw = PRECISIONS[0];
        if now_ms - self.copied_until_ms > raw.usual_days * Step::Day.ms() {
            return Err(Error::Outrun);
        }
        self.now_ms = now_ms;
        let copied = self.copy_new_points().await;
        if matches!(copied, Ok(_) | Err(Error::Ams { .. } | Error::Stopped)) {
            self.pending_rows = 0;
            self.store.flush().await?;
        }
        let tally = copied?;
        if tally.failures.is_empty() {
            self.copied_until_ms = now_ms;
        }
        Ok(tally)
    }

    async fn copy_new_points(&mut self) -> Result<Tally, Error> {
        // Metrics and hosts may have appeared meanwhile.
        self.inventory = self.line.inventory().await?;
        let precision = PRECISIONS[0];
        let step = precision.row_step();
        let time_ms = step.floor(self.copied_until_ms - LATE_POST_MS)..step.ceil(self.now_ms + EARLY_POST_MS);
        let mut tally = Tally::default();
        for Group { metrics, hosts } in &self.inventory.groups(precision) {
            let piece = Piece { precision, metrics, hosts, time_ms: time_ms.clone() };
            let outcome = self.copy_piece(piece, &mut tally, &mut |_| {}).await?;
            for (metric, cause) in &outcome.failures {
                tally.fail(metric, cause);
            }
        }
        Ok(tally)
    }
}
