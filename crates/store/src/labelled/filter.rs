//! Says which labelled series and times a read wants.

use std::ops::Range;
use std::sync::Arc;

use samples::Selector;
use serde::{Deserialize, Serialize};
use series::Name;

use crate::engine::files::{Bounds, KeyFilter};

/// The indices of the key columns.
const METRIC: usize = 0;
const LABELS: usize = 1;

/// Collectors send filters to each other, so the order of the fields is part of their protocol.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SampleFilter {
    pub selector: Arc<Selector>,
    pub time_ms: Range<i64>,
    /// Only series whose labels sort at or after this are wanted. With `until`, it divides a read among threads.
    pub from: Name,
    pub until: Option<Name>,
}

impl SampleFilter {
    pub fn new(selector: Selector, time_ms: Range<i64>) -> Self {
        Self { selector: selector.into(), time_ms, from: Name::default(), until: None }
    }

    pub fn is_in_share(&self, labels: &str) -> bool {
        !self.is_before_share(labels) && self.until.as_ref().is_none_or(|until| *labels < **until)
    }

    /// An empty text has no valid address, and a processor with AVX-512 takes very long to compare with one.
    fn is_before_share(&self, labels: &str) -> bool {
        !self.from.is_empty() && *labels < *self.from
    }

    fn may_want_metrics(&self, metrics: Bounds) -> bool {
        self.selector.metric_prefixes().zip(metrics).is_none_or(|(prefixes, (min, max))| {
            prefixes
                .iter()
                .map(String::as_bytes)
                .any(|prefix| prefix <= max && (min <= prefix || min.starts_with(prefix)))
        })
    }
}

impl KeyFilter for SampleFilter {
    fn all(time_ms: Range<i64>) -> Self {
        Self::new(Selector::default(), time_ms)
    }

    fn time_ms(&self) -> &Range<i64> {
        &self.time_ms
    }

    fn may_match_file<'a>(&self, first_ms: i64, last_ms: i64, bounds: impl Fn(usize) -> Bounds<'a>) -> bool {
        first_ms < self.time_ms.end && last_ms >= self.time_ms.start && self.may_want_metrics(bounds(METRIC))
    }

    fn may_match_row_group<'a>(&self, bounds: impl Fn(usize) -> Bounds<'a>) -> bool {
        let is_one_unwanted_metric = bounds(METRIC).is_some_and(|(min, max)| {
            min == max && str::from_utf8(min).is_ok_and(|metric| !self.selector.matches_metric(metric))
        });
        let overlaps_share = bounds(LABELS).is_none_or(|(min, max)| {
            max >= self.from.as_bytes() && self.until.as_ref().is_none_or(|until| min < until.as_bytes())
        });
        self.may_want_metrics(bounds(METRIC)) && !is_one_unwanted_metric && overlaps_share
    }

    fn matches_prefix(&self, prefix: &[&str]) -> bool {
        self.selector.matches_metric(prefix[METRIC])
    }

    fn next_prefix<'a>(&'a self, prefix: &[&str]) -> Option<impl AsRef<[&'a str]>> {
        let metric = prefix[METRIC];
        let Some(starts) = self.selector.metric_prefixes() else { return Some([""]) };
        starts.iter().find(|start| start.as_str() > metric || metric.starts_with(*start)).map(|start| [start.as_str()])
    }

    fn matches_last(&self, labels: &str) -> bool {
        self.is_in_share(labels) && self.selector.matches_json(labels)
    }

    fn next_last(&self, labels: &str) -> Option<&str> {
        // An empty text means that the very next series may be wanted.
        let next = if self.is_before_share(labels) { &self.from } else { "" };
        self.until.as_ref().is_none_or(|until| *labels < **until).then_some(next)
    }
}
