//! The functions of classic histograms, whose buckets are series with the label `le`.

use indexmap::IndexMap;
use promql_parser::parser::Expr;

use crate::error::Result;
use crate::evaluator::Evaluator;
use crate::math::quantile_out_of_range;
use crate::steps::Steps;
use crate::vector::{ABSENT, Series, Vector, is_present};

const UPPER_BOUND: &str = "le";
/// Counts that differ by less than this share are taken as equal, since rates of them carry errors of rounding.
const TOLERANCE: f64 = 1e-12;

#[derive(Clone, Copy)]
pub(super) struct Bucket {
    bound: f64,
    /// The number of observations up to the bound.
    count: f64,
}

impl<'a> Evaluator<'a> {
    /// Calls `compute` with each step and the buckets that each histogram has there, sorted and with each bound once.
    pub(super) fn of_buckets(
        &self,
        expr: &Expr,
        steps: Steps,
        compute: &dyn Fn(usize, &mut [Bucket]) -> f64,
    ) -> Result<Vector<'a>> {
        let input = self.vector(expr, steps)?;
        let mut histograms = IndexMap::<_, Vec<(f64, &[f64])>>::new();
        for (labels, values) in input.iter() {
            if let Ok(bound) = labels.get(UPPER_BOUND).parse() {
                histograms.entry(labels.filtered(|name| name != UPPER_BOUND)).or_default().push((bound, values));
            }
        }
        let mut result = Vector::new(self.limits);
        for (labels, mut series) in histograms {
            self.limits.check_time()?;
            series.sort_by(|a, b| a.0.total_cmp(&b.0));
            let at_step = |step| {
                let present = series.iter().map(|(bound, values)| Bucket { bound: *bound, count: values[step] });
                let mut buckets: Vec<_> = present.filter(|bucket| is_present(bucket.count)).collect();
                buckets.dedup_by(|later, kept| {
                    let is_same = later.bound.total_cmp(&kept.bound).is_eq();
                    kept.count += if is_same { later.count } else { 0.0 };
                    is_same
                });
                if buckets.is_empty() { ABSENT } else { compute(step, &mut buckets) }
            };
            result.push(Series { labels, values: (0..steps.count).map(at_step).collect(), drops_name: true })?;
        }
        Ok(result)
    }
}

pub(super) fn bucket_quantile(share: f64, buckets: &mut [Bucket]) -> f64 {
    if let Some(beyond) = quantile_out_of_range(share) {
        return beyond;
    }
    let mut highest = buckets[0].count;
    for Bucket { count, .. } in &mut *buckets {
        if *count < highest || (*count - highest).abs() < TOLERANCE * (count.abs() + highest.abs()) {
            *count = highest;
        }
        highest = *count;
    }
    let Some(total) = total_of(buckets).filter(|_| buckets.len() > 1) else { return f64::NAN };
    let finite = &buckets[..buckets.len() - 1];
    let rank = share * total;
    let (below, within) = match finite.iter().position(|bucket| bucket.count >= rank) {
        None => return finite[finite.len() - 1].bound,
        Some(0) if finite[0].bound <= 0.0 => return finite[0].bound,
        Some(0) => (Bucket { bound: 0.0, count: 0.0 }, finite[0]),
        Some(index) => (finite[index - 1], finite[index]),
    };
    below.bound + (within.bound - below.bound) * ((rank - below.count) / (within.count - below.count))
}

/// The share of the observations that lie between `low` and `high`.
pub(super) fn bucket_fraction(low: f64, high: f64, buckets: &mut [Bucket]) -> f64 {
    let Some(total) = total_of(buckets).filter(|_| !low.is_nan() && !high.is_nan()) else { return f64::NAN };
    let rank_of = |value: f64| {
        let mut below = Bucket { bound: if buckets[0].bound <= 0.0 { f64::NEG_INFINITY } else { 0.0 }, count: 0.0 };
        for within in &*buckets {
            if value <= below.bound {
                return below.count;
            } else if value < within.bound && below.bound.is_infinite() {
                return within.count;
            } else if value < within.bound {
                return below.count
                    + (within.count - below.count) * (value - below.bound) / (within.bound - below.bound);
            }
            below = *within;
        }
        total
    };
    if low >= high { 0.0 } else { (rank_of(high).min(total) - rank_of(low).min(total)) / total }
}

/// The count of the bucket `+Inf`, if there is one and it has observations.
fn total_of(buckets: &[Bucket]) -> Option<f64> {
    buckets.last().filter(|last| last.bound == f64::INFINITY && last.count != 0.0).map(|last| last.count)
}
