//! A single measurement, and which one wins when two have the same time.

use serde::{Deserialize, Serialize};

/// The last millisecond of the year 9999. The programs that read the tables cannot represent a later time.
pub const LAST_TIME_MS: i64 = 253_402_300_799_999;

/// One measurement.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// The time in Unix milliseconds, from 0 up to but excluding [`LAST_TIME_MS`].
    pub time_ms: i64,
    /// The value, which is always finite.
    pub value: f64,
}

impl Point {
    /// Returns the later of the two points, or the larger if they have the same time.
    #[must_use]
    pub fn newer(self, other: Self) -> Self {
        if other.time_ms.cmp(&self.time_ms).then(other.value.total_cmp(&self.value)).is_gt() { other } else { self }
    }
}

/// Sorts points by time, and keeps one point for each time.
///
/// The largest value wins, so the result does not depend on the order in which the points arrived.
pub fn merge_repeats(points: &mut Vec<Point>) {
    points.sort_unstable_by(|a, b| a.time_ms.cmp(&b.time_ms).then_with(|| b.value.total_cmp(&a.value)));
    points.dedup_by_key(|point| point.time_ms);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_time_keeps_its_largest_value(pairs in prop::collection::vec((0..20i64, -1e9..1e9f64), 0..60)) {
            let mut largest = BTreeMap::new();
            for &(time, value) in &pairs {
                largest.entry(time).and_modify(|kept: &mut f64| *kept = kept.max(value)).or_insert(value);
            }
            let point = |(time_ms, value)| Point { time_ms, value };
            let mut points = pairs.into_iter().map(point).collect();
            merge_repeats(&mut points);
            prop_assert_eq!(points, largest.into_iter().map(point).collect::<Vec<_>>());
        }
    }
}
