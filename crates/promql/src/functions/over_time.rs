//! The functions of a range of samples, such as `rate`.

use std::ops::Range;

use samples::Sample;

use crate::math::{Mean, Sum, Variance, quantile};
use crate::selectors::Windows;
use crate::steps::seconds;

/// One series, and where a function looks at it.
pub(super) struct Input<'a> {
    pub samples: &'a [Sample],
    pub windows: &'a Windows,
    pub steps: Range<usize>,
    /// The function's scalar argument at each step, if it has one.
    pub parameters: &'a [f64],
}

/// Fills in a value for each of the input's steps. It takes a whole series, so that its loop over the steps is compiled
/// together with its arithmetic.
pub(super) type OverTime = fn(&Input, &mut [f64]);

pub(super) fn over_time(name: &str) -> Option<OverTime> {
    Some(match name {
        "avg_over_time" => |input, out| input.each(out, |samples| Some(fold(samples, Mean::add).mean())),
        "changes" => |input, out| input.each(out, |samples| count_pairs(samples, has_changed)),
        "count_over_time" => |input, out| input.each(out, |samples| Some(samples.len() as f64)),
        "delta" => |input, out| extrapolate(input, out, false, 1.0),
        "deriv" => |input, out| input.each(out, |samples| Some(regression(samples, samples[0].time_ms)?.0)),
        "first_over_time" => |input, out| input.each(out, |samples| values(samples).next()),
        "idelta" => |input, out| input.each(out, |samples| samples.last_chunk().map(|[a, b]| b.value - a.value)),
        "increase" => |input, out| extrapolate(input, out, true, 1.0),
        "irate" => |input, out| input.each(out, last_rate),
        "last_over_time" => |input, out| input.each(out, |samples| values(samples).next_back()),
        "max_over_time" => |input, out| extreme(input, out, f64::ge),
        "min_over_time" => |input, out| extreme(input, out, f64::le),
        "predict_linear" => predict_linear,
        "present_over_time" => |input, out| input.each(out, |_| Some(1.0)),
        "quantile_over_time" => quantile_over_time,
        "rate" => |input, out| extrapolate(input, out, true, seconds(input.windows.range_ms)),
        "resets" => |input, out| input.each(out, |samples| count_pairs(samples, |before, after| after < before)),
        "stddev_over_time" => {
            |input, out| input.each(out, |samples| Some(fold(samples, Variance::add).variance().sqrt()))
        }
        "stdvar_over_time" => |input, out| input.each(out, |samples| Some(fold(samples, Variance::add).variance())),
        "sum_over_time" => |input, out| input.each(out, |samples| Some(Sum::of(values(samples)))),
        _ => return None,
    })
}

impl Input<'_> {
    fn each(&self, out: &mut [f64], summarize: impl Fn(&[Sample]) -> Option<f64>) {
        self.each_step(out, |_, samples| summarize(samples));
    }

    fn each_step(&self, out: &mut [f64], mut summarize: impl FnMut(usize, &[Sample]) -> Option<f64>) {
        self.windows
            .slide(self.samples, self.steps.clone(), out, |step, window| summarize(step, &self.samples[window]));
    }
}

fn values(samples: &[Sample]) -> impl DoubleEndedIterator<Item = f64> + Clone {
    samples.iter().map(|sample| sample.value)
}

fn fold<A: Default>(samples: &[Sample], add: impl Fn(&mut A, f64)) -> A {
    let mut state = A::default();
    values(samples).for_each(|value| add(&mut state, value));
    state
}

#[expect(clippy::unnecessary_wraps, reason = "it is passed where a function may give nothing")]
fn count_pairs(samples: &[Sample], counts: impl Fn(f64, f64) -> bool) -> Option<f64> {
    Some(samples.windows(2).filter(|pair| counts(pair[0].value, pair[1].value)).count() as f64)
}

#[expect(clippy::float_cmp, reason = "any difference is a change")]
fn has_changed(before: f64, after: f64) -> bool {
    before != after && !(before.is_nan() && after.is_nan())
}

/// The highest or the lowest value of each window. Any number beats NaN. While the best sample stays within the window,
/// only those that enter are looked at.
fn extreme(input: &Input, out: &mut [f64], is_as_good: impl Fn(&f64, &f64) -> bool) {
    let (samples, mut best, mut seen) = (input.samples, 0, 0);
    input.windows.slide(samples, input.steps.clone(), out, |_, window| {
        if best < window.start {
            (best, seen) = (window.start, window.start);
        }
        for next in seen..window.end {
            if is_as_good(&samples[next].value, &samples[best].value) || samples[best].value.is_nan() {
                best = next;
            }
        }
        seen = window.end;
        Some(samples[best].value)
    });
}

fn last_rate(samples: &[Sample]) -> Option<f64> {
    let [before, after] = samples.last_chunk()?;
    let growth = if after.value < before.value { after.value } else { after.value - before.value };
    Some(growth / seconds(after.time_ms - before.time_ms))
}

/// The change within each window, extended to the window's ends and divided by `unit`.
fn extrapolate(input: &Input, out: &mut [f64], is_counter: bool, unit: f64) {
    let is_reset = |pair: &&[Sample]| pair[1].value < pair[0].value;
    // Few counters are ever reset, and one look at the whole series then spares a search of each window.
    let has_resets = is_counter && input.samples.windows(2).any(|pair| is_reset(&pair));
    // With regular scrapes one window is like the last, and its divisions need not be done again.
    let (mut last_shape, mut reach) = ([0; 4], Reach::default());
    input.each_step(out, |step, samples| {
        let [first, .., last] = samples else { return None };
        let mut change = last.value - first.value;
        if has_resets {
            samples.windows(2).filter(is_reset).for_each(|pair| change += pair[0].value);
        }
        let end_ms = input.windows.end_ms(step);
        let before_ms = first.time_ms - (end_ms - input.windows.range_ms);
        let shape =
            [before_ms, last.time_ms - first.time_ms, end_ms - last.time_ms, samples.len().cast_signed() as i64];
        if shape != last_shape {
            (last_shape, reach) = (shape, Reach::new(shape, unit));
        }
        // A counter was never below zero. The last test only spares a division where that cannot matter.
        if is_counter
            && change > 0.0
            && first.value >= 0.0
            && first.value * reach.covered_s <= 2.0 * change * reach.before_s
        {
            return Some(
                change * reach.factor_with(reach.before_s.min(reach.covered_s * (first.value / change)), unit),
            );
        }
        Some(change * reach.factor)
    });
}

/// The seconds that the samples of a window cover, and those by which they are extended on each side.
#[derive(Default)]
struct Reach {
    before_s: f64,
    covered_s: f64,
    after_s: f64,
    factor: f64,
}

impl Reach {
    fn new([before_ms, covered_ms, after_ms, count]: [i64; 4], unit: f64) -> Self {
        let covered_s = seconds(covered_ms);
        let interval_s = covered_s / (count - 1) as f64;
        // A series that ends well before an end of the window is taken to last for half an interval more.
        let extend = |gap_ms| if seconds(gap_ms) >= interval_s * 1.1 { interval_s / 2.0 } else { seconds(gap_ms) };
        let reach = Self { before_s: extend(before_ms), covered_s, after_s: extend(after_ms), factor: 0.0 };
        Self { factor: reach.factor_with(reach.before_s, unit), ..reach }
    }

    fn factor_with(&self, before_s: f64, unit: f64) -> f64 {
        (self.covered_s + before_s + self.after_s) / self.covered_s / unit
    }
}

fn predict_linear(input: &Input, out: &mut [f64]) {
    input.each_step(out, |step, samples| {
        let (slope, now) = regression(samples, input.windows.steps.time_ms(step))?;
        Some(slope * input.parameters[step] + now)
    });
}

fn quantile_over_time(input: &Input, out: &mut [f64]) {
    input.each_step(out, |step, samples| {
        Some(quantile(input.parameters[step], &mut values(samples).collect::<Vec<_>>()))
    });
}

/// The slope per second of the line of least squares, and its value at `origin_ms`.
#[expect(clippy::float_cmp, reason = "only a series that never changes has a slope of exactly zero")]
fn regression(samples: &[Sample], origin_ms: i64) -> Option<(f64, f64)> {
    let [first, _, ..] = samples else { return None };
    if values(samples).all(|value| value == first.value) {
        return Some(if first.value.is_infinite() { (f64::NAN, f64::NAN) } else { (0.0, first.value) });
    }
    let sum = |term: fn(f64, f64) -> f64| {
        Sum::of(samples.iter().map(|sample| term(seconds(sample.time_ms - origin_ms), sample.value)))
    };
    let count = samples.len() as f64;
    let (times, values) = (sum(|time, _| time), sum(|_, value| value));
    let covariance = sum(|time, value| time * value) - times * values / count;
    let slope = covariance / (sum(|time, _| time * time) - times * times / count);
    Some((slope, values / count - slope * times / count))
}
