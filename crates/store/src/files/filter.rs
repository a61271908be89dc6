//! Which rows a read wants.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::{Bound, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use series::{Metric, Name};

/// Instances are not told apart, since a cluster's series may cover them all.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Filter {
    /// Metric names by app. `None` for all.
    names: Option<Arc<BTreeMap<Name, BTreeSet<Name>>>>,
    /// `None` for all.
    hosts: Option<Arc<BTreeSet<Name>>>,
    pub time_ms: Range<i64>,
}

/// The smallest and the largest name in part of a file, where they are known.
pub(crate) type Span<'a> = Option<(&'a [u8], &'a [u8])>;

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

    pub fn of_hosts(hosts: Option<BTreeSet<Name>>, time_ms: Range<i64>) -> Self {
        Self { names: None, hosts: hosts.map(Arc::new), time_ms }
    }

    pub fn during(&self, time_ms: Range<i64>) -> Self {
        Self { time_ms, ..self.clone() }
    }

    /// Each app and name that it wants, in order.
    pub fn names(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let by_app = self.names.iter().flat_map(|names| names.iter());
        by_app.flat_map(|(app, names)| names.iter().map(move |name| (app, name)))
    }

    pub fn wants_all_metrics(&self) -> bool {
        self.names.is_none()
    }

    /// The first app and name after these that it names.
    pub(super) fn metric_after(&self, app: &str, name: &str) -> Option<[&str; 2]> {
        self.names.as_ref()?.range::<str, _>((Included(app), Unbounded)).find_map(|(wanted_app, names)| {
            let start = if **wanted_app == *app { Excluded(name) } else { Unbounded };
            Some([&**wanted_app, &**names.range::<str, _>((start, Unbounded)).next()?])
        })
    }

    /// The first host after this one that it names.
    pub(super) fn host_after(&self, host: &str) -> Option<&str> {
        Some(self.hosts.as_ref()?.range::<str, _>((Excluded(host), Unbounded)).next()?)
    }

    pub fn wants_metric(&self, app: &str, name: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.get(app).is_some_and(|names| names.contains(name)))
    }

    pub fn wants_host(&self, host: &str) -> bool {
        self.hosts.as_ref().is_none_or(|hosts| hosts.contains(host))
    }

    pub(super) fn may_want_rows(&self, apps: Span, names: Span, hosts: Span) -> bool {
        let wants_name = |by_app: &Arc<BTreeMap<Name, _>>| {
            by_app.range::<str, _>(bounds(apps)).any(|(_, wanted)| meets(wanted, names))
        };
        self.names.as_ref().is_none_or(wants_name) && self.hosts.as_ref().is_none_or(|wanted| meets(wanted, hosts))
    }

    pub fn may_want_presence(&self, apps: Span) -> bool {
        self.names.as_ref().is_none_or(|names| names.get("").is_some_and(|wanted| meets(wanted, apps)))
    }
}

fn meets(wanted: &BTreeSet<Name>, span: Span) -> bool {
    wanted.range::<str, _>(bounds(span)).next().is_some()
}

fn bounds(span: Span<'_>) -> (Bound<&str>, Bound<&str>) {
    let texts = span.and_then(|(min, max)| str::from_utf8(min).ok().zip(str::from_utf8(max).ok()));
    texts.filter(|(min, max)| min <= max).map_or((Unbounded, Unbounded), |(min, max)| (Included(min), Included(max)))
}
