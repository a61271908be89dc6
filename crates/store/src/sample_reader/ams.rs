//! Gives AMS's series the names and the labels that they have in PromQL.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use samples::{LabelledSeries, Labels, METRIC_NAME, Sample, Selector, merge_repeats, metric_name_of};
use series::{HOST_APP, Metric, Name, Point, SERIES_BYTES, SeriesIndex, Step, Treatment};

use super::stream::{SamplePart, Sources};
use crate::engine::files::{FileReader, Files};
use crate::engine::query::{prune, sort_oldest_first};
use crate::error::Error;
use crate::points::filter::Filter;
use crate::points::query::Reader;
use crate::points::shared::Shared;

const APP: &str = "app";
const HOST: &str = "host";
const INSTANCE: &str = "instance_id";

/// The metrics and hosts that a selector wants.
pub(super) struct Wanted {
    /// Each with its labels but the host's.
    pub metrics: BTreeMap<Metric, Labels>,
    /// `None` stands for all.
    hosts: Option<BTreeSet<Name>>,
}

impl Wanted {
    /// Returns `None` if the metrics would take more than `max_bytes`.
    pub fn of(selector: &Selector, index: &SeriesIndex, max_bytes: usize) -> Option<Self> {
        let matchers = selector.label_matchers();
        let passes = |label: &str, value: &str| {
            matchers.iter().all(|matcher| matcher.label() != label || matcher.matches(value))
        };
        let needs_other_label =
            matchers.iter().any(|matcher| ![APP, HOST, INSTANCE].contains(&matcher.label()) && !matcher.matches(""));
        // An underscore may stand for any character, so only what comes before the first one narrows the search.
        let prefixes =
            selector.metric_prefixes().map(|prefixes| prefixes.iter().filter_map(|prefix| prefix.split('_').next()));
        let starts: BTreeSet<&str> = prefixes.map_or([""].into(), Iterator::collect);

        let mut metrics = BTreeMap::new();
        for app in index.apps().filter(|app| !needs_other_label && passes(APP, app)) {
            let named = starts.iter().flat_map(|start| {
                index.metrics_from(&app, start).take_while(move |(metric, _)| metric.name.starts_with(start))
            });
            for (metric, metadata) in named {
                let name = metric_name_of(&metric.name);
                if selector.matches_metric(&name)
                    && passes(INSTANCE, &metric.instance)
                    && metadata.details.treatment != Treatment::Filtered
                {
                    let labels =
                        Labels::from_sorted([(METRIC_NAME, &*name), (APP, &metric.app), (INSTANCE, &metric.instance)]);
                    metrics.insert(metric, labels);
                    max_bytes.checked_sub(metrics.len() * SERIES_BYTES)?;
                }
            }
        }
        let narrows_hosts = !metrics.is_empty() && matchers.iter().any(|matcher| matcher.label() == HOST);
        let all_hosts = || index.host_names().chain([Name::default()]);
        Some(Self { metrics, hosts: narrows_hosts.then(|| all_hosts().filter(|host| passes(HOST, host)).collect()) })
    }

    /// The labels of each pair of a metric and a host that has reported for its app, by the index alone.
    pub fn possible_series(&self, index: &SeriesIndex) -> Vec<Labels> {
        let hosts = index
            .host_apps
            .entries()
            .filter(|((host, ..), _)| self.hosts.as_ref().is_none_or(|hosts| hosts.contains(host)));
        let apps: BTreeMap<_, _> =
            self.metrics.iter().map(|(metric, labels)| ((&metric.app, &metric.instance), labels)).collect();
        let of_hosts =
            hosts.filter_map(|((host, app, instance), _)| Some(apps.get(&(&app, &instance))?.with(HOST, &host)));
        self.metrics.values().cloned().chain(of_hosts).collect()
    }

    /// Finds every wanted raw point that a collector has acknowledged. This blocks.
    pub fn select(
        self,
        shared: &Arc<Shared>,
        time_ms: Range<i64>,
        max_bytes: usize,
        now_ms: i64,
    ) -> Result<SamplePart, Error> {
        let Self { metrics, hosts } = self;
        let filter = Filter::new(metrics.keys(), hosts, time_ms.clone());
        let Reader { snapshot, in_memory, .. } = Reader::for_selection(shared, &filter, max_bytes / 2, now_ms)?;
        shared.require_all_points(Step::Raw, time_ms.end)?;
        let mut seen = BTreeSet::new();
        let mut files: Files = snapshot.raw_pieces(&time_ms).into_iter().flat_map(|piece| piece.files).collect();
        files.retain(|file| seen.insert(file.id));
        prune(&mut files, &filter);
        shared.merge_cache.substitute(&mut files);
        sort_oldest_first(&mut files);
        let reader = FileReader { fills_cache: true, ..shared.bulk_reader() };
        let sources = Sources::<Point> { reader, files, lists: in_memory, filter, max_bytes: max_bytes / 2 };
        let horizons_ms = [shared.horizon_ms(Step::Raw, now_ms), shared.retention().host_horizon_ms(now_ms)];

        Ok(Box::new(move |visit| {
            // `a.b` and `a_b` have one name in PromQL, so the series of such metrics are held back and merged.
            let mut names = BTreeSet::new();
            let shared_names: BTreeSet<&Labels> = metrics.values().filter(|labels| !names.insert(*labels)).collect();
            let mut merged = BTreeMap::<Labels, Vec<Sample>>::new();
            let mut merged_bytes = 0;
            sources.merge()?.try_for_each(|series| {
                let Some(of_metric) = metrics.get(&series.metric) else { return Ok(()) };
                let horizon_ms = horizons_ms[usize::from(*series.metric.app == *HOST_APP)];
                let kept = series.points.into_iter().filter(|point| point.time_ms >= horizon_ms);
                let samples: Vec<_> = kept.map(|Point { time_ms, value }| Sample { time_ms, value }).collect();
                let labels = of_metric.with(HOST, &series.host);
                if samples.is_empty() {
                    return Ok(());
                } else if !shared_names.contains(of_metric) {
                    return visit(LabelledSeries { labels, samples });
                }
                merged_bytes += SERIES_BYTES + size_of_val(&*samples);
                merged.entry(labels).or_default().extend(samples);
                if merged_bytes > max_bytes / 2 { Err(Error::AnswerTooLarge(max_bytes)) } else { Ok(()) }
            })?;
            merged.into_iter().try_for_each(|(labels, mut samples)| {
                merge_repeats(&mut samples);
                visit(LabelledSeries { labels, samples })
            })
        }))
    }
}
