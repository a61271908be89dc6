//! Turns stored samples into values at steps: selectors, and the ranges that functions over time look at.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use promql_parser::label::MatchOp;
use promql_parser::parser::{AtModifier, Expr, Offset, SubqueryExpr, VectorSelector};
use samples::{Comparison, LabelledSeries, METRIC_NAME, Matcher, Sample, Selector};

use crate::error::{Error, Result};
use crate::evaluator::{Evaluator, Fold, unwrapped, wrong_type};
use crate::source::Part;
use crate::steps::{LOOK_BACK_MS, Steps, seconds};
use crate::vector::{ABSENT, Series, Vector, series_size};

/// A long query reads this much time at once, so that neither its open files nor one series' samples grow with it.
const SPAN_MS: i64 = 26 * 3_600_000;
const DEFAULT_SUBQUERY_STEP_MS: i64 = 60_000;
/// A time is refused beyond this many milliseconds from 1970, so that no sum of times overflows.
const MAX_TIME_MS: u128 = 1 << 52;

/// For each step, the time that a selector or a subquery looks at. It includes its end, and not its start.
#[derive(Clone, Copy)]
pub(crate) struct Windows {
    pub steps: Steps,
    pub range_ms: i64,
    at_ms: Option<i64>,
    offset_ms: i64,
}

/// Fills in the values of one series at some steps, from its samples. The slice is as long as the range of steps.
pub(crate) type Summarize<'f> = &'f (dyn Fn(&mut Vec<Sample>, &Windows, Range<usize>, &mut [f64]) + Sync);

impl Windows {
    pub fn end_ms(&self, step: usize) -> i64 {
        self.at_ms.unwrap_or_else(|| self.steps.time_ms(step)) - self.offset_ms
    }

    /// Sets the value of each step whose window has samples to what `summarize` makes of the step and of the places of
    /// those samples. A window never begins or ends before the one before it.
    #[inline]
    pub fn slide(
        &self,
        samples: &[Sample],
        steps: Range<usize>,
        values: &mut [f64],
        mut summarize: impl FnMut(usize, Range<usize>) -> Option<f64>,
    ) {
        let stride_ms = if self.at_ms.is_some() { 0 } else { self.steps.interval_ms };
        let (mut start, mut end, mut end_ms) = (0, 0, self.end_ms(steps.start));
        for (step, value) in steps.zip(values) {
            while end < samples.len() && samples[end].time_ms <= end_ms {
                end += 1;
            }
            while start < end && samples[start].time_ms <= end_ms - self.range_ms {
                start += 1;
            }
            if start < end {
                *value = summarize(step, start..end).unwrap_or(ABSENT);
            }
            end_ms += stride_ms;
        }
    }

    fn time_ms(&self, steps: &Range<usize>) -> Range<i64> {
        self.end_ms(steps.start) - self.range_ms + 1..self.end_ms(steps.end - 1) + 1
    }

    /// Divides the steps into those that are read together.
    fn spans(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let Steps { interval_ms, count, .. } = self.steps;
        let fitting = SPAN_MS.max(self.range_ms).checked_div(interval_ms).filter(|_| self.at_ms.is_none());
        let len = fitting.map_or(count, |fitting| fitting.unsigned_abs() as usize).max(1);
        (0..count).step_by(len).map(move |start| start..count.min(start + len))
    }
}

impl<'a> Evaluator<'a> {
    /// Evaluates an instant selector. With `gives_time`, each value is the time of its sample in seconds.
    pub fn fold_newest<S: Send>(
        &self,
        selector: &VectorSelector,
        steps: Steps,
        fold: &Fold<S>,
        gives_time: bool,
    ) -> Result<Vec<S>> {
        let windows = self.windows(steps, LOOK_BACK_MS, selector.at.as_ref(), selector.offset.as_ref())?;
        self.fold_selected(selector, windows, gives_time, fold, &|samples, windows, steps, values| {
            windows.slide(samples, steps, values, |_, window| {
                let newest = samples.get(window.end - 1).filter(|newest| !newest.is_stale())?;
                Some(if gives_time { seconds(newest.time_ms) } else { newest.value })
            });
        })
    }

    /// Evaluates a function over a range selector or a subquery. `summarize` gets no stale markers.
    pub fn fold_ranges<S: Send>(
        &self,
        expr: &Expr,
        steps: Steps,
        drops_name: bool,
        fold: &Fold<S>,
        summarize: Summarize,
    ) -> Result<Vec<S>> {
        match unwrapped(expr) {
            Expr::MatrixSelector(matrix) => {
                let selector = &matrix.vs;
                let windows = self.windows(steps, ms(matrix.range)?, selector.at.as_ref(), selector.offset.as_ref())?;
                self.fold_selected(selector, windows, drops_name, fold, &|samples, windows, steps, values| {
                    drop_markers(samples);
                    summarize(samples, windows, steps, values);
                })
            }
            Expr::Subquery(subquery) => {
                let (windows, inner_steps, inner) = self.subquery(subquery, steps)?;
                let mut state = (fold.begin)();
                for series in inner.drain() {
                    self.limits.check_time()?;
                    let mut values = vec![ABSENT; steps.count];
                    summarize(&mut series.samples(inner_steps).collect(), &windows, 0..steps.count, &mut values);
                    (fold.push)(&mut state, Series { values, drops_name: drops_name || series.drops_name, ..series })?;
                }
                Ok(vec![state])
            }
            other => Err(wrong_type(other)),
        }
    }

    /// Evaluates a range selector or a subquery that is the whole query.
    pub fn matrix(&self, expr: &Expr) -> Result<Vec<LabelledSeries>> {
        let steps = self.query_steps;
        let mut charge = self.limits.no_charge();
        let mut found = Vec::new();
        let mut keep = |mut series: LabelledSeries| {
            self.limits.check_time()?;
            drop_markers(&mut series.samples);
            charge.add(series_size(&series.labels, series.samples.capacity() * size_of::<Sample>()))?;
            found.extend(Some(series).filter(|series| !series.samples.is_empty()));
            Ok(())
        };
        match expr {
            Expr::MatrixSelector(matrix) => {
                let windows =
                    self.windows(steps, ms(matrix.range)?, matrix.vs.at.as_ref(), matrix.vs.offset.as_ref())?;
                let selector = selector_of(&matrix.vs, self.extra_matchers)?;
                let (parts, _charge) = self.select(&selector, windows.time_ms(&(0..1)))?;
                parts.into_iter().try_for_each(|part| part(&mut keep))?;
            }
            Expr::Subquery(subquery) => {
                let (_, inner_steps, inner) = self.subquery(subquery, steps)?;
                for series in inner.drain() {
                    let labels = if series.drops_name { series.labels.without_metric() } else { series.labels.clone() };
                    keep(LabelledSeries { labels, samples: series.samples(inner_steps).collect() })?;
                }
            }
            other => return Err(wrong_type(other)),
        }
        found.sort_by(|a, b| a.labels.cmp_by_pairs(&b.labels));
        Ok(found)
    }

    fn fold_selected<S: Send>(
        &self,
        selector: &VectorSelector,
        windows: Windows,
        drops_name: bool,
        fold: &Fold<S>,
        summarize: Summarize,
    ) -> Result<Vec<S>> {
        let selector = selector_of(selector, self.extra_matchers)?;
        let mut states = Vec::new();
        for span in windows.spans() {
            self.limits.check_time()?;
            let run = |part: Part, state: &mut S| {
                part(&mut |LabelledSeries { labels, mut samples }| {
                    self.limits.check_time()?;
                    let mut values = vec![ABSENT; windows.steps.count];
                    summarize(&mut samples, &windows, span.clone(), &mut values[span.clone()]);
                    (fold.push)(state, Series { labels, values, drops_name })
                })
            };
            let (parts, _charge) = self.select(&selector, windows.time_ms(&span))?;
            states.resize_with(states.len().max(parts.len()), fold.begin);
            std::thread::scope(|scope| {
                let mut work = parts.into_iter().zip(&mut states);
                let own = work.next();
                let others: Vec<_> = work.map(|(part, state)| scope.spawn(|| run(part, state))).collect();
                own.map_or(Ok(()), |(part, state)| run(part, state))?;
                others
                    .into_iter()
                    .try_for_each(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })?;
        }
        Ok(states)
    }

    /// The source gets half of the memory that is left, and what is made of its series gets the other half.
    fn select(&self, selector: &Selector, time_ms: Range<i64>) -> Result<(Vec<Part<'a>>, crate::limits::Charge<'a>)> {
        let max_bytes = self.limits.unused_bytes() / 2;
        let mut charge = self.limits.no_charge();
        charge.add(max_bytes)?;
        Ok((self.source.select(selector, time_ms, max_bytes)?, charge))
    }

    /// Evaluates the inner expression at the multiples of the subquery's step since 1970.
    fn subquery(&self, subquery: &SubqueryExpr, steps: Steps) -> Result<(Windows, Steps, Vector<'a>)> {
        let windows = self.windows(steps, ms(subquery.range)?, subquery.at.as_ref(), subquery.offset.as_ref())?;
        let interval_ms = subquery.step.map_or(Ok(DEFAULT_SUBQUERY_STEP_MS), ms)?;
        let time_ms = windows.time_ms(&(0..steps.count.max(1)));
        let first_ms = (time_ms.start + interval_ms - 1).div_euclid(interval_ms) * interval_ms;
        let inner_steps = Steps::range(first_ms, time_ms.end - 1, interval_ms);
        // Each level of the inner expression holds a few arrays of this length, which are not counted one by one.
        let mut charge = self.limits.no_charge();
        charge.add(inner_steps.count.saturating_mul(8 * size_of::<Sample>()))?;
        let inner =
            if inner_steps.count == 0 { Vector::new(self.limits) } else { self.vector(&subquery.expr, inner_steps)? };
        Ok((windows, inner_steps, inner))
    }

    fn windows(
        &self,
        steps: Steps,
        range_ms: i64,
        at: Option<&AtModifier>,
        offset: Option<&Offset>,
    ) -> Result<Windows> {
        let at_ms = match at {
            None => None,
            Some(AtModifier::Start) => Some(self.query_steps.start_ms),
            Some(AtModifier::End) => Some(self.query_steps.last_ms()),
            Some(AtModifier::At(time)) => Some(match time.duration_since(UNIX_EPOCH) {
                Ok(after) => ms(after)?,
                Err(before) => -ms(before.duration())?,
            }),
        };
        let offset_ms = match offset {
            None => 0,
            Some(Offset::Pos(back)) => ms(*back)?,
            Some(Offset::Neg(ahead)) => -ms(*ahead)?,
        };
        Ok(Windows { steps, range_ms, at_ms, offset_ms })
    }
}

pub(crate) fn selector_of(selector: &VectorSelector, extra_matchers: &[Matcher]) -> Result<Selector> {
    if !selector.matchers.or_matchers.is_empty() {
        return Err(Error::Invalid("PromQL has no `or` between the matchers of a selector".into()));
    }
    let mut matchers = extra_matchers.to_vec();
    matchers.extend(selector.name.iter().map(|name| Matcher::equal(METRIC_NAME, name)));
    for matcher in &selector.matchers.matchers {
        let (comparison, value) = match &matcher.op {
            MatchOp::Equal => (Comparison::Equal, &*matcher.value),
            MatchOp::NotEqual => (Comparison::NotEqual, &*matcher.value),
            // The parser has already rewritten what Go's patterns allow and Rust's do not.
            MatchOp::Re(pattern) => (Comparison::Matches, unanchored(pattern.as_str())),
            MatchOp::NotRe(pattern) => (Comparison::NotMatches, unanchored(pattern.as_str())),
        };
        matchers
            .push(Matcher::new(&matcher.name, comparison, value).map_err(|cause| Error::Invalid(cause.to_string()))?);
    }
    Ok(Selector::new(matchers))
}

fn unanchored(pattern: &str) -> &str {
    pattern.strip_prefix("^(?:").and_then(|pattern| pattern.strip_suffix(")$")).unwrap_or(pattern)
}

fn drop_markers(samples: &mut Vec<Sample>) {
    // This look has no branch, and so is quicker than `retain` where there is nothing to drop.
    if samples.iter().fold(false, |has_marker, sample| has_marker | sample.is_stale()) {
        samples.retain(|sample| !sample.is_stale());
    }
}

fn ms(duration: Duration) -> Result<i64> {
    match duration.as_millis() {
        ms @ ..MAX_TIME_MS => Ok(ms as i64),
        _ => Err(Error::Invalid("a time in the query is out of range".into())),
    }
}
