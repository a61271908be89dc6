//! Which series a query means, and how each is read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use series::{HOST_APP, MAX_POINTS, Metadata, Metric, Name, Scope, Selection, SeriesIndex, Statistic, Step, Treatment};

use super::item::{self, Functions, Item};
use super::precision::{Demand, Precision};
use super::{Query, Top};
use crate::lookup::{self, LIVE_HOSTS, Matcher};
use crate::{Failure, Rules};

/// The selections that answer a query, and how their series become the reply.
pub struct Plan {
    pub(super) parts: Vec<(Reading, Selection)>,
    pub(super) top: Option<Top>,
    pub(super) fold: Option<Statistic>,
    pub(super) time_ms: Option<Range<i64>>,
    /// Set if hosts are asked about and no instance is named. A host's metric then answers with its series of this
    /// instance, and with all its instances where it has no such series. The server of Ambari 2.5 and 2.6 relies
    /// on the latter for Flume, whose channels, sources and sinks are instances.
    pub(super) preferred_instance: Option<Name>,
}

/// How far back the rows of one step reach, in Unix milliseconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Kept {
    /// By their retention.
    pub horizon_ms: i64,
    /// Before this, only coarser steps have rows.
    pub coarser_until_ms: i64,
}

/// What the metrics of one selection share.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reading {
    pub functions: Functions,
    /// As in [`Scope::Cluster`], or `None` for each host by itself.
    hosts_of: Option<Name>,
    is_transient: bool,
    /// Its points count events, so a sum over time means something.
    pub is_summed: bool,
}

struct Finder<'a> {
    query: &'a Query,
    directory: &'a SeriesIndex,
    rules: &'a Rules,
    instance: Option<Matcher>,
    found: BTreeMap<Reading, BTreeSet<Metric>>,
    /// When the first of them appeared.
    first_ms: i64,
}

impl Query {
    /// `kept` is asked about a step, and whether it is a cluster's.
    pub fn plan(
        &self,
        directory: &SeriesIndex,
        rules: &Rules,
        kept: impl Fn(Step, bool) -> Kept,
    ) -> Result<Plan, Failure> {
        let apps = lookup::apps(directory, self.app.as_deref())?;
        let is_known = |name: &str| apps.iter().any(|app| lookup::is_reported(directory, app, name));
        let items = item::parse(&self.names, is_known)?;
        let instance = self.instance.as_deref().map(Matcher::new).transpose()?;
        let mut finder = Finder { query: self, directory, rules, instance, found: BTreeMap::new(), first_ms: i64::MAX };
        for Item { name, functions } in &items {
            // A host's latest value is its last point, whatever the suffix.
            let functions =
                if self.time_ms.is_none() && !self.hosts.is_empty() { Functions::default() } else { *functions };
            // As a pattern, a name with a backslash would not match itself.
            let is_literal = name.contains('\\') && is_known(name);
            let matcher = if is_literal { Matcher::literal(name) } else { Matcher::new(name)? };
            apps.iter().for_each(|app| finder.find(app, &matcher, functions));
        }
        let (hosts, top) = (self.matching_hosts(directory)?, self.top.filter(|_| self.can_rank(&items)));
        let precision = match (&self.time_ms, finder.demand(&items, &hosts, top)) {
            (Some(time_ms), demand) => {
                let is_all_host = finder.found.values().flatten().all(|metric| *metric.app == *HOST_APP);
                let is_kept = |step| {
                    let Kept { horizon_ms, coarser_until_ms } = kept(step, self.hosts.is_empty());
                    let has_host_points = step == Step::Minute && is_all_host && time_ms.start >= self.host_horizon_ms;
                    time_ms.start >= coarser_until_ms && (time_ms.start >= horizon_ms || has_host_points)
                };
                self.precision.map_or_else(|| Ok(demand.choose(rules, is_kept)), |asked| demand.check(asked, rules))?
            }
            (None, _) => Precision::Seconds,
        };
        let part = |(reading, metrics): (Reading, _)| {
            let selection = self.selection(&reading, metrics, &hosts, precision);
            (reading, selection)
        };
        let needs_preference = self.instance.is_none() && !self.hosts.is_empty();
        Ok(Plan {
            preferred_instance: needs_preference.then(|| rules.default_instance.clone().unwrap_or_default()),
            parts: finder.found.into_iter().map(part).collect(),
            top,
            fold: self.fold,
            time_ms: self.time_ms.clone(),
        })
    }

    /// If one name has a `%`, all are patterns. With no name, all hosts: transient metrics need those.
    fn matching_hosts(&self, directory: &SeriesIndex) -> Result<BTreeSet<Name>, Failure> {
        if !self.hosts.is_empty() && !self.has_host_pattern() {
            return Ok(self.hosts.iter().map(|host| host.as_str().into()).collect());
        }
        let patterns: Vec<_> = self.hosts.iter().map(|host| Matcher::like(host, false)).collect::<Result<_, _>>()?;
        let is_meant = |host: &&Name| patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(host));
        Ok(directory.hosts.keys().filter(is_meant).cloned().collect())
    }

    fn has_host_pattern(&self) -> bool {
        self.hosts.iter().any(|host| host.contains('%'))
    }

    /// topN ranks hosts for one metric, or metrics for one host or the cluster.
    fn can_rank(&self, items: &[Item]) -> bool {
        let has_many_metrics = items.len() > 1 || items.iter().any(|item| item.name.contains('%'));
        has_many_metrics != (self.hosts.len() > 1 || self.has_host_pattern())
    }

    fn selection(
        &self,
        reading: &Reading,
        metrics: BTreeSet<Metric>,
        hosts: &BTreeSet<Name>,
        precision: Precision,
    ) -> Selection {
        let (Functions { change, statistic }, is_cluster) = (reading.functions, reading.hosts_of.is_some());
        let step = match if reading.is_transient { Step::Minute } else { precision.step(is_cluster) } {
            Step::Minute if statistic.is_none() => Step::Raw,
            step => step,
        };
        // `._sum` is a sum over hosts and not over time, so that a widget has one level at every zoom.
        let statistic = match statistic {
            Some(Statistic::Sum) if is_cluster => Statistic::Total,
            Some(Statistic::Sum) if !reading.is_summed => Statistic::Mean,
            other => other.unwrap_or(Statistic::Mean),
        };
        Selection {
            metrics,
            scope: reading.hosts_of.clone().map_or_else(|| Scope::Hosts(hosts.clone()), Scope::Cluster),
            time_ms: self
                .time_ms
                .as_ref()
                .map(|time_ms| time_ms.start - stamp_offset_ms(step)..time_ms.end - stamp_offset_ms(step)),
            step,
            statistic,
            change,
            max_points: MAX_POINTS,
        }
    }
}

/// How long after its start a row is stamped. A range tests the stamp.
pub fn stamp_offset_ms(step: Step) -> i64 {
    match step {
        Step::Raw | Step::Minute => 0,
        Step::Slice => step.ms(),
        Step::FiveMinutes | Step::Hour | Step::Day => step.ms() - 1000,
    }
}

impl Finder<'_> {
    fn find(&mut self, app: &Name, matcher: &Matcher, functions: Functions) {
        let (directory, is_cluster) = (self.directory, self.query.hosts.is_empty());
        for (metric, metadata) in matcher.metrics(directory, app) {
            self.add(metric, metadata, is_cluster.then(Name::default), functions);
        }
        if !is_cluster {
            return;
        }
        for (metric, metadata) in lookup::host_metrics_of(directory, self.rules, app, matcher) {
            if metadata.details.treatment != Treatment::Transient {
                self.add(metric, metadata, Some(app.clone()), functions);
            }
        }
        if matcher.matches(LIVE_HOSTS) && !lookup::is_reported(directory, app, LIVE_HOSTS) {
            let reading = Reading { functions, hosts_of: Some(Name::default()), is_transient: false, is_summed: false };
            for (metric, metadata) in directory.metrics_from(app, "") {
                self.keep(Metric::presence(app, &metric.instance), &reading, metadata);
            }
        }
    }

    fn add(&mut self, metric: &Metric, metadata: &Metadata, hosts_of: Option<Name>, functions: Functions) {
        let treatment = metadata.details.treatment;
        let is_transient = treatment == Treatment::Transient;
        // Transient metrics have no cluster series, so each host answers for itself.
        let hosts_of = hosts_of.filter(|_| !is_transient);
        if hosts_of.is_none() || !metadata.details.skips_aggregation {
            let is_summed = is_transient || treatment == Treatment::Event;
            self.keep(metric.clone(), &Reading { functions, hosts_of, is_transient, is_summed }, metadata);
        }
    }

    /// With no instance asked for, all of a host's are read, and a cluster's one series covers all.
    fn keep(&mut self, mut metric: Metric, reading: &Reading, metadata: &Metadata) {
        match &self.instance {
            None if reading.hosts_of.is_some() => metric.instance = Name::default(),
            None => {}
            Some(instance) if instance.matches(&metric.instance) => {}
            Some(_) => return,
        }
        self.first_ms = self.first_ms.min(metadata.start_ms);
        let found = self.found.entry(reading.clone()).or_default();
        // The series with no instance comes first, and in a cluster it holds the others already.
        if reading.hosts_of.is_none() || !found.contains(&Metric { instance: Name::default(), ..metric.clone() }) {
            found.insert(metric);
        }
    }

    fn demand(&self, items: &[Item], hosts: &BTreeSet<Name>, top: Option<Top>) -> Demand {
        let mut hosts_by_app = HashMap::<(&Name, &Name), usize>::new();
        for (app, instance) in
            hosts.iter().filter_map(|name| self.directory.hosts.get(name)).flat_map(|host| &host.apps)
        {
            *hosts_by_app.entry((app, instance)).or_default() += 1;
        }
        let count = |reading: &Reading, metric: &Metric| match reading.hosts_of {
            _ if reading.is_transient => 0,
            Some(_) => 1,
            None => hosts_by_app.get(&(&metric.app, &metric.instance)).copied().unwrap_or(0),
        };
        // Several functions of one series read the same rows.
        let series = self.found.iter().flat_map(|(reading, metrics)| {
            metrics.iter().map(move |metric| ((&reading.hosts_of, metric), count(reading, metric)))
        });
        let read_series: usize = series.collect::<BTreeMap<_, _>>().values().sum();
        let names = items.iter().map(|item| item.name).collect::<BTreeSet<_>>().len();
        let time_ms = self.query.time_ms.clone().unwrap_or_default();
        let [written_series, returned_series, read_series] = [
            names * self.query.hosts.len().max(1),
            top.map_or(read_series, |top| top.count.min(read_series)),
            read_series,
        ]
        .map(|count| i64::try_from(count).unwrap_or(i64::MAX));
        Demand {
            is_cluster: self.query.hosts.is_empty(),
            range_ms: (time_ms.end - time_ms.start).max(0),
            recorded_ms: (time_ms.end - time_ms.start.max(self.first_ms.min(time_ms.end))).max(0),
            written_series,
            read_series,
            returned_series,
            least_rows: 1 + i64::from(items.iter().any(|item| item.functions.change.is_some())),
            limit: self.query.limit,
        }
    }
}
