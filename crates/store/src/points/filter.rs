//! Says which series and times a read wants.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::{Bound, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use series::{Metric, Name, Step};

use crate::engine::files::{Bounds, KeyFilter};

/// The indices of the key columns that a filter looks at.
const APP: usize = 0;
const METRIC: usize = 1;
const HOST: usize = 3;

/// A filter wants every instance of a metric, because a cluster's series may combine them all.
///
/// Collectors send filters to each other, so the order of the fields is part of their protocol.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Filter {
    /// The wanted metric names of each app, or `None` for all metrics.
    names: Option<Arc<BTreeMap<Name, BTreeSet<Name>>>>,
    /// The wanted hosts, or `None` for all.
    hosts: Option<Arc<BTreeSet<Name>>>,
    pub time_ms: Range<i64>,
}

impl Filter {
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

    pub fn all_metrics(hosts: Option<BTreeSet<Name>>, time_ms: Range<i64>) -> Self {
        Self { names: None, hosts: hosts.map(Arc::new), time_ms }
    }

    /// The same series during another time.
    pub fn during(&self, time_ms: Range<i64>) -> Self {
        Self { time_ms, ..self.clone() }
    }

    /// The app and the name of each metric that the filter lists, in order. It lists none if it wants all.
    pub fn names(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let by_app = self.names.iter().flat_map(|names| names.iter());
        by_app.flat_map(|(app, names)| names.iter().map(move |name| (app, name)))
    }

    pub fn wants_all_metrics(&self) -> bool {
        self.names.is_none()
    }

    pub fn wants_metric(&self, app: &str, name: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.get(app).is_some_and(|names| names.contains(name)))
    }

    pub fn wants_host(&self, host: &str) -> bool {
        self.hosts.as_ref().is_none_or(|hosts| hosts.contains(host))
    }

    /// Whether the filter may want the presence series of an app within `apps`.
    ///
    /// A presence series has an empty app, and the name of the app that it describes as its metric.
    pub fn may_want_presence(&self, apps: Bounds) -> bool {
        self.names.as_ref().is_none_or(|names| names.get("").is_some_and(|wanted| any_within(wanted, apps)))
    }

    fn may_want_metrics(&self, apps: Bounds, metrics: Bounds) -> bool {
        self.names
            .as_ref()
            .is_none_or(|by_app| by_app.range::<str, _>(as_range(apps)).any(|(_, wanted)| any_within(wanted, metrics)))
    }

    fn may_want_hosts(&self, hosts: Bounds) -> bool {
        self.hosts.as_ref().is_none_or(|wanted| any_within(wanted, hosts))
    }
}

impl KeyFilter for Filter {
    fn all(time_ms: Range<i64>) -> Self {
        Self::all_metrics(None, time_ms)
    }

    fn time_ms(&self) -> &Range<i64> {
        &self.time_ms
    }

    fn may_match_file<'a>(&self, first_ms: i64, last_ms: i64, bounds: impl Fn(usize) -> Bounds<'a>) -> bool {
        // A host's presence is dated at the start of its slice, which may be before the file's first row.
        let overlaps = Step::Slice.floor(first_ms) < self.time_ms.end && last_ms >= self.time_ms.start;
        overlaps && (self.may_match_row_group(&bounds) || self.may_want_presence(bounds(APP)))
    }

    fn may_match_row_group<'a>(&self, bounds: impl Fn(usize) -> Bounds<'a>) -> bool {
        self.may_want_metrics(bounds(APP), bounds(METRIC)) && self.may_want_hosts(bounds(HOST))
    }

    fn matches_prefix(&self, prefix: &[&str]) -> bool {
        self.wants_metric(prefix[APP], prefix[METRIC])
    }

    fn next_prefix<'a>(&'a self, prefix: &[&str]) -> Option<impl AsRef<[&'a str]>> {
        let mut apps = self.names.as_ref()?.range::<str, _>((Included(prefix[APP]), Unbounded));
        apps.find_map(|(app, names)| {
            let start = if **app == *prefix[APP] { Excluded(prefix[METRIC]) } else { Unbounded };
            let name = names.range::<str, _>((start, Unbounded)).next()?;
            Some([&**app, &**name])
        })
    }

    fn matches_last(&self, host: &str) -> bool {
        self.wants_host(host)
    }

    fn next_last(&self, host: &str) -> Option<&str> {
        Some(self.hosts.as_ref()?.range::<str, _>((Excluded(host), Unbounded)).next()?)
    }
}

fn any_within(wanted: &BTreeSet<Name>, bounds: Bounds) -> bool {
    wanted.range::<str, _>(as_range(bounds)).next().is_some()
}

/// Bounds that are unknown or make no sense allow any value.
fn as_range(bounds: Bounds<'_>) -> (Bound<&str>, Bound<&str>) {
    let texts = bounds.and_then(|(min, max)| str::from_utf8(min).ok().zip(str::from_utf8(max).ok()));
    match texts {
        Some((min, max)) if min <= max => (Included(min), Included(max)),
        _ => (Unbounded, Unbounded),
    }
}
