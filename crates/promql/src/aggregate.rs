//! The aggregation operators, such as `sum by (job)`.

use std::cmp::Ordering;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry;
use promql_parser::parser::token::{
    T_AVG, T_BOTTOMK, T_COUNT, T_COUNT_VALUES, T_GROUP, T_MAX, T_MIN, T_QUANTILE, T_STDDEV, T_STDVAR, T_SUM, T_TOPK,
};
use promql_parser::parser::{AggregateExpr, Expr, LabelModifier};
use samples::{Labels, METRIC_NAME};

use crate::error::{Error, Result};
use crate::evaluator::{Evaluator, Fold, text_of};
use crate::limits::Charge;
use crate::math::{Mean, Sum, Variance, ascending, descending, plain_number, quantile};
use crate::steps::Steps;
use crate::vector::{ABSENT, Series, Vector, is_present, series_size};

/// The state of each group at each step, and whether the group drops its name.
struct Groups<'a, A> {
    groups: IndexMap<Labels, (Vec<Option<A>>, bool), RandomState>,
    charge: Charge<'a>,
}

/// The labels that `by`, `without`, `on` or `ignoring` leaves of a series. With no modifier, none is left.
pub(crate) fn group_of(labels: &Labels, modifier: Option<&LabelModifier>) -> Labels {
    let is_among = |names: &[String], name: &str| names.iter().any(|listed| listed == name);
    match modifier {
        None => Labels::default(),
        Some(LabelModifier::Include(names)) => labels.filtered(|name| is_among(&names.labels, name)),
        Some(LabelModifier::Exclude(names)) => {
            labels.filtered(|name| name != METRIC_NAME && !is_among(&names.labels, name))
        }
    }
}

impl<'a> Evaluator<'a> {
    pub fn aggregate(&self, aggregate: &AggregateExpr, steps: Steps) -> Result<Vector<'a>> {
        // `f64::min` and `f64::max` prefer any number to NaN, as PromQL does.
        let extreme = |pick: fn(f64, f64) -> f64| {
            let add = move |extreme: &mut f64, value| *extreme = pick(*extreme, value);
            self.accumulate(aggregate, steps, f64::NAN, add, add, |extreme| extreme)
        };
        let count = |finish| {
            self.accumulate(aggregate, steps, 0.0, |count, _| *count += 1.0, |count, more| *count += more, finish)
        };
        let spread =
            |finish| self.accumulate(aggregate, steps, Variance::default(), Variance::add, Variance::merge, finish);
        match (aggregate.op.id(), aggregate.param.as_deref()) {
            (T_SUM, _) => self.accumulate(aggregate, steps, Sum::default(), Sum::add, Sum::merge, Sum::total),
            (T_AVG, _) => self.accumulate(aggregate, steps, Mean::default(), Mean::add, Mean::merge, Mean::mean),
            (T_MIN, _) => extreme(f64::min),
            (T_MAX, _) => extreme(f64::max),
            (T_COUNT, _) => count(|count| count),
            (T_GROUP, _) => count(|_| 1.0),
            (T_STDVAR, _) => spread(Variance::variance),
            (T_STDDEV, _) => spread(|spread| spread.variance().sqrt()),
            (T_TOPK, Some(count)) => self.first_ranks(aggregate, count, steps, descending),
            (T_BOTTOMK, Some(count)) => self.first_ranks(aggregate, count, steps, ascending),
            (T_QUANTILE, Some(share)) => self.quantiles(aggregate, share, steps),
            (T_COUNT_VALUES, Some(label)) => self.count_values(aggregate, text_of(label)?, steps),
            _ => Err(Error::Invalid(format!("howdah lacks the aggregation {}", aggregate.op))),
        }
    }

    /// Folds each series into its group as it comes, so that only the groups are held.
    fn accumulate<A: Copy + Send + Sync>(
        &self,
        aggregate: &AggregateExpr,
        steps: Steps,
        empty: A,
        add: impl Fn(&mut A, f64) + Sync,
        merge: impl Fn(&mut A, A),
        finish: fn(A) -> f64,
    ) -> Result<Vector<'a>> {
        let begin = || Groups::<A> { groups: IndexMap::default(), charge: self.limits.no_charge() };
        let push = |groups: &mut Groups<A>, series: Series| {
            let states =
                groups.states_of(group_of(&series.labels, aggregate.modifier.as_ref()), series.drops_name, steps)?;
            for (state, value) in states.iter_mut().zip(series.values).filter(|(_, value)| is_present(*value)) {
                add(state.get_or_insert(empty), value);
            }
            Ok(())
        };
        let mut parts = self.fold(&aggregate.expr, steps, &Fold { begin: &begin, push: &push })?.into_iter();
        let mut all = parts.next().unwrap_or_else(begin);
        for (labels, (more, drops_name)) in parts.flat_map(|part| part.groups) {
            for pair in all.states_of(labels, drops_name, steps)?.iter_mut().zip(more) {
                match pair {
                    (Some(state), Some(more)) => merge(state, more),
                    (state, more) => *state = state.or(more),
                }
            }
        }
        let mut result = Vector::new(self.limits);
        for (labels, (states, drops_name)) in all.groups {
            all.charge.release(size_of_val(&*states));
            let values = states.iter().map(|state| state.map_or(ABSENT, finish)).collect();
            result.push(Series { labels, values, drops_name })?;
        }
        Ok(result)
    }

    /// `topk` and `bottomk`. In an instant query, the series of each group come in the order of their ranks.
    fn first_ranks(
        &self,
        aggregate: &AggregateExpr,
        count: &Expr,
        steps: Steps,
        order: impl Fn(f64, f64) -> Ordering,
    ) -> Result<Vector<'a>> {
        let counts = self.scalar(count, steps)?;
        if let Some(count) = counts.iter().find(|count| count.is_nan() || **count >= i64::MAX as f64) {
            return Err(Error::Execution(format!("Parameter value is {count}, which is no number of series")));
        }
        let (groups, charge) = self.members(aggregate, steps)?;
        drop(charge);
        let mut result = Vector::new(self.limits);
        for mut members in groups.into_values() {
            let mut ranked = Vec::new();
            for (step, count) in counts.iter().enumerate() {
                self.limits.check_time()?;
                ranked.clear();
                ranked.extend(values_at(&members, step));
                let count = usize::try_from(*count as i64).unwrap_or(0);
                if count < ranked.len() {
                    ranked.select_nth_unstable_by(count, |a, b| order(a.1, b.1).then(a.0.cmp(&b.0)));
                    ranked[count..].iter().for_each(|(member, _)| members[*member].values[step] = ABSENT);
                }
            }
            members.sort_by(|a, b| order(a.values[0], b.values[0]));
            members.into_iter().try_for_each(|series| result.push(series))?;
        }
        Ok(result)
    }

    fn quantiles(&self, aggregate: &AggregateExpr, share: &Expr, steps: Steps) -> Result<Vector<'a>> {
        let shares = self.scalar(share, steps)?;
        let (groups, _charge) = self.members(aggregate, steps)?;
        let mut result = Vector::new(self.limits);
        for (labels, members) in groups {
            let at_step = |(step, share): (usize, &f64)| {
                self.limits.check_time()?;
                let mut values: Vec<f64> = values_at(&members, step).map(|(_, value)| value).collect();
                Ok(if values.is_empty() { ABSENT } else { quantile(*share, &mut values) })
            };
            let values = shares.iter().enumerate().map(at_step).collect::<Result<_>>()?;
            result.push(Series { labels, values, drops_name: members.iter().any(|member| member.drops_name) })?;
        }
        Ok(result)
    }

    fn count_values(&self, aggregate: &AggregateExpr, label: &str, steps: Steps) -> Result<Vector<'a>> {
        if label.is_empty() {
            return Err(Error::Execution("invalid label name \"\"".into()));
        }
        let mut modifier = aggregate.modifier.clone().unwrap_or_else(|| LabelModifier::include(Vec::new()));
        if let LabelModifier::Include(names) = &mut modifier {
            names.labels.push(label.to_owned());
        }
        let mut counts = Groups::<f64> { groups: IndexMap::default(), charge: self.limits.no_charge() };
        for series in self.vector(&aggregate.expr, steps)?.drain() {
            self.limits.check_time()?;
            let mut start = 0;
            for run in series.values.chunk_by(|a, b| a.to_bits() == b.to_bits()) {
                if is_present(run[0]) {
                    let group = group_of(&series.labels.with(label, &plain_number(run[0])), Some(&modifier));
                    let states = &mut counts.states_of(group, false, steps)?[start..start + run.len()];
                    states.iter_mut().for_each(|count| *count.get_or_insert(0.0) += 1.0);
                }
                start += run.len();
            }
        }
        let mut result = Vector::new(self.limits);
        for (labels, (states, drops_name)) in counts.groups {
            let values = states.iter().map(|count| count.unwrap_or(ABSENT)).collect();
            result.push(Series { labels, values, drops_name })?;
        }
        Ok(result)
    }

    /// Gathers all series of each group.
    fn members(&self, aggregate: &AggregateExpr, steps: Steps) -> Result<(IndexMap<Labels, Vec<Series>>, Charge<'a>)> {
        let (series, charge) = self.vector(&aggregate.expr, steps)?.into_list();
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for series in series {
            groups.entry(group_of(&series.labels, aggregate.modifier.as_ref())).or_default().push(series);
        }
        Ok((groups, charge))
    }
}

impl<A: Copy> Groups<'_, A> {
    fn states_of(&mut self, group: Labels, drops_name: bool, steps: Steps) -> Result<&mut [Option<A>]> {
        let (states, any_drops_name) = match self.groups.entry(group) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                self.charge.add(series_size(entry.key(), steps.count * size_of::<Option<A>>()))?;
                entry.insert((vec![None; steps.count], false))
            }
        };
        *any_drops_name |= drops_name;
        Ok(states)
    }
}

/// The values that `members` have at one step, each with the index of its series.
fn values_at(members: &[Series], step: usize) -> impl Iterator<Item = (usize, f64)> {
    members.iter().map(move |series| series.values[step]).enumerate().filter(|(_, value)| is_present(*value))
}
