//! Which rows a read wants.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use series::{Metric, Name};

/// Instances are not told apart, since a cluster's series may cover them all.
#[derive(Clone)]
pub(crate) struct Filter {
    /// Metric names by app. `None` for all.
    names: Option<Arc<BTreeMap<Name, BTreeSet<Name>>>>,
    /// `None` for all.
    hosts: Option<Arc<BTreeSet<Name>>>,
    pub time_ms: Range<i64>,
}

/// The smallest and the largest name in part of a file, where they are known.
pub(super) type Span<'a> = Option<(&'a [u8], &'a [u8])>;

impl Filter {
    pub fn all(time_ms: Range<i64>) -> Self {
        Self { names: None, hosts: None, time_ms }
    }

    pub fn new<'a>(
        metrics: impl IntoIterator<Item = &'a Metric>,
        hosts: Option<BTreeSet<Name>>,
        time_ms: Range<i64>,
    ) -> Self {
        let mut names = BTreeMap::<Name, BTreeSet<Name>>::new();
        for metric in metrics {
            names.entry(metric.app.clone()).or_default().insert(metric.name.clone());
        }
        Self { names: Some(names.into()), hosts: hosts.map(Arc::new), time_ms }
    }

    pub fn during(&self, time_ms: Range<i64>) -> Self {
        Self { time_ms, ..self.clone() }
    }

    /// Each app and name that it wants, in order.
    pub fn names(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let by_app = self.names.iter().flat_map(|names| names.iter());
        by_app.flat_map(|(app, names)| names.iter().map(move |name| (app, name)))
    }

    pub fn wants_metric(&self, app: &str, name: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.get(app).is_some_and(|names| names.contains(name)))
    }

    pub fn wants_host(&self, host: &str) -> bool {
        self.hosts.as_ref().is_none_or(|hosts| hosts.contains(host))
    }

    pub(super) fn may_want_rows(&self, apps: Span, names: Span, hosts: Span) -> bool {
        let wants_name = |(app, name): (&Name, &Name)| covers(apps, app) && covers(names, name);
        (self.names.is_none() || self.names().any(wants_name))
            && self.hosts.as_ref().is_none_or(|wanted| wanted.iter().any(|host| covers(hosts, host)))
    }

    pub(super) fn may_want_presence(&self, apps: Span) -> bool {
        self.names.as_ref().is_none_or(|names| names.get("").into_iter().flatten().any(|app| covers(apps, app)))
    }
}

fn covers(span: Span, name: &str) -> bool {
    span.is_none_or(|(min, max)| (min..=max).contains(&name.as_bytes()))
}
