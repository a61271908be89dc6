//! Sets of the two kinds of names that the catalog holds.

use std::collections::HashSet;

use series::{Metric, Name, Series};

/// A host, together with an app and an instance that it has reported for.
pub(crate) type HostApp = (Name, Name, Name);

pub(super) fn host_app_of(series: &Series) -> HostApp {
    (series.host.clone(), series.metric.app.clone(), series.metric.instance.clone())
}

#[derive(Clone, Default)]
pub(crate) struct Names {
    pub metrics: HashSet<Metric>,
    pub hosts: HashSet<HostApp>,
}

impl Names {
    pub fn len(&self) -> usize {
        self.metrics.len() + self.hosts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
