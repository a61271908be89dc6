//! Which metrics and hosts exist.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{HostUuid, Metric, MetricUuid, Name};

/// Every name that was reported and has not been retired since.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SeriesIndex {
    /// In the order of app, name and instance.
    pub metrics: BTreeMap<Metric, Metadata>,
    /// By name.
    pub hosts: BTreeMap<Name, Host>,
}

/// All that is known about a metric but its points.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Metadata {
    /// Its id.
    pub uuid: MetricUuid,
    /// The time of the first point that was seen, in Unix milliseconds.
    pub start_ms: i64,
    /// What senders and settings have said about it.
    pub details: Details,
}

/// What is known about a host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    /// Its id.
    pub uuid: HostUuid,
    /// Each app and instance that it has reported for.
    pub apps: BTreeSet<(Name, Name)>,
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
    /// Kept with the metric, so that a reader of the archive needs none of the collector's settings.
    pub treatment: Treatment,
}

/// What the collector's settings make of a metric.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Treatment {
    /// Stored and rolled up.
    #[default]
    Plain,
    /// Each point counts something that happened, so gaps are not filled and a sum is a sum over time.
    Event,
    /// Short-lived and one of many, so it is not rolled up.
    Transient,
    /// Its points are dropped.
    Filtered,
}

impl SeriesIndex {
    /// The metrics of one app whose names do not sort before `name`.
    pub fn metrics_from<'a>(
        &'a self,
        app: &str,
        name: &str,
    ) -> impl Iterator<Item = (&'a Metric, &'a Metadata)> + use<'a> {
        let first = Metric::new(app, name);
        self.metrics.range(&first..).take_while(move |(metric, _)| metric.app == first.app)
    }

    /// Every app.
    pub fn apps(&self) -> impl Iterator<Item = &Name> {
        let after = |app: &&Name| self.metrics.range(Metric::new(&format!("{app}\0"), "")..).next();
        std::iter::successors(self.metrics.keys().next().map(|metric| &metric.app), move |app| Some(&after(app)?.0.app))
    }

    /// [`Treatment::Plain`] for a metric that is not known.
    pub fn treatment(&self, metric: &Metric) -> Treatment {
        self.metrics.get(metric).map(|known| known.details.treatment).unwrap_or_default()
    }
}

impl Host {
    /// Whether it has ever reported for `app`.
    pub fn has_run(&self, app: &str) -> bool {
        self.apps.iter().any(|(name, _)| **name == *app)
    }
}

impl Treatment {
    /// Each with its name in tables.
    pub const NAMES: [(Self, &str); 4] =
        [(Self::Plain, "plain"), (Self::Event, "event"), (Self::Transient, "transient"), (Self::Filtered, "filtered")];
}
