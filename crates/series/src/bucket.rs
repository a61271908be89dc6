//! Summaries of the points in a stretch of time, and how finer ones add up to coarser ones.

use crate::Point;

/// How finely a series is read. Stretches are aligned to the Unix epoch, so days are UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// A host's points as they were sent.
    Raw,
    /// The 30 s in which hosts are combined.
    Slice,
    /// A host's clock minute.
    Minute,
    /// Five minutes.
    FiveMinutes,
    /// An hour.
    Hour,
    /// A day.
    Day,
}

/// The figure that stands for a [`Bucket`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Statistic {
    /// Of all values.
    Mean,
    /// The smallest value.
    Min,
    /// The largest.
    Max,
    /// Of all values.
    Sum,
    /// The sum over hosts, averaged over time, so that it has the same level at every step.
    Total,
}

/// A summary of values: a host's points, or in a cluster's series the hosts' means in each slice.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bucket {
    /// Unix milliseconds.
    pub start_ms: i64,
    /// Unrounded.
    pub sum: f64,
    /// How many values there are.
    pub count: i64,
    /// The smallest value.
    pub min: f64,
    /// The largest.
    pub max: f64,
    /// In how many slices hosts were combined. 0 for a single host.
    pub slices: i64,
    /// The newest value.
    pub last: Point,
}

impl Step {
    /// Its length in milliseconds.
    #[inline]
    pub const fn ms(self) -> i64 {
        match self {
            Self::Raw => 1,
            Self::Slice => 30_000,
            Self::Minute => 60_000,
            Self::FiveMinutes => 300_000,
            Self::Hour => 3_600_000,
            Self::Day => 86_400_000,
        }
    }

    /// The start of the stretch that holds `time_ms`.
    #[inline]
    pub const fn floor(self, time_ms: i64) -> i64 {
        time_ms - time_ms.rem_euclid(self.ms())
    }

    /// The start of the first stretch that does not begin before `time_ms`.
    pub const fn ceil(self, time_ms: i64) -> i64 {
        self.floor(time_ms + self.ms() - 1)
    }
}

impl Bucket {
    /// The bucket of a single value.
    pub fn of(point: Point) -> Self {
        let Point { time_ms, value } = point;
        Self { start_ms: time_ms, sum: value, count: 1, min: value, max: value, slices: 0, last: point }
    }

    /// Adds the values of another.
    pub fn absorb(&mut self, other: &Self) {
        self.sum += other.sum;
        self.count += other.count;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.slices += other.slices;
        self.last = self.last.newer(other.last);
    }

    /// Its `statistic`, at its start.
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

/// Adds buckets that are in time order to the coarser ones at the end of `coarse`.
pub fn fold_into(coarse: &mut Vec<Bucket>, fine: impl IntoIterator<Item = Bucket>, step_ms: i64) {
    for bucket in fine {
        match coarse.last_mut() {
            Some(last) if bucket.start_ms < last.start_ms + step_ms => last.absorb(&bucket),
            _ => coarse.push(Bucket { start_ms: bucket.start_ms - bucket.start_ms.rem_euclid(step_ms), ..bucket }),
        }
    }
}

/// The buckets of points that are in time order.
pub fn summarize(points: &[Point], step_ms: i64) -> Vec<Bucket> {
    let mut buckets = Vec::new();
    fold_into(&mut buckets, points.iter().copied().map(Bucket::of), step_ms);
    buckets
}

/// Builds each level from the one below. Sums are thus added in one order, and an answer is the
/// same to the last bit whether it comes from stored roll-ups or from raw points.
pub fn coarsen(mut buckets: Vec<Bucket>, from: Step, to: Step) -> Vec<Bucket> {
    for step in [Step::FiveMinutes, Step::Hour, Step::Day].into_iter().filter(|step| from < *step && *step <= to) {
        let fine = std::mem::take(&mut buckets);
        fold_into(&mut buckets, fine, step.ms());
    }
    buckets
}
