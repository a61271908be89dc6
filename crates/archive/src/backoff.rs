//! Exponential backoff between the attempts of an operation.

use std::time::Duration;

/// Pauses that double up to a limit.
#[derive(Clone, Copy)]
pub(crate) struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// Returns the pause after this many failures in a row, counted from 1.
    ///
    /// Up to half of it is taken off at random, so that nodes which failed together do not try again together.
    pub fn after(self, failures: u32) -> Duration {
        let factor = 2_u32.saturating_pow(failures.saturating_sub(1));
        let pause = self.first.saturating_mul(factor).min(self.longest);
        pause.mul_f64(rand::random_range(0.5..1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_limit() {
        let backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(20) };
        for (failures, full_seconds) in [(1, 2), (2, 4), (4, 16), (5, 20), (u32::MAX, 20)] {
            let full = Duration::from_secs(full_seconds);
            assert!((full / 2..=full).contains(&backoff.after(failures)), "{failures}");
        }
    }
}
