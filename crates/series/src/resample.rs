//! Aligns a host's points to fixed steps, so that they can be added to those of other hosts.

use crate::bucket::{Statistic, summarize};
use crate::point::Point;
use crate::step::Step;

/// The longest gap that is filled. Senders sample at least once a minute, so a longer silence is an outage.
const MAX_FILLED_GAP_MS: i64 = 120_000;
/// How long a point may be on its way. Hadoop's sinks deliver one up to two minutes late.
pub(crate) const MAX_DELIVERY_DELAY_MS: i64 = 180_000;

/// Returns the mean of the points in each interval of `step_ms`, at the interval's start.
///
/// With `fill_gaps`, short gaps are filled by linear interpolation. Without that, a sum over hosts would dip in every
/// interval in which one host happened to have no point.
pub fn step_means(points: &[Point], step_ms: i64, fill_gaps: bool) -> Vec<Point> {
    let mut means: Vec<Point> = Vec::new();
    for next in summarize(points, step_ms).iter().map(|bucket| bucket.point(Statistic::Mean)) {
        if fill_gaps
            && let Some(&last) = means.last()
            && next.time_ms - last.time_ms <= MAX_FILLED_GAP_MS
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

/// Returns the start of the last interval of `points`, if another point of that interval is probably still to come.
///
/// A counter's mean in such an interval is too low, and so is a rate that is computed from that mean.
pub fn unfinished_step(points: &[Point], step: Step, now_ms: i64) -> Option<i64> {
    let [previous_ms, last_ms] = points.last_chunk()?.map(|point| point.time_ms);
    let start_ms = step.floor(last_ms);
    let is_recent = start_ms > now_ms - MAX_DELIVERY_DELAY_MS;
    let expected_next_ms = last_ms + (last_ms - previous_ms);
    (is_recent && step.floor(expected_next_ms) == start_ms).then_some(start_ms)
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
            assert_eq!(step_means(&points(sent), 30_000, true), points(expected));
        }
        assert_eq!(step_means(&points(&[(5, 1.0), (95, 4.0)]), 30_000, false).len(), 2);
    }
}
