//! A question about raw points, and its answer in the making.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use series::{Metric, Name, Point, Series, merge_repeats};

use crate::Error;

/// The points of each of `metrics` on each of `hosts`.
#[derive(Debug, Clone)]
pub struct Selection {
    /// Exact names.
    pub metrics: BTreeSet<Metric>,
    /// Exact names.
    pub hosts: BTreeSet<Name>,
    /// Unix milliseconds: the start counts and the end does not.
    pub time_ms: Range<i64>,
    /// A larger answer is an error, and is never cut short.
    pub max_points: usize,
}

impl Selection {
    pub(crate) fn overlaps(&self, first_ms: i64, last_ms: i64) -> bool {
        first_ms < self.time_ms.end && last_ms >= self.time_ms.start
    }
}

pub(crate) struct Answer<'a> {
    pub selection: &'a Selection,
    by_series: BTreeMap<(Metric, Name), Vec<Point>>,
    len: usize,
}

impl<'a> Answer<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        Self { selection, by_series: BTreeMap::new(), len: 0 }
    }

    /// Takes those of a selected series' points that lie in the range.
    pub fn add(&mut self, metric: &Metric, host: &Name, points: impl Iterator<Item = Point>) -> Result<(), Error> {
        let mut points = points.filter(|point| self.selection.time_ms.contains(&point.time_ms)).peekable();
        if points.peek().is_some() {
            let kept = self.by_series.entry((metric.clone(), host.clone())).or_default();
            let had = kept.len();
            kept.extend(points);
            self.len += kept.len() - had;
        }
        // Repeats do not count against the limit, and are merged only now and then.
        if self.len / 2 > self.selection.max_points { self.merge() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Vec<Series>, Error> {
        self.merge()?;
        Ok(self.by_series.into_iter().map(|((metric, host), points)| Series { metric, host, points }).collect())
    }

    fn merge(&mut self) -> Result<(), Error> {
        self.by_series.values_mut().for_each(merge_repeats);
        self.len = self.by_series.values().map(Vec::len).sum();
        if self.len > self.selection.max_points { Err(Error::TooManyPoints(self.selection.max_points)) } else { Ok(()) }
    }
}
