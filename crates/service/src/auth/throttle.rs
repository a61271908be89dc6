//! Slows down those who keep offering wrong tokens.
//!
//! Only a refusal is held back. A right token never waits, so nobody is locked out, even behind a shared address.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

/// So many typing errors cost nothing.
const FREE_FAILURES: u32 = 3;
const DELAY_PER_FAILURE: Duration = Duration::from_millis(100);
/// A waiting refusal holds a connection, so it must not wait for long.
const MAX_DELAY: Duration = Duration::from_secs(1);
const FORGOTTEN_AFTER: Duration = Duration::from_mins(5);
const MAX_ADDRESSES: usize = 4096;

/// The number of failures from each address, and the time of the last.
pub struct Throttle(Cache<IpAddr, (u32, Instant)>);

impl Default for Throttle {
    fn default() -> Self {
        Self(Cache::new(MAX_ADDRESSES))
    }
}

impl Throttle {
    /// Counts a failure, and returns how long its refusal must wait.
    pub fn fail(&self, address: IpAddr, now: Instant) -> Duration {
        let earlier = self.0.get(&address).filter(|(_, last)| now.duration_since(*last) < FORGOTTEN_AFTER);
        let failures = earlier.map_or(1, |(failures, _)| failures.saturating_add(1));
        self.0.insert(address, (failures, now));
        MAX_DELAY.min(DELAY_PER_FAILURE * failures.saturating_sub(FREE_FAILURES))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_grows_for_one_address_alone_and_is_forgotten() {
        let (throttle, now) = (Throttle::default(), Instant::now());
        let delays: Vec<_> = (0..15).map(|_| throttle.fail([10, 0, 0, 1].into(), now).as_millis()).collect();
        assert_eq!(delays, [0, 0, 0, 100, 200, 300, 400, 500, 600, 700, 800, 900, 1000, 1000, 1000]);
        assert_eq!(throttle.fail([10, 0, 0, 2].into(), now), Duration::ZERO);
        assert_eq!(throttle.fail([10, 0, 0, 1].into(), now + FORGOTTEN_AFTER), Duration::ZERO);
    }
}
