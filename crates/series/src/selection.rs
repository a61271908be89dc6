//! A question about series.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::{Change, Metric, Name, Statistic, Step};

/// One series for each metric and each member of the scope. Buckets come back at their starts.
#[derive(Debug, Clone, PartialEq)]
pub struct Selection {
    /// Exact names.
    pub metrics: BTreeSet<Metric>,
    /// Whose values.
    pub scope: Scope,
    /// Unix milliseconds: the start counts and the end does not. Up to [`Step::Minute`] each point
    /// of a host is tested, and otherwise each bucket's start. A change is taken of whole minutes
    /// only. `None` asks for the latest value.
    pub time_ms: Option<Range<i64>>,
    /// [`Step::Slice`] is for clusters, and the two other fine steps are for hosts.
    pub step: Step,
    /// Which figure of each bucket.
    pub statistic: Statistic,
    /// For a cluster it is taken of each host's mean, before the hosts are combined.
    pub change: Option<Change>,
    /// A larger answer is an error, and is never cut short.
    pub max_points: usize,
}

/// Whose values a [`Selection`] asks for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Each of these hosts by itself.
    Hosts(BTreeSet<Name>),
    /// The hosts that ran this app, combined. If it is empty, all hosts.
    Cluster(Name),
}

impl Selection {
    /// Points as they were sent.
    pub fn raw(metrics: BTreeSet<Metric>, hosts: BTreeSet<Name>, time_ms: Range<i64>) -> Self {
        Self {
            metrics,
            scope: Scope::Hosts(hosts),
            time_ms: Some(time_ms),
            step: Step::Raw,
            statistic: Statistic::Mean,
            change: None,
            max_points: crate::MAX_POINTS,
        }
    }
}
