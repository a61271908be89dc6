//! Combining hosts into cluster series.

use std::collections::{BTreeMap, HashMap};

use crate::{Bucket, HOST_APP, Metric, Name, Point, Series, Statistic, Step, summarize};

/// How far from a slice the points that bear on it can lie.
pub const REACH_MS: i64 = Step::FiveMinutes.ms();
/// Senders sample at least once a minute. A longer silence than this is an outage, and stays a gap.
const LONGEST_FILLED_MS: i64 = 120_000;
/// Hadoop's sinks deliver a point up to two minutes late.
const LONGEST_DELIVERY_MS: i64 = 180_000;

/// The mean of each stretch of `step_ms`, at its start. With `fills`, short gaps between real
/// points are bridged by a straight line, which keeps a sum over hosts steady.
pub fn stretch_means(points: &[Point], step_ms: i64, fills: bool) -> Vec<Point> {
    let mut means: Vec<Point> = Vec::new();
    for next in summarize(points, step_ms).iter().map(|bucket| bucket.point(Statistic::Mean)) {
        if let Some(last) =
            means.last().copied().filter(|last| fills && next.time_ms - last.time_ms <= LONGEST_FILLED_MS)
        {
            let steps = (next.time_ms - last.time_ms) / step_ms;
            means.extend((1..steps).map(|step| Point {
                time_ms: last.time_ms + step * step_ms,
                value: last.value + (next.value - last.value) * step as f64 / steps as f64,
            }));
        }
        means.push(next);
    }
    means
}

/// The start of the last stretch of `points`, if a point of it is probably still on its way. A
/// counter's mean in it is too low, and so would its rate be.
pub fn unfinished_stretch(points: &[Point], step: Step, now_ms: i64) -> Option<i64> {
    let [before, last] = points.last_chunk()?.map(|point| point.time_ms);
    let start_ms = step.floor(last);
    (start_ms > now_ms - LONGEST_DELIVERY_MS && step.floor(2 * last - before) == start_ms).then_some(start_ms)
}

/// Adds up hosts' values that share their times.
///
/// A result's `host` is empty where all hosts count. For a `HOST` metric there are also results
/// whose `host` names an app, over just the hosts that ran it. A result with no instance covers all instances.
pub struct Combiner {
    /// A host runs an app for this long before and after it has reported for it.
    membership_ms: i64,
    now_ms: i64,
    /// When each host reported for each app.
    presence: HashMap<Name, BTreeMap<Name, Vec<i64>>>,
    groups: BTreeMap<(Metric, Name), Group>,
}

#[derive(Default)]
struct Group {
    by_time: BTreeMap<i64, Bucket>,
    /// By host and instance. Later times lack points that are still on their way, and would show a false dip.
    settled_until_ms: HashMap<(Name, Name), i64>,
}

impl Combiner {
    /// For values that are `step` apart.
    pub fn new(step: Step, now_ms: i64) -> Self {
        let membership_ms = if step == Step::Slice { REACH_MS } else { 0 };
        Self { membership_ms, now_ms, presence: HashMap::new(), groups: BTreeMap::new() }
    }

    /// Takes in a host's series. The series of [`Metric::presence`] must come before `HOST`'s.
    pub fn meet(&mut self, series: &Series) {
        if series.metric.is_presence() && series.metric.instance.is_empty() {
            let times = series.points.iter().map(|point| point.time_ms).collect();
            self.presence.entry(series.host.clone()).or_default().insert(series.metric.name.clone(), times);
        }
    }

    /// Adds the `values` that were computed from a host's `series`.
    pub fn add(&mut self, series: &Series, values: &[Point]) {
        self.add_until(series, values, series.points.last().map(|last| last.time_ms));
    }

    /// As [`Self::add`], for rates and differences, which need whole slices.
    pub fn add_changes(&mut self, series: &Series, changes: &[Point]) {
        match unfinished_stretch(&series.points, Step::Slice, self.now_ms) {
            Some(start_ms) => self.add_until(series, changes, Some(start_ms - 1)),
            None => self.add(series, changes),
        }
    }

    fn add_until(&mut self, Series { metric, host, .. }: &Series, values: &[Point], last_ms: Option<i64>) {
        let sender = (host.clone(), metric.instance.clone());
        let awaited_after = last_ms
            .filter(|last| self.membership_ms > 0 && Step::Slice.floor(*last) > self.now_ms - LONGEST_DELIVERY_MS);
        let apps = self
            .presence
            .get(host)
            .into_iter()
            .flatten()
            .filter(|(app, _)| *metric.app == *HOST_APP && ***app != *HOST_APP);
        let all_instances = (!metric.instance.is_empty() && !metric.is_presence())
            .then(|| Metric { instance: Name::default(), ..metric.clone() });

        for app in [None].into_iter().chain(apps.map(Some)) {
            let counts_at = |time_ms: i64| {
                app.is_none_or(|(_, times)| {
                    let next = times.get(times.partition_point(|time| *time < time_ms - self.membership_ms));
                    next.is_some_and(|time| *time <= time_ms + self.membership_ms)
                })
            };
            for metric in all_instances.iter().chain([metric]) {
                let hosts_of = app.map(|(name, _)| name.clone()).unwrap_or_default();
                let group = self.groups.entry((metric.clone(), hosts_of)).or_default();
                for value in values.iter().filter(|value| counts_at(value.time_ms)) {
                    let bucket = Bucket::of(*value);
                    group.by_time.entry(value.time_ms).and_modify(|sum| sum.absorb(&bucket)).or_insert(bucket);
                }
                // A series may come in pieces, and only its last one tells.
                match awaited_after.filter(|last| counts_at(Step::Slice.floor(*last))) {
                    Some(last) => group.settled_until_ms.insert(sender.clone(), last),
                    None => group.settled_until_ms.remove(&sender),
                };
            }
        }
    }

    /// Whether `metric` can add to what [`Self::take`] would return now.
    pub fn is_at(&self, metric: &Metric) -> bool {
        self.groups.keys().next().is_some_and(|(first, _)| first.app == metric.app && first.name == metric.name)
    }

    /// The results so far, in the order of their names.
    pub fn take(&mut self) -> impl Iterator<Item = Series<Bucket>> + use<> {
        std::mem::take(&mut self.groups).into_iter().map(|((metric, host), group)| {
            let settled = group.by_time.range(..=group.settled_until_ms.into_values().min().unwrap_or(i64::MAX));
            let finish = |bucket: &Bucket| {
                // Of a presence, the one value of interest is how many hosts there are.
                let bucket = if metric.is_presence() { Bucket::of(bucket.point(Statistic::Sum)) } else { *bucket };
                Bucket { slices: 1, ..bucket }
            };
            Series { points: settled.map(|(_, bucket)| finish(bucket)).collect(), metric, host }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn points(pairs: &[(i64, f64)]) -> Vec<Point> {
        pairs.iter().map(|&(second, value)| Point { time_ms: second * 1000, value }).collect()
    }

    #[test]
    fn a_slice_is_the_mean_of_all_its_points_and_only_short_gaps_are_filled() {
        for (sent, expected) in [
            (&[(5, 10.0), (95, 40.0)][..], &[(0, 10.0), (30, 20.0), (60, 30.0), (90, 40.0)][..]),
            (&[(0, 0.0), (10, 0.0), (20, 9.0)], &[(0, 3.0)]),
            (&[(0, 1.0), (30, -4.0), (40, 10.0)], &[(0, 1.0), (30, 3.0)]),
            (&[(0, 1.0), (150, 7.0)], &[(0, 1.0), (150, 7.0)]),
        ] {
            assert_eq!(stretch_means(&points(sent), 30_000, true), points(expected));
        }
        assert_eq!(stretch_means(&points(&[(5, 1.0), (95, 4.0)]), 30_000, false).len(), 2);
    }

    #[test]
    fn a_total_waits_for_a_host_whose_points_are_on_their_way() {
        let totals = |now_s: i64| {
            let mut combiner = Combiner::new(Step::Slice, now_s * 1000);
            for (host, sent) in [("prompt", &[(0, 1.0), (30, 1.0), (60, 1.0)][..]), ("late", &[(0, 1.0)])] {
                let series = Series { metric: Metric::new("a", "m"), host: host.into(), points: points(sent) };
                combiner.add(&series, &series.points);
            }
            combiner.take().flat_map(|series| series.points).map(|bucket| bucket.count).collect::<Vec<_>>()
        };
        assert_eq!(totals(179), [2]);
        assert_eq!(totals(180), [2, 1, 1]);
    }

    #[test]
    fn changes_wait_for_a_whole_slice_of_the_last_piece() {
        let times = |last_piece: &[(i64, f64)]| {
            let mut combiner = Combiner::new(Step::Slice, 100_000);
            for sent in [&[(0, 1.0), (10, 1.0), (20, 1.0)][..], last_piece] {
                let series = Series { metric: Metric::new("a", "m"), host: "h".into(), points: points(sent) };
                combiner.add_changes(&series, &stretch_means(&series.points, 30_000, true));
            }
            combiner.take().flat_map(|series| series.points).map(|bucket| bucket.start_ms / 1000).collect::<Vec<_>>()
        };
        assert_eq!(times(&[(40, 1.0), (50, 1.0), (60, 1.0)]), [0, 30]);
        assert_eq!(times(&[(50, 1.0), (70, 1.0), (80, 1.0)]), [0, 30, 60]);
    }
}
