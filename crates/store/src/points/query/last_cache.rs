//! Answers a selection of each series' newest point.
//!
//! Ambari asks for the same ones every few seconds, including series that never existed, which a search would look
//! for in every file. So for each metric that was asked for, this remembers the newest points in the files that it has
//! read, and reads only files that are new.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use series::{LAST_TIME_MS, Metric, Name, Point, SLICE_MARGIN_MS, Scope, Selection, Series, Step, Treatment};

use super::range::select_range;
use super::reader::Reader;
use crate::engine::files::SeriesFile;
use crate::error::Error;
use crate::points::filter::Filter;
use crate::points::level::Level;
use crate::points::manifest::Piece;
use crate::points::shared::Shared;

/// A cluster's newest slices are held back while hosts may still report, so a search goes back this far.
const SLICE_SEARCH_MS: i64 = 3 * Step::FiveMinutes.ms();
/// Files older than this are read only if a series has no newer point.
const RECENT_MS: i64 = Step::Hour.ms();

/// The newest points of one metric, by instance and host.
type NewestPoints = BTreeMap<(Name, Name), Point>;
/// The keys are metrics without an instance, because a read takes all instances of a metric together.
type ByMetric<T> = HashMap<Metric, T>;

#[derive(Default)]
pub(crate) struct LastCache(Mutex<ByMetric<Entry>>);

#[derive(Default)]
struct Entry {
    newest: NewestPoints,
    /// The ids of the files that `newest` covers.
    read_files: HashSet<u64>,
}

impl LastCache {
    pub fn select(&self, shared: &Arc<Shared>, selection: &Selection, now_ms: i64) -> Result<Vec<Series>, Error> {
        let horizon_ms = shared.horizon_ms(Step::Raw, now_ms);
        let (hosts, presence) = match &selection.scope {
            Scope::Hosts(hosts) => (Some(hosts), None),
            Scope::Cluster(app) => (None, (!app.is_empty()).then(|| Metric::presence(app, &Name::default()))),
        };
        let wanted_metrics = || selection.metrics.iter().chain(&presence);
        let filter = Filter::new(wanted_metrics(), hosts.cloned(), horizon_ms..LAST_TIME_MS);
        let reader = Reader::for_selection(shared, &filter, now_ms)?;
        let mut newest = self.newest_points(&reader, &filter, now_ms - RECENT_MS)?;
        if !wanted_metrics().all(|metric| has_recent_points(shared, &newest, metric, hosts, now_ms)) {
            newest = self.newest_points(&reader, &filter, i64::MIN)?;
        }

        // The combined series of an app's hosts ends soon after the last of them was present.
        let last_presence_ms =
            presence.and_then(|presence| newest.get(&presence)?.values().map(|point| point.time_ms).max());
        let cluster_end_ms = last_presence_ms.map_or(LAST_TIME_MS, |last_ms| last_ms + SLICE_MARGIN_MS);
        // Roll-ups lack transient metrics, so their newest points would come and go with compaction.
        let is_rolled_up = |metric: &&Metric| shared.catalog.read().index().treatment(metric) != Treatment::Transient;
        let mut found = Vec::new();
        let mut cluster_searches = Vec::new();
        for metric in selection.metrics.iter().filter(is_rolled_up) {
            let combines_instances = hosts.is_none() && metric.instance.is_empty();
            let points =
                newest.get(&without_instance(metric)).into_iter().flatten().filter(|((instance, _), point)| {
                    point.time_ms >= horizon_ms && (combines_instances || *instance == metric.instance)
                });
            if hosts.is_some() {
                for ((_, host), point) in points {
                    found.push(Series { metric: metric.clone(), host: host.clone(), points: vec![*point] });
                }
            } else {
                let times_ms: Vec<i64> = points.map(|(_, point)| point.time_ms.min(cluster_end_ms)).collect();
                cluster_searches.push((metric.clone(), search_ends(&times_ms, now_ms)));
            }
        }
        found.extend(newest_slices(shared, selection, cluster_searches, now_ms)?);
        if found.len() > selection.max_points { Err(Error::TooManyPoints(selection.max_points)) } else { Ok(found) }
    }

    /// Returns the newest wanted points in memory and in the files. Files that end before `since_ms` may be left out.
    fn newest_points(&self, reader: &Reader, filter: &Filter, since_ms: i64) -> Result<ByMetric<NewestPoints>, Error> {
        let metrics: Vec<Metric> = filter.names().map(|(app, name)| Metric::new(app, name)).collect();
        self.read_new_files(reader, filter, &metrics, since_ms)?;

        let mut newest = ByMetric::new();
        let cache = self.0.lock();
        for metric in metrics {
            let cached = cache.get(&metric).into_iter().flat_map(|entry| &entry.newest);
            let wanted = cached.filter(|((_, host), _)| filter.wants_host(host));
            let points: NewestPoints = wanted.map(|(key, point)| (key.clone(), *point)).collect();
            newest.insert(metric, points);
        }
        drop(cache);
        for series in reader.in_memory.iter().flatten() {
            keep_newest(&mut newest, series, series.points.iter().copied());
        }
        Ok(newest)
    }

    /// Makes the entries of `metrics` cover every file that reaches `since_ms`.
    fn read_new_files(&self, reader: &Reader, filter: &Filter, metrics: &[Metric], since_ms: i64) -> Result<(), Error> {
        // The coarsest files are enough, because each bucket of a roll-up has its last point.
        let mut files_by_id = BTreeMap::new();
        let mut needed_ids = BTreeSet::new();
        for Piece { step, time_ms, files } in reader.snapshot.pieces(Level::host(Step::Day), &filter.time_ms) {
            let end_ms = |file: &SeriesFile| file.last_ms().filter(|_| step == Step::Raw).unwrap_or(time_ms.end);
            needed_ids.extend(files.iter().filter(|file| end_ms(file) >= since_ms).map(|file| file.id));
            files_by_id.extend(files.into_iter().map(|file| (file.id, (step, file))));
        }
        let mut unread_ids = BTreeSet::<u64>::new();
        let mut outdated_metrics = BTreeSet::new();
        for metric in metrics {
            let mut cache = self.0.lock();
            let read_files = &mut cache.entry(metric.clone()).or_default().read_files;
            read_files.retain(|id| files_by_id.contains_key(id));
            for id in needed_ids.iter().filter(|id| !read_files.contains(id)) {
                unread_ids.insert(*id);
                outdated_metrics.insert(metric);
            }
        }

        let unread = unread_ids.iter().filter_map(|id| files_by_id.remove(id));
        let pieces = unread.map(|(step, file)| Piece { step, time_ms: 0..LAST_TIME_MS, files: vec![file] }).collect();
        let mut newest = newest_in_files(reader, pieces, &outdated_metrics)?;

        let mut cache = self.0.lock();
        for metric in outdated_metrics {
            let entry = cache.entry(metric.clone()).or_default();
            entry.read_files.extend(&unread_ids);
            for (key, point) in newest.remove(metric).unwrap_or_default() {
                entry.newest.entry(key).and_modify(|kept| *kept = kept.newer(point)).or_insert(point);
            }
        }
        Ok(())
    }
}

/// Reads the newest points of `metrics` for all hosts, since the cache must serve later queries too.
fn newest_in_files(
    reader: &Reader,
    pieces: Vec<Piece>,
    metrics: &BTreeSet<&Metric>,
) -> Result<ByMetric<NewestPoints>, Error> {
    // The points in memory are left out, because `reader` has copied them only for the hosts of its own query.
    let files_only = Reader::of_archive(&reader.shared, reader.now_ms);
    let filter = Filter::new(metrics.iter().copied(), None, 0..LAST_TIME_MS);
    let mut newest = ByMetric::new();
    files_only.read(pieces, &filter, 0, |piece| {
        if piece.step == Step::Raw {
            piece.points()?.try_for_each(|series| {
                keep_newest(&mut newest, &series, series.points.iter().copied());
                Ok(())
            })
        } else {
            piece.buckets()?.try_for_each(|series| {
                keep_newest(&mut newest, &series, series.points.iter().map(|bucket| bucket.last));
                Ok(())
            })
        }
    })?;
    Ok(newest)
}

/// Whether older files can be left unread for `metric`. That needs a recent point of each of the `hosts` that runs
/// the metric's app, or for a cluster's series, of any host.
fn has_recent_points(
    shared: &Shared,
    newest: &ByMetric<NewestPoints>,
    metric: &Metric,
    hosts: Option<&BTreeSet<Name>>,
    now_ms: i64,
) -> bool {
    let Some(newest) = newest.get(&without_instance(metric)) else { return false };
    let is_recent = |point: &Point| (now_ms - RECENT_MS..=now_ms + Step::Minute.ms()).contains(&point.time_ms);
    let Some(hosts) = hosts else {
        let is_wanted = |instance: &Name| metric.instance.is_empty() || *instance == metric.instance;
        return newest.iter().any(|((instance, _), point)| is_wanted(instance) && is_recent(point));
    };
    let catalog = shared.catalog.read();
    let app = (metric.app.clone(), metric.instance.clone());
    let runs_app = |host: &&Name| catalog.index().hosts.get(*host).is_some_and(|host| host.apps.contains(&app));
    let has_recent_point = |host: &Name| newest.get(&(metric.instance.clone(), host.clone())).is_some_and(is_recent);
    hosts.iter().filter(runs_app).all(has_recent_point)
}

/// Given the time of each host's newest point, returns the times before which to look for the cluster's newest slice.
/// The best guess comes last.
///
/// There are several because neither a host whose clock runs ahead, nor one that is long gone, may stand for the
/// whole cluster.
fn search_ends(times_ms: &[i64], now_ms: i64) -> Vec<i64> {
    let present_ms = now_ms + Step::Minute.ms();
    let newest = times_ms.iter().copied().max();
    let newest_in_past = times_ms.iter().copied().filter(|time_ms| *time_ms <= present_ms).max();
    let newest_or_present = newest.map(|time_ms| time_ms.min(present_ms));
    let guesses = [newest, newest_in_past, newest_or_present].into_iter().flatten();
    let mut ends: Vec<i64> = guesses.map(|time_ms| Step::Minute.ceil(time_ms + 1)).collect();
    ends.dedup();
    ends
}

/// Finds each metric's newest cluster slice, by trying its [`search_ends`] until one has a slice before it. Metrics
/// that try the same end share one query.
fn newest_slices(
    shared: &Arc<Shared>,
    selection: &Selection,
    mut searches: Vec<(Metric, Vec<i64>)>,
    now_ms: i64,
) -> Result<Vec<Series>, Error> {
    let mut found = BTreeMap::new();
    loop {
        let mut by_end = BTreeMap::<i64, BTreeSet<Metric>>::new();
        for (metric, ends) in searches.iter_mut().filter(|(metric, _)| !found.contains_key(metric)) {
            if let Some(end_ms) = ends.pop() {
                by_end.entry(end_ms).or_default().insert(metric.clone());
            }
        }
        if by_end.is_empty() {
            return Ok(found.into_values().collect());
        }
        for (end_ms, metrics) in by_end {
            let slices = Selection { metrics, step: Step::Slice, change: None, ..selection.clone() };
            for series in select_range(shared, &slices, &(end_ms - SLICE_SEARCH_MS..end_ms), now_ms)? {
                found.insert(series.metric.clone(), series.with(Vec::from_iter(series.points.last().copied())));
            }
        }
    }
}

fn without_instance(metric: &Metric) -> Metric {
    Metric { instance: Name::default(), ..metric.clone() }
}

/// Updates the newest point of `series` with `points`.
fn keep_newest<R>(newest: &mut ByMetric<NewestPoints>, series: &Series<R>, points: impl Iterator<Item = Point>) {
    let of_metric = newest.entry(without_instance(&series.metric)).or_default();
    if let Some(point) = points.reduce(Point::newer) {
        let kept = of_metric.entry((series.metric.instance.clone(), series.host.clone())).or_insert(point);
        *kept = kept.newer(point);
    }
}
