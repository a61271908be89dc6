//! The names that identify a metric.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The app under which a machine's own metrics are kept.
pub const HOST_APP: &str = "HOST";

/// A case-sensitive name that is cheap to clone.
pub type Name = Arc<str>;

/// Something that is measured. A metric and a host together identify a series.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Metric {
    /// The kind of daemon that reports the metric, such as `namenode`, or [`HOST_APP`].
    pub app: Name,
    /// The metric's name within its app, such as `cpu_user`.
    pub name: Name,
    /// AMS's `instanceId`, which tells several deployments of one app apart. It is usually empty.
    pub instance: Name,
}

impl Metric {
    /// Returns a metric with no instance.
    pub fn new(app: &str, name: &str) -> Self {
        Self { app: app.into(), name: name.into(), instance: Name::default() }
    }

    /// Returns the presence metric of `app`, which records when each host ran that app.
    ///
    /// Its value is 1 in each slice in which the host has any point of `app`. An empty `instance` covers all
    /// instances. The presence metric's own app is empty, so no sender can name it and it sorts before all others.
    pub fn presence(app: &Name, instance: &Name) -> Self {
        Self { app: Name::default(), name: app.clone(), instance: instance.clone() }
    }

    /// Whether this metric was made by [`Self::presence`].
    pub fn is_presence(&self) -> bool {
        self.app.is_empty()
    }
}
