//! An answer in the making.

use std::collections::BTreeMap;

use series::{Bucket, Metric, Name, Point, Scope, Selection, Series, fold_into};

use crate::Error;

/// Keeps what is asked for, and fails as soon as that is too much.
pub(super) struct Answer<'a, R> {
    selection: &'a Selection,
    by_series: BTreeMap<(Metric, Name), Vec<R>>,
    len: usize,
}

impl<'a, R> Answer<'a, R> {
    pub fn new(selection: &'a Selection) -> Self {
        Self { selection, by_series: BTreeMap::new(), len: 0 }
    }

    pub fn is_asked_for<P>(&self, series: &Series<P>) -> bool {
        self.selection.metrics.contains(&series.metric)
            && match &self.selection.scope {
                Scope::Hosts(hosts) => hosts.contains(&series.host),
                Scope::Cluster(hosts_of) => series.host == *hosts_of,
            }
    }

    pub fn into_series(self) -> impl Iterator<Item = Series<R>> {
        self.by_series.into_iter().map(|((metric, host), points)| Series { metric, host, points })
    }

    fn extend(&mut self, series: Series<R>, add: impl FnOnce(&mut Vec<R>, Vec<R>)) -> Result<(), Error> {
        if !series.points.is_empty() {
            let kept = self.by_series.entry((series.metric, series.host)).or_default();
            self.len -= kept.len();
            add(kept, series.points);
            self.len += kept.len();
        }
        if self.len > self.selection.max_points { Err(Error::TooManyPoints(self.selection.max_points)) } else { Ok(()) }
    }
}

impl Answer<'_, Point> {
    /// Takes points that are later than those before.
    pub fn add(&mut self, series: Series) -> Result<(), Error> {
        if self.is_asked_for(&series) { self.extend(series, Vec::extend) } else { Ok(()) }
    }
}

impl Answer<'_, Bucket> {
    /// Takes buckets that are later than those before, and folds them to the selection's step.
    pub fn fold(&mut self, series: Series<Bucket>) -> Result<(), Error> {
        let step_ms = self.selection.step.ms();
        self.extend(series, |kept, buckets| fold_into(kept, buckets, step_ms))
    }

    pub fn add(&mut self, series: Series<Bucket>) -> Result<(), Error> {
        if self.is_asked_for(&series) { self.fold(series) } else { Ok(()) }
    }

    pub fn finish(self) -> Vec<Series> {
        let statistic = self.selection.statistic;
        let points = |series: &Series<Bucket>| series.points.iter().map(|bucket| bucket.point(statistic)).collect();
        self.into_series().map(|series| series.with(points(&series))).collect()
    }
}
