//! Points that are in the WAL and in no Parquet file yet.

use std::collections::HashMap;

use series::{Metric, Name, Point, Series, merge_repeats};

use crate::Error;
use crate::selection::Answer;

/// What a series costs in memory beside its points, roughly.
const SERIES_OVERHEAD: usize = 160;

#[derive(Default)]
pub(crate) struct Head {
    by_metric: HashMap<Metric, HashMap<Name, Vec<Point>>>,
    size: usize,
    last_ms: Option<i64>,
}

impl Head {
    pub fn insert(&mut self, series: Series) {
        let Some(last_ms) = series.points.iter().map(|point| point.time_ms).max() else { return };
        self.last_ms = self.last_ms.max(Some(last_ms));
        let points = self.by_metric.entry(series.metric).or_default().entry(series.host).or_default();
        self.size += size_of_val(&series.points[..]) + if points.is_empty() { SERIES_OVERHEAD } else { 0 };
        points.extend(series.points);
    }

    /// An estimate in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn last_ms(&self) -> Option<i64> {
        self.last_ms
    }

    pub fn select(&self, answer: &mut Answer) -> Result<(), Error> {
        let selection = answer.selection;
        for (metric, hosts) in selection.metrics.iter().filter_map(|metric| self.by_metric.get_key_value(metric)) {
            for (host, points) in selection.hosts.iter().filter_map(|host| hosts.get_key_value(host)) {
                answer.add(metric, host, points.iter().copied())?;
            }
        }
        Ok(())
    }

    /// Every series in the order of its names, with its points in time order and each time once.
    pub fn sorted(&self) -> impl Iterator<Item = (&Metric, &Name, Vec<Point>)> {
        let mut all: Vec<_> = self
            .by_metric
            .iter()
            .flat_map(|(metric, hosts)| hosts.iter().map(move |(host, points)| (metric, host, points)))
            .collect();
        all.sort_unstable_by_key(|(metric, host, _)| (*metric, *host));
        all.into_iter().map(|(metric, host, points)| {
            let mut points = points.clone();
            merge_repeats(&mut points);
            (metric, host, points)
        })
    }
}
