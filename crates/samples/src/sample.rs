//! A single sample, and which one wins when two have the same time.

use serde::{Deserialize, Serialize};

use crate::labels::Labels;

/// Unlike a point of AMS, a sample may be NaN or infinite.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The time in Unix milliseconds.
    pub time_ms: i64,
    pub value: f64,
}

/// Some samples of one series.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LabelledSeries<S = Sample> {
    pub labels: Labels,
    pub samples: Vec<S>,
}

impl Sample {
    /// The value that ends a series. It is one particular NaN, and every other NaN is an ordinary value.
    pub const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

    pub fn is_stale(self) -> bool {
        self.value.to_bits() == Self::STALE.to_bits()
    }
}

/// Sorts samples by time, and keeps one for each time.
///
/// The largest value wins, and any value beats a stale marker. So the order of arrival does not matter.
pub fn merge_repeats(samples: &mut Vec<Sample>) {
    if samples.is_sorted_by(|a, b| a.time_ms < b.time_ms) {
        return;
    }
    samples.sort_by(|a, b| {
        a.time_ms.cmp(&b.time_ms).then(a.is_stale().cmp(&b.is_stale())).then_with(|| b.value.total_cmp(&a.value))
    });
    samples.dedup_by_key(|sample| sample.time_ms);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_value_wins_and_a_marker_loses() {
        let sent = [(2, Sample::STALE), (1, 5.0), (2, -1.0), (1, 7.0), (3, Sample::STALE)];
        let mut samples = Vec::from(sent.map(|(time_ms, value)| Sample { time_ms, value }));
        merge_repeats(&mut samples);
        let bits: Vec<_> = samples.iter().map(|sample| sample.value.to_bits()).collect();
        assert_eq!(bits, [7.0, -1.0, Sample::STALE].map(f64::to_bits));
    }
}
