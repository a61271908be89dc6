//! A series: the points of one metric on one host.

use serde::{Deserialize, Serialize};

use crate::details::Details;
use crate::metric::{Metric, Name};
use crate::point::Point;

/// Some points of one series, or some of its buckets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Series<P = Point> {
    pub metric: Metric,
    /// The host that was measured. In a cluster's series, this is the app whose hosts were combined, or is empty if
    /// all hosts were.
    pub host: Name,
    /// A sender may give these in any order. The result of a query has them in time order, with each time once.
    pub points: Vec<P>,
}

impl<P> Series<P> {
    /// Returns a series with the same names and the given points.
    pub fn with<Q>(&self, points: Vec<Q>) -> Series<Q> {
        Series { metric: self.metric.clone(), host: self.host.clone(), points }
    }

    /// Returns the app, metric, instance and host. Series are sorted by this key.
    pub fn names(&self) -> [&str; 4] {
        [&self.metric.app, &self.metric.name, &self.metric.instance, &self.host]
    }
}

/// A series, together with what its sender says about the metric.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub series: Series,
    pub details: Details,
}
