//! Evaluates the call of a function.

use promql_parser::parser::{Call, Expr};
use samples::Labels;

use super::histogram::{bucket_fraction, bucket_quantile};
use super::labels::labels_of_absent;
use super::of_value::{clamp, of_time, of_value};
use super::over_time::{Input, OverTime, over_time};
use crate::error::{Error, Result};
use crate::evaluator::{Evaluator, Fold, unwrapped};
use crate::math::{ascending, descending};
use crate::steps::{Steps, seconds};
use crate::vector::{ABSENT, Series, is_present};

/// The functions that this file handles by name.
const SPECIAL: [&str; 17] = [
    "absent",
    "absent_over_time",
    "clamp",
    "clamp_max",
    "clamp_min",
    "histogram_fraction",
    "histogram_quantile",
    "label_join",
    "label_replace",
    "pi",
    "round",
    "scalar",
    "sort",
    "sort_desc",
    "time",
    "timestamp",
    "vector",
];
/// These look only at native histograms. None is ever stored, so they find nothing.
const OF_NATIVE_HISTOGRAMS: [&str; 5] =
    ["histogram_avg", "histogram_count", "histogram_stddev", "histogram_stdvar", "histogram_sum"];

pub(crate) fn exists(name: &str) -> bool {
    SPECIAL.contains(&name)
        || OF_NATIVE_HISTOGRAMS.contains(&name)
        || of_value(name).or(of_time(name)).is_some()
        || over_time(name).is_some()
}

impl Evaluator<'_> {
    pub fn fold_call<S: Send>(&self, call: &Call, steps: Steps, fold: &Fold<S>) -> Result<Vec<S>> {
        let name = call.func.name;
        let arguments: Vec<&Expr> = call.args.args.iter().map(|argument| unwrapped(argument)).collect();
        let scalar = |expr| self.scalar(expr, steps);
        let only = |labels, values| fold.over([Series { labels, values, drops_name: false }]);
        let times_s = || steps.times_ms().map(seconds);
        if let Some(function) = over_time(name) {
            return self.fold_over_time(function, name, &arguments, steps, fold);
        }
        if let Some(function) = of_value(name).or(of_time(name)) {
            return match arguments[..] {
                [vector] => self.fold_values(vector, steps, fold, |_, value| Some(function(value))),
                _ => only(Labels::default(), times_s().map(function).collect()),
            };
        }
        match (name, &arguments[..]) {
            ("vector", [value]) => only(Labels::default(), scalar(value)?),
            ("timestamp", [Expr::VectorSelector(selector)]) => self.fold_newest(selector, steps, fold, true),
            ("timestamp", [vector]) => {
                self.fold_values(vector, steps, fold, |step, _| Some(seconds(steps.time_ms(step))))
            }
            ("round", [vector, unit @ ..]) => {
                let units = unit.first().map_or_else(|| Ok(vec![1.0; steps.count]), |unit| scalar(unit))?;
                self.fold_values(vector, steps, fold, |step, value| {
                    // Prometheus multiplies by the inverse, which rounds in another way than a division.
                    let inverse = 1.0 / units[step];
                    Some((value * inverse + 0.5).floor() / inverse)
                })
            }
            ("clamp" | "clamp_min" | "clamp_max", [vector, bounds @ ..]) => {
                let bound = |is_given: bool, expr: Option<&&Expr>, otherwise| match expr.filter(|_| is_given) {
                    Some(expr) => self.scalar(expr, steps),
                    None => Ok(vec![otherwise; steps.count]),
                };
                let lows = bound(name != "clamp_max", bounds.first(), f64::NEG_INFINITY)?;
                let highs = bound(name != "clamp_min", bounds.last(), f64::INFINITY)?;
                self.fold_values(vector, steps, fold, |step, value| clamp(value, lows[step], highs[step]))
            }
            ("absent" | "absent_over_time", [expr]) => {
                let is_absent = |(count, _)| if count == 0 { 1.0 } else { ABSENT };
                only(labels_of_absent(expr), self.census(expr, steps)?.into_iter().map(is_absent).collect())
            }
            ("sort" | "sort_desc", [vector]) => {
                let mut sorted = self.vector(vector, steps)?;
                sorted.sort_by_first_value(if name == "sort" { ascending } else { descending });
                fold.over(sorted.drain())
            }
            ("label_replace", [vector, texts @ ..]) => fold.over(self.label_replace(vector, texts, steps)?.drain()),
            ("label_join", [vector, texts @ ..]) => fold.over(self.label_join(vector, texts, steps)?.drain()),
            ("histogram_quantile", [share, buckets]) => {
                let shares = scalar(share)?;
                fold.over(
                    self.of_buckets(buckets, steps, &|step, buckets| bucket_quantile(shares[step], buckets))?.drain(),
                )
            }
            ("histogram_fraction", [low, high, buckets]) => {
                let (lows, highs) = (scalar(low)?, scalar(high)?);
                let fraction = |step: usize, buckets: &mut _| bucket_fraction(lows[step], highs[step], buckets);
                fold.over(self.of_buckets(buckets, steps, &fraction)?.drain())
            }
            _ if OF_NATIVE_HISTOGRAMS.contains(&name) => Ok(Vec::new()),
            _ => Err(wrong_arguments(name)),
        }
    }

    pub fn scalar_call(&self, call: &Call, steps: Steps) -> Result<Vec<f64>> {
        match (call.func.name, &call.args.args[..]) {
            ("pi", []) => Ok(vec![std::f64::consts::PI; steps.count]),
            ("time", []) => Ok(steps.times_ms().map(seconds).collect()),
            ("scalar", [vector]) => {
                let only_value = |(count, value)| if count == 1 { value } else { f64::NAN };
                Ok(self.census(vector, steps)?.into_iter().map(only_value).collect())
            }
            (name, _) => Err(wrong_arguments(name)),
        }
    }

    fn fold_over_time<S: Send>(
        &self,
        function: OverTime,
        name: &str,
        arguments: &[&Expr],
        steps: Steps,
        fold: &Fold<S>,
    ) -> Result<Vec<S>> {
        let (range, parameters) = match (name, arguments) {
            ("quantile_over_time", [parameter, range]) | (_, [range, parameter]) => {
                (range, self.scalar(parameter, steps)?)
            }
            (_, [range]) => (range, Vec::new()),
            _ => return Err(wrong_arguments(name)),
        };
        let keeps_name = matches!(name, "first_over_time" | "last_over_time");
        self.fold_ranges(range, steps, !keeps_name, fold, &|samples, windows, steps, values| {
            function(&Input { samples, windows, steps, parameters: &parameters }, values);
        })
    }

    /// For each step, the number of series that a vector or a range has there, and the value of one of them.
    fn census(&self, expr: &Expr, steps: Steps) -> Result<Vec<(usize, f64)>> {
        let begin = || vec![(0, ABSENT); steps.count];
        let push = |census: &mut Vec<(usize, f64)>, series: Series| {
            series.present().for_each(|(step, value)| census[step] = (census[step].0 + 1, value));
            Ok(())
        };
        let fold = Fold { begin: &begin, push: &push };
        let parts = match (expr, over_time("present_over_time")) {
            (Expr::MatrixSelector(_) | Expr::Subquery(_), Some(present)) => {
                self.fold_over_time(present, "", &[expr], steps, &fold)
            }
            _ => self.fold(expr, steps, &fold),
        };
        let mut all = begin();
        for (step, (count, value)) in parts?.into_iter().flat_map(|part| part.into_iter().enumerate()) {
            all[step] = (all[step].0 + count, if is_present(value) { value } else { all[step].1 });
        }
        Ok(all)
    }
}

fn wrong_arguments(name: &str) -> Error {
    Error::Invalid(format!("the function {name} has the wrong arguments"))
}
