//! What senders and settings say about a metric, apart from its names and its points.

use serde::{Deserialize, Serialize};

use crate::metric::Name;

/// The attributes of a metric.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Details {
    /// AMS's `type`. It is free text, such as `GAUGE` or `COUNTER`.
    pub kind: Option<Name>,
    pub units: Option<Name>,
    /// Whether the sender has asked that hosts are not combined into a cluster's series.
    pub skips_aggregation: bool,
    /// This is stored with the metric, so that a reader of the archive needs none of the collector's settings.
    pub treatment: Treatment,
}

/// How a collector handles a metric. The name patterns in its settings decide this.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Treatment {
    /// The metric is stored and rolled up.
    #[default]
    Plain,
    /// Each point counts something that happened, so gaps are not filled and a sum is a sum over time.
    Event,
    /// The metric is short-lived and one of very many, so it is stored but not rolled up.
    Transient,
    /// The metric's points are dropped.
    Filtered,
}

impl Treatment {
    /// Each treatment with its value in the `treatment` column of the tables.
    pub const NAMES: [(Self, &str); 4] =
        [(Self::Plain, "plain"), (Self::Event, "event"), (Self::Transient, "transient"), (Self::Filtered, "filtered")];
}
