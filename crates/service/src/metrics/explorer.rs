//! Browses the names of metrics, and plots any one metric for some hosts or for the whole cluster.

use std::collections::BTreeSet;
use std::ops::Range;

use promql::Steps;
use samples::LabelledSeries;
use series::{Change, Metadata, Metric, Name, SERIES_BYTES, Scope, Selection, Series, Statistic, Step, Treatment};

use super::cluster::ClusterMetrics;
use super::node_exporter::points_of;
use super::plot::{Line, Plot, Plots, Unit};
use crate::error::Error;

/// The statistics that a user can choose, by name. The first is the default.
pub const STATISTICS: [(&str, Statistic); 4] =
    [("mean", Statistic::Mean), ("max", Statistic::Max), ("min", Statistic::Min), ("total", Statistic::Total)];

/// Stands for every host in [`MetricQuery::hosts`].
const EACH_HOST: &str = "*";

/// The most names of each kind that are offered to choose from.
const MAX_OFFERED: usize = 3000;
/// A query is evaluated at about this many steps, and may give this many lines.
const QUERY_STEPS: i64 = 400;
const MAX_QUERY_LINES: usize = 200;

/// The names that a user can choose from. Each list has only the first of very many.
#[derive(Default)]
pub struct MetricNames {
    /// The apps of the cluster. The chosen one is among them if it exists.
    pub apps: Vec<Name>,
    pub hosts: Vec<Name>,
    /// The metrics of the chosen app.
    pub metrics: Vec<Name>,
    /// The number of all its metrics.
    pub metric_count: usize,
    /// Its metrics whose names contain what the user has typed, in any letter case.
    pub matches: Vec<Name>,
    /// Whether what the user has typed is the name of one of its metrics.
    pub is_exact: bool,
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

impl ClusterMetrics {
    /// The names to offer a user who has chosen `app`, and has `typed` a part of a metric's name.
    pub fn names(&self, app: &str, typed: &str) -> MetricNames {
        let mut names = MetricNames { hosts: self.hosts(), ..MetricNames::default() };
        names.hosts.truncate(MAX_OFFERED);
        let part = typed.to_lowercase();
        self.with_index(|index| {
            names.apps = index.apps().take(MAX_OFFERED).collect();
            let mut last_name = None;
            for (Metric { name, .. }, _) in index.metrics_from(app, "") {
                if last_name.replace(name.clone()).as_ref() == Some(&name) {
                    continue;
                }
                names.metric_count += 1;
                names.is_exact |= *name == *typed;
                if names.matches.len() < MAX_OFFERED && name.to_lowercase().contains(&part) {
                    names.matches.push(name.clone());
                }
                if names.metrics.len() < MAX_OFFERED {
                    names.metrics.push(name);
                }
            }
        });
        if names.metric_count > 0 && !names.apps.iter().any(|listed| **listed == *app) {
            names.apps.push(app.into());
        }
        names
    }

    /// Returns one plot, which has a line for each series that a PromQL query gives.
    pub async fn plot_query(&self, query: &str, time_ms: &Range<i64>) -> Result<Plots, Error> {
        let step_ms = ((time_ms.end - time_ms.start) / QUERY_STEPS / 1000 + 1) * 1000;
        // The last step is the period's end, so that the newest samples count.
        let last_ms = time_ms.end - 1;
        let steps = Steps::range(last_ms - (last_ms - time_ms.start + step_ms) / step_ms * step_ms, last_ms, step_ms);
        let found = self.evaluation().series(query, steps).await?;
        if found.len() > MAX_QUERY_LINES {
            let count = found.len();
            let message =
                format!("The query gives {count} series, and a chart shows {MAX_QUERY_LINES}. Use sum or topk.");
            return Err(Error::BadRequest(message));
        }
        let line = |LabelledSeries { labels, samples }| Line::exact(labels.to_string(), points_of(&samples), time_ms);
        let plot =
            Plot { title: format!("{query:.200}"), unit: Unit::Plain, lines: found.into_iter().map(line).collect() };
        Ok(Plots { plots: vec![plot], step: Step::Raw, why_empty: "The query gives no numbers in this period.".into() })
    }

    /// Returns one plot, which has a line for each instance of the metric and each chosen host.
    pub async fn plot_metric(&self, query: &MetricQuery<'_>) -> Result<Plots, Error> {
        let MetricQuery { app, metric: name, time_ms, .. } = query;
        let max_series = self.store.limits().answers().max_bytes() / SERIES_BYTES;
        let instances: Vec<(Metric, Metadata)> =
            self.with_index(|index| index.instances_of(app, name).take(max_series + 1).collect());
        if instances.len() > max_series {
            let message =
                format!("{name} has more than the {max_series} instances that --memory allows a chart; use SQL.");
            return Err(Error::BadRequest(message));
        }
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
            ..Selection::raw(metrics, BTreeSet::new(), time_ms.clone())
        };
        let line = |(series, line): (Series, Line)| {
            let subject =
                if is_for_cluster { format!("{statistic_name} of all hosts") } else { series.host.to_string() };
            Line { label: format!("{subject} {}", series.metric.instance).trim_end().to_owned(), ..line }
        };
        let (unit, factor) = if query.is_rate { Unit::of_rate(app, name) } else { Unit::of(app, name) };
        let lines = self.lines(selection, time_ms, |_| factor).await?.into_iter().map(line).collect();
        let sent_unit = metadata.details.units.as_ref().filter(|sent| unit == Unit::Plain && !sent.is_empty());
        let title = sent_unit.map_or((*name).to_owned(), |sent| format!("{name}, in {sent:.40}"));
        Ok(Plots { plots: vec![Plot { title, unit, lines }], step, why_empty })
    }
}
