//! The statistics that aggregations and functions over time have in common.

use std::cmp::Ordering;

/// A sum that keeps what rounding takes from it, by Neumaier's form of Kahan's method.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sum {
    sum: f64,
    lost: f64,
}

/// A mean that stays finite even where the sum of its values would not.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mean {
    sum: Sum,
    /// Whether the sum is in units of [`LARGE`], because it would overflow.
    is_scaled: bool,
    count: f64,
}

/// Dividing by a power of two loses nothing. This is 2 to the 512th.
const LARGE: f64 = f64::from_bits((1023 + 512) << 52);

/// The variance of a population, by Welford's method.
#[derive(Clone, Copy, Default)]
pub(crate) struct Variance {
    count: f64,
    mean: Sum,
    squares: Sum,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, value: f64) {
        let sum = self.sum + value;
        let (larger, smaller) = if self.sum.abs() >= value.abs() { (self.sum, value) } else { (value, self.sum) };
        self.lost += (larger - sum) + smaller;
        self.sum = sum;
    }

    pub fn merge(&mut self, other: Self) {
        self.add(other.sum);
        self.add(other.lost());
    }

    pub fn total(self) -> f64 {
        self.sum + self.lost()
    }

    /// An infinite sum stays so, and has made nonsense of `lost`.
    fn lost(self) -> f64 {
        if self.sum.is_finite() { self.lost } else { 0.0 }
    }

    pub fn of(values: impl Iterator<Item = f64>) -> f64 {
        let mut sum = Self::default();
        values.for_each(|value| sum.add(value));
        sum.total()
    }
}

impl Mean {
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.count += 1.0;
        if !self.is_scaled && (self.sum.sum + value).is_infinite() {
            self.scale();
        }
        self.sum.add(if self.is_scaled { value / LARGE } else { value });
    }

    pub fn merge(&mut self, mut other: Self) {
        if self.is_scaled || other.is_scaled || (self.sum.sum + other.sum.sum).is_infinite() {
            self.scale();
            other.scale();
        }
        self.count += other.count;
        self.sum.merge(other.sum);
    }

    pub fn mean(self) -> f64 {
        (self.sum.sum / self.count + self.sum.lost() / self.count) * if self.is_scaled { LARGE } else { 1.0 }
    }

    fn scale(&mut self) {
        if !std::mem::replace(&mut self.is_scaled, true) {
            self.sum = Sum { sum: self.sum.sum / LARGE, lost: self.sum.lost / LARGE };
        }
    }
}

impl Variance {
    pub fn add(&mut self, value: f64) {
        self.count += 1.0;
        let distance = value - self.mean.total();
        self.mean.add(distance / self.count);
        self.squares.add(distance * (value - self.mean.total()));
    }

    pub fn merge(&mut self, other: Self) {
        let count = self.count + other.count;
        let distance = other.mean.total() - self.mean.total();
        self.mean.add(distance * other.count / count);
        self.squares.add(other.squares.total() + distance * distance * self.count * other.count / count);
        self.count = count;
    }

    pub fn variance(self) -> f64 {
        self.squares.total() / self.count
    }
}

/// Interpolates between the two nearest ranks. NaN counts as the smallest value. `values` must not be empty.
pub(crate) fn quantile(share: f64, values: &mut [f64]) -> f64 {
    if let Some(beyond) = quantile_out_of_range(share) {
        return beyond;
    }
    values.sort_unstable_by(|a, b| descending(*b, *a));
    let rank = share * (values.len() - 1) as f64;
    #[expect(clippy::cast_sign_loss, reason = "the share is not negative")]
    let lower = rank as usize;
    let weight = rank - rank.floor();
    values[lower] * (1.0 - weight) + values[(lower + 1).min(values.len() - 1)] * weight
}

/// What any quantile is if `share` is not between 0 and 1.
pub(crate) fn quantile_out_of_range(share: f64) -> Option<f64> {
    (!(0.0..=1.0).contains(&share)).then_some(share * f64::INFINITY)
}

/// Orders numbers from the smallest, with NaN last.
pub(crate) fn ascending(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// Orders numbers from the largest, with NaN last.
pub(crate) fn descending(a: f64, b: f64) -> Ordering {
    ascending(-a, -b)
}

/// A number with as few digits as identify it, and no exponent.
pub fn plain_number(value: f64) -> String {
    if value.is_infinite() { format!("{}Inf", if value > 0.0 { '+' } else { '-' }) } else { value.to_string() }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn two_merged_parts_give_the_figures_of_the_whole(parts in [vec(-1000..1000_i32, 1..20), vec(-1000..1000_i32, 1..20)]) {
            let [(mut mean, mut variance), second] = parts.clone().map(|part| {
                let (mut mean, mut variance) = (Mean::default(), Variance::default());
                for value in part {
                    mean.add(value.into());
                    variance.add(value.into());
                }
                (mean, variance)
            });
            mean.merge(second.0);
            variance.merge(second.1);
            let all: Vec<f64> = parts.concat().into_iter().map(f64::from).collect();
            let expected = all.iter().sum::<f64>() / all.len() as f64;
            let squares: f64 = all.iter().map(|value| (value - expected).powi(2)).sum();
            prop_assert!((mean.mean() - expected).abs() < 1e-9);
            prop_assert!((variance.variance() - squares / all.len() as f64).abs() < 1e-6);
        }
    }
}
