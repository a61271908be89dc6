//! From the series of a plan's selections to the reply: names, stamps, topN, and folding into one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use series::{Bucket, Metric, Name, Point, Scope, Selection, Series, Statistic, Step, stretch_means};

use super::plan::{Reading, stamp_offset_ms};
use super::{Plan, Top, name_of};
use crate::lookup::LIVE_HOSTS;
use crate::reply::series_reply;

/// Raw points of different hosts are joined at the sinks' sampling period.
const JOINING_STEP_MS: i64 = 10_000;

struct Entry {
    series: Series,
    is_raw: bool,
    is_summed: bool,
}

impl Plan {
    /// What to read.
    pub fn selections(&self) -> impl Iterator<Item = &Selection> {
        self.parts.iter().map(|(_, selection)| selection)
    }

    /// The body of the reply, given the series of each selection.
    pub fn reply(&self, found: Vec<Vec<Series>>) -> Vec<u8> {
        let parts = self.parts.iter().zip(found);
        let mut entries: Vec<Entry> = parts
            .flat_map(|((reading, selection), series)| {
                series.into_iter().map(|series| entry(series, reading, selection))
            })
            .collect();
        if let Some(instance) = &self.preferred_instance {
            prefer(&mut entries, instance);
        }
        if let Some(top) = self.top {
            rank(&mut entries, top);
        }
        entries.sort_by(|a, b| a.series.names().cmp(&b.series.names()));
        let series = match self.fold.filter(|_| !entries.is_empty()) {
            Some(statistic) => vec![fold(&entries, statistic, self.time_ms.as_ref())],
            None => entries.into_iter().map(|entry| entry.series).collect(),
        };
        series_reply(&series, self.fold.is_some())
    }
}

fn entry(Series { metric, host, mut points }: Series, reading: &Reading, selection: &Selection) -> Entry {
    let (app, name, host) = match &selection.scope {
        _ if metric.is_presence() => (metric.name, LIVE_HOSTS.into(), host),
        Scope::Cluster(app) if !app.is_empty() => (host, metric.name, Name::default()),
        _ => (metric.app, metric.name, host),
    };
    if selection.time_ms.is_none() && selection.change.is_some() {
        points.clear();
    }
    points.iter_mut().for_each(|point| point.time_ms += stamp_offset_ms(selection.step));
    let metric =
        Metric { app, name: format!("{name}{}", reading.functions.suffix()).into(), instance: metric.instance };
    Entry { series: Series { metric, host, points }, is_raw: selection.step == Step::Raw, is_summed: reading.is_summed }
}

/// Drops the other instances of each metric and host that has points of `instance`.
fn prefer(entries: &mut Vec<Entry>, instance: &Name) {
    if entries.iter().all(|entry| entry.series.metric.instance == *instance) {
        return;
    }
    let key = |series: &Series| (series.metric.app.clone(), series.metric.name.clone(), series.host.clone());
    let is_preferred = |series: &Series| series.metric.instance == *instance;
    let all = entries.iter().map(|entry| &entry.series);
    let answered: BTreeSet<_> =
        all.filter(|series| is_preferred(series) && !series.points.is_empty()).map(key).collect();
    entries.retain(|entry| is_preferred(&entry.series) || !answered.contains(&key(&entry.series)));
}

/// By the values that would be returned, so that a rate is ranked as a rate.
fn rank(entries: &mut Vec<Entry>, Top { count, by, is_bottom }: Top) {
    let score = |entry: &Entry| Some(summary(entry.series.points.iter().copied())?.point(by).value);
    let mut scored: Vec<_> = entries.drain(..).filter_map(|entry| Some((score(&entry)?, entry))).collect();
    scored.sort_by(|(a, _), (b, _)| if is_bottom { a.total_cmp(b) } else { b.total_cmp(a) });
    entries.extend(scored.into_iter().take(count).map(|(_, entry)| entry));
}

fn fold(entries: &[Entry], statistic: Statistic, time_ms: Option<&Range<i64>>) -> Series {
    let joined = |part: usize| {
        let names: BTreeSet<&str> = entries.iter().map(|entry| entry.series.names()[part]).collect();
        names.into_iter().filter(|name| !name.is_empty()).collect::<Vec<_>>().join(",")
    };
    let name = format!("{}({})", name_of(statistic).to_uppercase(), joined(1));
    let all_points = || entries.iter().flat_map(|entry| entry.series.points.iter().copied());
    let points = match time_ms {
        None => {
            Vec::from_iter(summary(all_points()).map(|all| Point { time_ms: all.last.time_ms, ..all.point(statistic) }))
        }
        Some(time_ms) => aligned(entries, time_ms)
            .into_values()
            .filter_map(|values| Some(summary(values.into_iter())?.point(statistic)))
            .collect(),
    };
    Series {
        metric: Metric { app: joined(0).into(), name: name.into(), instance: joined(2).into() },
        host: joined(3).into(),
        points,
    }
}

/// The values at each time. Raw series whose times differ are put on a common step first.
fn aligned(entries: &[Entry], time_ms: &Range<i64>) -> BTreeMap<i64, Vec<Point>> {
    let times = |entry: &Entry| entry.series.points.iter().map(|point| point.time_ms).collect::<Vec<_>>();
    let needs_step = entries.windows(2).any(|pair| times(&pair[0]) != times(&pair[1]));
    let on_step = |entry: &Entry, fills: bool| {
        let points = &entry.series.points;
        if !(needs_step && entry.is_raw) {
            return points.clone();
        }
        // A step that the range cuts lacks some of the series, and would show a false dip.
        let is_whole = |step: &Point| step.time_ms >= time_ms.start && step.time_ms + JOINING_STEP_MS <= time_ms.end;
        stretch_means(points, JOINING_STEP_MS, fills).into_iter().filter(is_whole).collect()
    };
    // A filled value joins real ones, and makes no time of its own.
    let real = entries.iter().flat_map(|entry| on_step(entry, false));
    let mut by_time: BTreeMap<i64, Vec<Point>> = real.map(|point| (point.time_ms, Vec::new())).collect();
    for point in entries.iter().flat_map(|entry| on_step(entry, !entry.is_summed)) {
        by_time.entry(point.time_ms).and_modify(|values| values.push(point));
    }
    by_time
}

fn summary(points: impl Iterator<Item = Point>) -> Option<Bucket> {
    points.map(Bucket::of).reduce(|mut all, next| {
        all.absorb(&next);
        all
    })
}
