//! Stores a value as `digits / divisor + rest`, without loss.
//!
//! Most values are counts or have a few decimals. As integers they differ little from one sample to the next, and take
//! a fraction of the room of doubles, whose low bytes are noise to a compressor.

use samples::Sample;

/// Nine decimals make nanoseconds of seconds.
const MAX_DIVISOR: f64 = 1e9;
/// Up to here a double holds every integer.
const MAX_DIGITS: f64 = (1_u64 << 53) as f64;
/// A value counts as decimal if it is within a few units of its last place, as the product of ticks and 0.001 is.
const TOLERANCE: f64 = 4.0 * f64::EPSILON;

#[derive(Default)]
pub(super) struct Decimals {
    pub digits: Vec<i64>,
    /// Zero stands for a stale marker.
    pub divisors: Vec<f64>,
    pub rests: Vec<f64>,
}

impl Decimals {
    /// Appends the values of one series, which share a divisor so that their digits follow each other closely.
    pub fn push_series(&mut self, samples: &[Sample]) {
        let divisor = samples.iter().fold(1.0, |divisor, sample| divisor_for(sample.value, divisor).unwrap_or(divisor));
        for &sample in samples {
            let value = sample.value;
            // A marker repeats the digits before it, which costs nothing.
            let (digits, divisor, rest) = match digits_of(value, divisor) {
                _ if sample.is_stale() => (self.digits.last().copied().unwrap_or(0), 0.0, 0.0),
                // Only the sum of two negative zeros is a negative zero.
                _ if value == 0.0 && value.is_sign_negative() => (0, -1.0, value),
                // The difference of two numbers that are this close is exact.
                Some(digits) => (digits, divisor, value - digits as f64 / divisor),
                None => (0, divisor, value),
            };
            self.digits.push(digits);
            self.divisors.push(divisor);
            self.rests.push(rest);
        }
    }
}

#[inline]
pub(super) fn value_of(digits: i64, divisor: f64, rest: f64) -> f64 {
    if divisor == 0.0 { Sample::STALE } else { digits as f64 / divisor + rest }
}

/// The first power of ten from `least` with which `value` has digits.
fn divisor_for(value: f64, least: f64) -> Option<f64> {
    let divisors = std::iter::successors(Some(least), |divisor| Some(divisor * 10.0));
    divisors.take_while(|divisor| *divisor <= MAX_DIVISOR).find(|divisor| digits_of(value, *divisor).is_some())
}

#[inline]
fn digits_of(value: f64, divisor: f64) -> Option<i64> {
    let scaled = value * divisor;
    // This rounds without a call into the math library.
    let digits = (scaled + 0.5_f64.copysign(scaled)) as i64;
    (scaled.abs() < MAX_DIGITS && (scaled - digits as f64).abs() <= TOLERANCE * scaled.abs()).then_some(digits)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn encode(values: &[f64]) -> Decimals {
        let mut decimals = Decimals::default();
        decimals.push_series(&values.iter().map(|&value| Sample { time_ms: 0, value }).collect::<Vec<_>>());
        decimals
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..ProptestConfig::default() })]

        #[test]
        fn every_value_comes_back_to_the_bit(values in vec(prop_oneof![
            proptest::num::f64::ANY.prop_filter("a NaN's payload is no value", |value| !value.is_nan()),
            (any::<i64>(), 0..60_u32, 0..12).prop_map(|(digits, shift, places)| (digits >> shift) as f64 * 0.1_f64.powi(places)),
            proptest::sample::select(vec![0.0, -0.0, f64::NAN, Sample::STALE]),
        ], 1..6)) {
            let Decimals { digits, divisors, rests } = encode(&values);
            for (row, value) in values.into_iter().enumerate() {
                prop_assert_eq!(value_of(digits[row], divisors[row], rests[row]).to_bits(), value.to_bits(), "{}", value);
            }
        }
    }

    #[test]
    fn decimals_become_integers() {
        let Decimals { digits, divisors, .. } = encode(&[12.5, 13.0, 1_234_567.0 * 0.001]);
        assert_eq!((digits, divisors), (vec![12_500, 13_000, 1_234_567], vec![1000.0; 3]));
    }
}
