//! Names, ids and points of metric series, with no I/O.

mod point;
mod uuid;

use std::sync::Arc;

pub use point::{LAST_TIME_MS, Point, merge_repeats};
use serde::{Deserialize, Serialize};
pub use uuid::{HasUuid, HostUuid, MetricUuid};

/// The app under which a machine's own metrics are kept.
pub const HOST_APP: &str = "HOST";

/// A name that is cheap to share. Letter case counts.
pub type Name = Arc<str>;

/// What is measured. With a host it names a series.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Metric {
    /// The daemon, such as `namenode`, or [`HOST_APP`].
    pub app: Name,
    /// Such as `cpu_user`.
    pub name: Name,
    /// Empty for none.
    pub instance: Name,
}

impl Metric {
    /// A metric with no instance.
    pub fn new(app: &str, name: &str) -> Self {
        Self { app: app.into(), name: name.into(), instance: Name::default() }
    }
}

/// Some points of one series.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// What is measured.
    pub metric: Metric,
    /// Where.
    pub host: Name,
    /// In any order on the way in. In answers, in time order with each time once.
    pub points: Vec<Point>,
}

/// A series as a sender reports it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Its names and points.
    pub series: Series,
    /// What the sender says about the metric.
    pub details: Details,
}

/// Facts about a metric that do not change its points.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Details {
    /// Free text, such as `GAUGE` or `COUNTER`.
    pub kind: Option<Name>,
    /// Free text.
    pub units: Option<Name>,
    /// The sender asks that hosts are not combined.
    pub skips_aggregation: bool,
}

/// All that is known about a metric but its points.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Metadata {
    /// The metric.
    pub metric: Metric,
    /// Its id.
    pub uuid: MetricUuid,
    /// The time of the first point that was seen, in Unix milliseconds.
    pub start_ms: i64,
    /// What senders have said about it.
    pub details: Details,
}
