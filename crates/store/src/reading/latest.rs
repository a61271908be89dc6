//! Each series' newest point.
//!
//! Ambari asks for the same ones every few seconds, some of series that never existed. So what
//! the files hold is remembered for each metric that was asked for, and only new files are read.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use series::{LAST_TIME_MS, Metric, Name, Point, REACH_MS, Scope, Selection, Series, Step, Treatment};

use super::{Reader, range};
use crate::Error;
use crate::files::{Filter, SeriesFile};
use crate::holdings::Piece;
use crate::layout::Level;
use crate::stages::Shared;

/// A cluster's newest slices may be held back, so this much before them is searched.
const SEARCHED_MS: i64 = 3 * Step::FiveMinutes.ms();
/// Older files are read only for series that have been silent for this long.
const RECENT_MS: i64 = Step::Hour.ms();

/// By instance and host.
type Newest = BTreeMap<(Name, Name), Point>;

/// By app and name.
#[derive(Default)]
pub(crate) struct LatestValues(Mutex<HashMap<Metric, Remembered>>);

#[derive(Default)]
struct Remembered {
    newest: Newest,
    files: HashSet<u64>,
}

impl LatestValues {
    /// Blocks.
    pub fn select(&self, shared: &Arc<Shared>, selection: &Selection, now_ms: i64) -> Result<Vec<Series>, Error> {
        let horizon_ms = shared.read().archived.terms.horizon_ms(Step::Raw, now_ms);
        let hosts = if let Scope::Hosts(hosts) = &selection.scope { Some(hosts) } else { None };
        let members = match &selection.scope {
            Scope::Cluster(app) if !app.is_empty() => Some(Metric::presence(app, &Name::default())),
            _ => None,
        };
        let filter = Filter::new(selection.metrics.iter().chain(&members), hosts.cloned(), horizon_ms..LAST_TIME_MS);
        let reader = Reader::new(shared, &filter, now_ms)?;
        let since = |since_ms| {
            let mut by_name = self.of_files(&reader, &filter, since_ms)?;
            for series in reader.recent.iter().flatten() {
                note(by_name.entry(name_of(&series.metric)).or_default(), series, series.points.iter().copied());
            }
            Ok::<_, Error>(by_name)
        };
        let mut by_name = since(now_ms - RECENT_MS)?;
        let is_recent = |metric| is_recent(shared, &by_name, metric, hosts, now_ms);
        if !selection.metrics.iter().chain(&members).all(is_recent) {
            by_name = since(i64::MIN)?;
        }

        let mut found = Vec::new();
        let mut searches = Vec::new();
        let last_member =
            members.and_then(|presence| by_name.get(&presence)?.values().map(|point| point.time_ms).max());
        let last_membership_ms = last_member.map_or(LAST_TIME_MS, |last_ms| last_ms + REACH_MS);
        // Roll-ups lack transient metrics, so their latest values would come and go.
        let is_lasting = |metric: &&Metric| shared.read_catalog().directory().treatment(metric) != Treatment::Transient;
        for metric in selection.metrics.iter().filter(is_lasting) {
            let newest = by_name.get(&name_of(metric)).into_iter().flatten().filter(|((instance, _), point)| {
                point.time_ms >= horizon_ms
                    && (*instance == metric.instance || hosts.is_none() && metric.instance.is_empty())
            });
            if hosts.is_some() {
                let series = |((_, host), point): (&(Name, Name), &Point)| Series {
                    metric: metric.clone(),
                    host: host.clone(),
                    points: vec![*point],
                };
                found.extend(newest.map(series));
            } else {
                let times: Vec<i64> = newest.map(|(_, point)| point.time_ms.min(last_membership_ms)).collect();
                searches.push((metric.clone(), ends_to_search(&times, now_ms)));
            }
        }
        found.extend(newest_slices(shared, selection, searches, now_ms)?);
        if found.len() > selection.max_points { Err(Error::TooManyPoints(selection.max_points)) } else { Ok(found) }
    }

    fn of_files(&self, reader: &Reader, filter: &Filter, since_ms: i64) -> Result<HashMap<Metric, Newest>, Error> {
        let names: Vec<Metric> = filter.names().map(|(app, name)| Metric::new(app, name)).collect();
        let (mut files, mut due) = (BTreeMap::new(), BTreeSet::new());
        for Piece { step, time_ms, files: listed } in reader.holdings.pieces(Level::host(Step::Day), &filter.time_ms) {
            let last_ms = |file: &SeriesFile| file.last_ms().filter(|_| step == Step::Raw).unwrap_or(time_ms.end);
            due.extend(listed.iter().filter(|file| last_ms(file) >= since_ms).map(|file| file.id));
            files.extend(listed.into_iter().map(|file| (file.id, (step, file))));
        }
        let mut unread = Vec::new();
        for name in &names {
            let mut all = self.lock();
            let remembered = &mut all.entry(name.clone()).or_default().files;
            remembered.retain(|id| files.contains_key(id));
            unread.extend(due.iter().filter(|id| !remembered.contains(id)).map(|id| (*id, name)));
        }

        let (ids, lacking): (BTreeSet<u64>, BTreeSet<&Metric>) = unread.into_iter().unzip();
        let (all_times, mut read) = (0..LAST_TIME_MS, HashMap::<Metric, Newest>::new());
        let pieces = ids.iter().filter_map(|id| files.remove(id));
        let pieces = pieces.map(|(step, file)| Piece { step, time_ms: all_times.clone(), files: vec![file] }).collect();
        // Without the heads, which hold only the hosts of this query.
        let files_only = Reader::of_archive(&reader.shared, reader.now_ms);
        files_only.read(pieces, &Filter::new(lacking.iter().copied(), None, all_times.clone()), 0, |piece| {
            if piece.step == Step::Raw {
                let mut merge = piece.points()?;
                while let Some(series) = merge.next()? {
                    note(read.entry(name_of(&series.metric)).or_default(), &series, series.points.iter().copied());
                }
            } else {
                let mut merge = piece.buckets()?;
                while let Some(series) = merge.next()? {
                    note(
                        read.entry(name_of(&series.metric)).or_default(),
                        &series,
                        series.points.iter().map(|row| row.last),
                    );
                }
            }
            Ok(())
        })?;

        let mut all = self.lock();
        for name in lacking {
            let remembered = all.entry(name.clone()).or_default();
            remembered.files.extend(&ids);
            for (key, point) in read.remove(name).unwrap_or_default() {
                remembered.newest.entry(key).and_modify(|kept| *kept = kept.newer(point)).or_insert(point);
            }
        }
        let wanted = |name: Metric| {
            let newest = all.get(&name).into_iter().flat_map(|remembered| &remembered.newest);
            let newest =
                newest.filter(|((_, host), _)| filter.wants_host(host)).map(|(key, point)| (key.clone(), *point));
            (name.clone(), newest.collect())
        };
        Ok(names.into_iter().map(wanted).collect())
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Metric, Remembered>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether each series that is asked for, or with no `hosts` any, has a point that older files cannot beat.
fn is_recent(
    shared: &Shared,
    by_name: &HashMap<Metric, Newest>,
    metric: &Metric,
    hosts: Option<&BTreeSet<Name>>,
    now_ms: i64,
) -> bool {
    let Some(newest) = by_name.get(&name_of(metric)) else { return false };
    let is_recent = |point: &Point| (now_ms - RECENT_MS..=now_ms + Step::Minute.ms()).contains(&point.time_ms);
    let Some(hosts) = hosts else {
        let counts = |instance: &Name| metric.instance.is_empty() || *instance == metric.instance;
        return newest.iter().any(|((instance, _), point)| counts(instance) && is_recent(point));
    };
    let (catalog, app) = (shared.read_catalog(), (metric.app.clone(), metric.instance.clone()));
    let runs_app = |host: &&Name| catalog.directory().hosts.get(*host).is_some_and(|host| host.apps.contains(&app));
    hosts
        .iter()
        .filter(runs_app)
        .all(|host| newest.get(&(metric.instance.clone(), host.clone())).is_some_and(is_recent))
}

/// Where a cluster's newest slice may lie, given its hosts' newest times, with the best guess last.
/// A host whose clock runs ahead must not stand for the whole cluster, nor must one that is long gone.
fn ends_to_search(times: &[i64], now_ms: i64) -> Vec<i64> {
    let present_ms = now_ms + Step::Minute.ms();
    let newest = times.iter().copied().max();
    let newest_past = times.iter().copied().filter(|time| *time <= present_ms).max();
    let guesses = [newest, newest_past, newest.map(|time| time.min(present_ms))];
    let mut ends: Vec<i64> = guesses.into_iter().flatten().map(|time| Step::Minute.ceil(time + 1)).collect();
    ends.dedup();
    ends
}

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
            for series in range::select(shared, &slices, &(end_ms - SEARCHED_MS..end_ms), now_ms)? {
                found.insert(series.metric.clone(), series.with(Vec::from_iter(series.points.last().copied())));
            }
        }
    }
}

fn name_of(metric: &Metric) -> Metric {
    Metric { instance: Name::default(), ..metric.clone() }
}

fn note<R>(newest: &mut Newest, series: &Series<R>, points: impl Iterator<Item = Point>) {
    if let Some(point) = points.reduce(Point::newer) {
        let kept = newest.entry((series.metric.instance.clone(), series.host.clone())).or_insert(point);
        *kept = kept.newer(point);
    }
}
