//! The binary operators, and how they match the series of two vectors.

use foldhash::{HashMap, HashMapExt};
use promql_parser::parser::token::{
    T_ADD, T_ATAN2, T_DIV, T_EQLC, T_GTE, T_GTR, T_LAND, T_LOR, T_LSS, T_LTE, T_MOD, T_MUL, T_NEQ, T_POW, T_SUB,
};
use promql_parser::parser::value::ValueType;
use promql_parser::parser::{BinaryExpr, LabelModifier, VectorMatchCardinality};
use samples::Labels;

use crate::aggregate::group_of;
use crate::error::{Error, Result};
use crate::evaluator::{Evaluator, Fold};
use crate::steps::Steps;
use crate::vector::{ABSENT, Series, Vector, is_present};

/// An operator on two numbers.
#[derive(Clone, Copy)]
pub(crate) enum Operator {
    Arithmetic(fn(f64, f64) -> f64),
    /// A comparison that keeps the left value if it holds.
    Filter(fn(&f64, &f64) -> bool),
    /// A comparison with `bool`, which gives 1 or 0.
    Test(fn(&f64, &f64) -> bool),
}

impl Operator {
    /// Returns `None` for `and`, `or` and `unless`.
    pub fn of(binary: &BinaryExpr) -> Option<Self> {
        let comparison = if binary.return_bool() { Self::Test } else { Self::Filter };
        Some(match binary.op.id() {
            T_ADD => Self::Arithmetic(|a, b| a + b),
            T_SUB => Self::Arithmetic(|a, b| a - b),
            T_MUL => Self::Arithmetic(|a, b| a * b),
            T_DIV => Self::Arithmetic(|a, b| a / b),
            T_MOD => Self::Arithmetic(|a, b| a % b),
            T_POW => Self::Arithmetic(f64::powf),
            T_ATAN2 => Self::Arithmetic(f64::atan2),
            T_EQLC => comparison(f64::eq),
            T_NEQ => comparison(f64::ne),
            T_GTR => comparison(f64::gt),
            T_LSS => comparison(f64::lt),
            T_GTE => comparison(f64::ge),
            T_LTE => comparison(f64::le),
            _ => return None,
        })
    }

    #[inline]
    pub fn apply(self, left: f64, right: f64) -> Option<f64> {
        match self {
            Self::Arithmetic(compute) => Some(compute(left, right)),
            Self::Filter(holds) => holds(&left, &right).then_some(left),
            Self::Test(holds) => Some(holds(&left, &right).into()),
        }
    }
}

impl<'a> Evaluator<'a> {
    pub fn scalar_binary(&self, binary: &BinaryExpr, steps: Steps) -> Result<Vec<f64>> {
        let operator =
            Operator::of(binary).ok_or_else(|| Error::Invalid(format!("{} needs two vectors", binary.op)))?;
        let pairs = self.scalar(&binary.lhs, steps)?.into_iter().zip(self.scalar(&binary.rhs, steps)?);
        Ok(pairs.map(|(left, right)| operator.apply(left, right).unwrap_or(f64::NAN)).collect())
    }

    pub fn fold_binary<S: Send>(&self, binary: &BinaryExpr, steps: Steps, fold: &Fold<S>) -> Result<Vec<S>> {
        let Some(operator) = Operator::of(binary) else { return fold.over(self.set_operation(binary, steps)?.drain()) };
        let is_scalar_left = binary.lhs.value_type() == ValueType::Scalar;
        let (scalar, vector) = if is_scalar_left { (&binary.lhs, &binary.rhs) } else { (&binary.rhs, &binary.lhs) };
        if scalar.value_type() != ValueType::Scalar {
            return fold.over(self.match_vectors(binary, operator, steps)?.drain());
        }
        let scalars = self.scalar(scalar, steps)?;
        let is_filter = matches!(operator, Operator::Filter(_));
        self.fold_changed(vector, steps, fold, &|series| {
            series.drops_name |= !is_filter;
            series.update(|step, value| {
                let (left, right) = if is_scalar_left { (scalars[step], value) } else { (value, scalars[step]) };
                // A filter keeps the vector's value, on whichever side that stands.
                operator.apply(left, right).map(|result| if is_filter { value } else { result })
            });
        })
    }

    fn set_operation(&self, binary: &BinaryExpr, steps: Steps) -> Result<Vector<'a>> {
        let left = self.vector(&binary.lhs, steps)?;
        let right = self.vector(&binary.rhs, steps)?;
        let is_union = binary.op.id() == T_LOR;
        let (deciding, filtered) = if is_union { (left, right) } else { (right, left) };
        let mut presence = HashMap::<Labels, Vec<bool>>::new();
        for (labels, values) in deciding.iter() {
            let present = presence.entry(signature(labels, binary)).or_insert_with(|| vec![false; steps.count]);
            present.iter_mut().zip(values).for_each(|(present, value)| *present |= is_present(*value));
        }
        let mut result = if is_union { deciding } else { Vector::new(self.limits) };
        let needs_match = binary.op.id() == T_LAND;
        for mut series in filtered.drain() {
            let present = presence.get(&signature(&series.labels, binary));
            series.update(|step, value| (present.is_some_and(|present| present[step]) == needs_match).then_some(value));
            result.push(series)?;
        }
        Ok(result)
    }

    /// Pairs each series of the "many" side with the one of the other side that has its signature at each step.
    fn match_vectors(&self, binary: &BinaryExpr, operator: Operator, steps: Steps) -> Result<Vector<'a>> {
        let left = self.vector(&binary.lhs, steps)?;
        let right = self.vector(&binary.rhs, steps)?;
        let cardinality = binary.modifier.as_ref().map(|modifier| &modifier.card);
        let is_swapped = matches!(cardinality, Some(VectorMatchCardinality::OneToMany(_)));
        let copied = cardinality.and_then(VectorMatchCardinality::labels).map(|copied| &*copied.labels);
        let (many, one) = if is_swapped { (right, left) } else { (left, right) };

        let mut partners = HashMap::<Labels, Vec<(&Labels, &[f64])>>::new();
        one.iter().for_each(|partner| partners.entry(signature(partner.0, binary)).or_default().push(partner));
        for (signature, alike) in partners.iter().filter(|(_, alike)| alike.len() > 1) {
            self.limits.check_time()?;
            require_unique(signature, alike, &many, if is_swapped { "left" } else { "right" })?;
        }

        let mut result = Vector::new(self.limits);
        // For each signature and the labels of each result, the steps at which a match has been found.
        let mut matched = HashMap::<(Labels, Option<Labels>), Vec<bool>>::new();
        for series in many.drain() {
            self.limits.check_time()?;
            let signature = signature(&series.labels, binary);
            for (partner, partner_values) in partners.get(&signature).into_iter().flatten() {
                let labels = result_labels(&series.labels, partner, binary, operator, copied);
                let key = (signature.clone(), copied.map(|_| labels.clone()));
                let is_matched = matched.entry(key).or_insert_with(|| vec![false; steps.count]);
                let mut values = vec![ABSENT; steps.count];
                for (step, own) in series.present().filter(|(step, _)| is_present(partner_values[*step])) {
                    if std::mem::replace(&mut is_matched[step], true) {
                        return Err(multiple_matches(copied.is_some()));
                    }
                    let (left, right) =
                        if is_swapped { (partner_values[step], own) } else { (own, partner_values[step]) };
                    values[step] = operator.apply(left, right).unwrap_or(ABSENT);
                }
                let drops_name = series.drops_name || matches!(operator, Operator::Test(_));
                result.push(Series {
                    drops_name: drops_name && !matches!(operator, Operator::Arithmetic(_)),
                    labels,
                    values,
                })?;
            }
        }
        Ok(result)
    }
}

/// The labels by which a series is matched.
fn signature(labels: &Labels, binary: &BinaryExpr) -> Labels {
    match binary.modifier.as_ref().and_then(|modifier| modifier.matching.as_ref()) {
        None => labels.without_metric(),
        matching => group_of(labels, matching),
    }
}

/// `copied` is the list of `group_left` or `group_right`, if there is one.
fn result_labels(
    own: &Labels,
    partner: &Labels,
    binary: &BinaryExpr,
    operator: Operator,
    copied: Option<&[String]>,
) -> Labels {
    let own = if matches!(operator, Operator::Arithmetic(_)) { own.without_metric() } else { own.clone() };
    match (copied, binary.modifier.as_ref().and_then(|modifier| modifier.matching.as_ref())) {
        (Some(copied), _) => copied.iter().fold(own, |labels, name| labels.with(name, &partner.get(name))),
        (None, None) => own,
        (None, Some(matching)) => {
            let is_on = matches!(matching, LabelModifier::Include(_));
            own.filtered(|name| matching.labels().labels.iter().any(|listed| listed == name) == is_on)
        }
    }
}

/// Fails if two of the series that are `alike` have a value at a step at which the other side has any.
fn require_unique(signature: &Labels, alike: &[(&Labels, &[f64])], many: &Vector, side: &str) -> Result<()> {
    for step in 0..alike[0].1.len() {
        let mut present = alike.iter().filter(|(_, values)| is_present(values[step]));
        if let Some(((first, _), (second, _))) = present.next().zip(present.next())
            && many.iter().any(|(_, values)| is_present(values[step]))
        {
            return Err(Error::Execution(format!(
                "found duplicate series for the match group {signature} on the {side} hand-side of the operation: \
                 [{first}, {second}]; many-to-many matching not allowed: matching labels must be unique on one side"
            )));
        }
    }
    Ok(())
}

fn multiple_matches(has_group: bool) -> Error {
    let remedy = if has_group {
        "grouping labels must ensure unique matches"
    } else {
        "many-to-one matching must be explicit (group_left/group_right)"
    };
    Error::Execution(format!("multiple matches for labels: {remedy}"))
}
