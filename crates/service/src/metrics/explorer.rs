//! Browses the names of metrics, and plots any one metric for some hosts or for the whole cluster.

use std::collections::BTreeSet;
use std::ops::Range;

use history::units;
use series::{Change, Metadata, Metric, Name, Scope, Selection, Series, Statistic, Step, Treatment};

use super::cluster::ClusterMetrics;
use super::plot::{Line, Plot, Plots, Unit};
use super::resolution;
use crate::error::Error;

/// The statistics that a user can choose, by name. The first is the default.
pub const STATISTICS: [(&str, Statistic); 4] =
    [("mean", Statistic::Mean), ("max", Statistic::Max), ("min", Statistic::Min), ("total", Statistic::Total)];

/// Stands for every host in [`MetricQuery::hosts`].
const EACH_HOST: &str = "*";

/// The names that a user can choose from.
pub struct MetricNames {
    /// All apps of the cluster.
    pub apps: Vec<Name>,
    /// The metrics of one of them.
    pub metrics: BTreeSet<Name>,
}

/// A request to plot one metric.
pub struct MetricQuery<'a> {
    pub app: &'a str,
    pub metric: &'a str,
    /// The hosts that get a line each, or `*` for all. If it is empty, one line stands for the whole cluster.
    pub hosts: Vec<&'a str>,
    /// A name from [`STATISTICS`].
    pub statistic: Option<&'a str>,
    /// Whether to plot the change per second instead of the value.
    pub is_rate: bool,
    pub time_ms: Range<i64>,
}

impl MetricNames {
    /// The metrics whose names contain `part`, in any letter case.
    pub fn containing(&self, part: &str) -> impl Iterator<Item = &Name> {
        let part = part.to_lowercase();
        self.metrics.iter().filter(move |name| name.to_lowercase().contains(&part))
    }
}

impl ClusterMetrics {
    pub fn names(&self, app: &str) -> MetricNames {
        self.with_index(|index| MetricNames {
            apps: index.apps().cloned().collect(),
            metrics: index.metrics_from(app, "").map(|(metric, _)| metric.name.clone()).collect(),
        })
    }

    /// Returns one plot, which has a line for each instance of the metric and each chosen host.
    pub async fn plot_metric(&self, query: &MetricQuery<'_>) -> Result<Plots, Error> {
        let MetricQuery { app, metric: name, time_ms, .. } = query;
        let instances: Vec<(Metric, Metadata)> = self.with_index(|index| {
            let named = index.metrics_from(app, "").filter(|(metric, _)| *metric.name == **name);
            named.map(|(metric, metadata)| (metric.clone(), metadata.clone())).collect()
        });
        let Some((_, metadata)) = instances.first() else {
            return Err(Error::NotFound(format!("{app} has never reported a metric called {name}.")));
        };

        // A transient metric is never rolled up, so it has neither a series for the cluster nor a coarser step.
        let is_transient = metadata.details.treatment == Treatment::Transient;
        let wanted_hosts = if is_transient && query.hosts.is_empty() { &[EACH_HOST][..] } else { &query.hosts };
        let is_for_cluster = wanted_hosts.is_empty();
        let mut hosts = self.hosts_of_app(app);
        hosts
            .retain(|host| wanted_hosts.iter().any(|wanted| *wanted == EACH_HOST || wanted.eq_ignore_ascii_case(host)));
        let step = if is_transient {
            Step::Raw
        } else {
            let finest = if is_for_cluster { Step::Slice } else { Step::Raw };
            self.choose_step(time_ms, instances.len() * hosts.len().max(1), finest, app)
        };

        let why_empty = if metadata.details.treatment == Treatment::Filtered {
            "The collector's filters drop this metric's points.".to_owned()
        } else if hosts.is_empty() && !is_for_cluster {
            format!("No host called {} has reported for {app}.", wanted_hosts.join(" or "))
        } else if metadata.start_ms > time_ms.end {
            format!("This metric begins later, at {} UTC.", units::time(metadata.start_ms))
        } else if self.store.querier().horizon_ms(step, self.now_ms) > time_ms.end {
            "This period is past the archive's retention.".to_owned()
        } else {
            self.why_empty(time_ms)
        };

        let chosen = STATISTICS.into_iter().find(|(name, _)| query.statistic == Some(name));
        let (statistic_name, statistic) = chosen.unwrap_or(STATISTICS[0]);
        let metrics = instances.iter().map(|(metric, _)| metric.clone()).collect();
        let selection = Selection {
            scope: if is_for_cluster {
                Scope::Cluster(Name::default())
            } else {
                Scope::Hosts(BTreeSet::from_iter(hosts))
            },
            step,
            // A total adds up hosts, so for a single host it is that host's mean.
            statistic: if statistic == Statistic::Total && !is_for_cluster { Statistic::Mean } else { statistic },
            change: query.is_rate.then_some(Change::Rate),
            ..Selection::raw(metrics, BTreeSet::new(), resolution::with_margin(time_ms, step))
        };
        let line = |series: Series| {
            let subject =
                if is_for_cluster { format!("{statistic_name} of all hosts") } else { series.host.to_string() };
            Line { label: format!("{subject} {}", series.metric.instance).trim_end().to_owned(), points: series.points }
        };
        let lines = self.select(selection).await?.into_iter().map(line).collect();
        Ok(Plots { plots: vec![Plot { title: (*name).to_owned(), unit: Unit::Plain, lines }], step, why_empty })
    }
}
