//! Roll-ups: summaries of the values in an interval of time, and how finer ones add up to coarser ones.

use crate::point::Point;
use crate::step::Step;

/// Which single number is taken from a [`Bucket`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Statistic {
    Mean,
    Min,
    Max,
    Sum,
    /// The sum over hosts, averaged over time. Unlike `Sum`, it does not grow with the step.
    Total,
}

/// A summary of the values in one interval of time.
///
/// In a host's series the values are its points. In a cluster's series they are each host's mean in each slice.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bucket {
    /// The start of the interval, in Unix milliseconds.
    pub start_ms: i64,
    pub sum: f64,
    pub count: i64,
    pub min: f64,
    pub max: f64,
    /// The number of slices in which hosts were combined. It is 0 in the series of a single host.
    pub slices: i64,
    /// The newest value.
    pub last: Point,
}

impl Bucket {
    /// Returns the bucket that holds just `point`.
    pub fn of(point: Point) -> Self {
        let Point { time_ms, value } = point;
        Self { start_ms: time_ms, sum: value, count: 1, min: value, max: value, slices: 0, last: point }
    }

    /// Adds the values of `other` to this bucket, whose start stays as it is.
    pub fn merge(&mut self, other: &Self) {
        self.sum += other.sum;
        self.count += other.count;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.slices += other.slices;
        self.last = self.last.newer(other.last);
    }

    /// Returns `statistic` as a point at the bucket's start.
    pub fn point(&self, statistic: Statistic) -> Point {
        let value = match statistic {
            Statistic::Mean => self.sum / self.count as f64,
            Statistic::Min => self.min,
            Statistic::Max => self.max,
            Statistic::Sum => self.sum,
            Statistic::Total => self.sum / self.slices as f64,
        };
        Point { time_ms: self.start_ms, value }
    }
}

/// Rolls `fine` up into buckets of `step_ms`, and appends those to `coarse`.
///
/// `fine` must be in time order. It may continue the last bucket of `coarse`, so a series can be rolled up in pieces.
pub fn fold_into(coarse: &mut Vec<Bucket>, fine: impl IntoIterator<Item = Bucket>, step_ms: i64) {
    for bucket in fine {
        match coarse.last_mut() {
            Some(last) if bucket.start_ms < last.start_ms + step_ms => last.merge(&bucket),
            _ => coarse.push(Bucket { start_ms: bucket.start_ms - bucket.start_ms.rem_euclid(step_ms), ..bucket }),
        }
    }
}

/// Rolls `points`, which must be in time order, up into buckets of `step_ms`.
pub fn summarize(points: &[Point], step_ms: i64) -> Vec<Bucket> {
    let mut buckets = Vec::new();
    fold_into(&mut buckets, points.iter().copied().map(Bucket::of), step_ms);
    buckets
}

/// Rolls buckets of the step `from` up to the step `to`, through every stored step in between.
///
/// A floating-point sum depends on the order of its additions. Going step by step fixes that order, so a result is
/// the same to the last bit whether it comes from stored roll-ups or from raw points.
pub fn coarsen(mut buckets: Vec<Bucket>, from: Step, to: Step) -> Vec<Bucket> {
    for step in [Step::FiveMinutes, Step::Hour, Step::Day].into_iter().filter(|step| from < *step && *step <= to) {
        let fine = std::mem::take(&mut buckets);
        fold_into(&mut buckets, fine, step.ms());
    }
    buckets
}
