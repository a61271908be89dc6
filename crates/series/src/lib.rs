//! Names, ids and points of metric series, and the arithmetic of roll-ups. No I/O.

mod bucket;
mod change;
mod cluster;
mod container;
mod directory;
mod point;
mod reports;
mod retention;
mod selection;
mod uuid;

use std::sync::Arc;

pub use bucket::{Bucket, Statistic, Step, coarsen, fold_into, summarize};
pub use change::Change;
pub use cluster::{Combiner, REACH_MS, stretch_means, unfinished_stretch};
pub use container::Container;
pub use directory::{Details, Host, Metadata, SeriesIndex, Treatment};
pub use point::{LAST_TIME_MS, Point, merge_repeats};
pub use reports::{SeriesHeader, WriteBatch};
pub use retention::{Retention, RetentionOverride};
pub use selection::{Scope, Selection};
use serde::{Deserialize, Serialize};
pub use uuid::{HasUuid, HostUuid, MetricUuid};

/// The app under which a machine's own metrics are kept.
pub const HOST_APP: &str = "HOST";
/// The most points in one answer, which is about 50 MB of JSON.
pub const MAX_POINTS: usize = 2_000_000;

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

    /// The metric that is 1 in each slice in which a host has a point of `app`. With no instance,
    /// any instance counts. Its own app is empty, so no sender can name it and it sorts first.
    pub fn presence(app: &Name, instance: &Name) -> Self {
        Self { app: Name::default(), name: app.clone(), instance: instance.clone() }
    }

    /// Whether this is one of [`Self::presence`].
    pub fn is_presence(&self) -> bool {
        self.app.is_empty()
    }
}

/// Some points or buckets of one series.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Series<P = Point> {
    /// What is measured.
    pub metric: Metric,
    /// Where. For a cluster's series, see [`Scope::Cluster`].
    pub host: Name,
    /// In any order on the way in. In answers, in time order with each time once.
    pub points: Vec<P>,
}

impl<P> Series<P> {
    /// The same names with other points.
    pub fn with<Q>(&self, points: Vec<Q>) -> Series<Q> {
        Series { metric: self.metric.clone(), host: self.host.clone(), points }
    }

    /// App, metric, instance and host, which is the order of series.
    pub fn names(&self) -> [&str; 4] {
        [&self.metric.app, &self.metric.name, &self.metric.instance, &self.host]
    }
}

/// A series as a sender reports it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Its names and points.
    pub series: Series,
    /// What the sender says about the metric.
    pub details: Details,
}
