//! Walks the tree of a query.

use promql_parser::parser::Expr;
use promql_parser::parser::value::ValueType;
use samples::{Labels, Matcher};

use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::source::Source;
use crate::steps::Steps;
use crate::vector::{Series, Vector};

/// What all parts of one query share. The files beside this one add a method for each kind of expression.
pub(crate) struct Evaluator<'a> {
    pub source: &'a dyn Source,
    pub extra_matchers: &'a [Matcher],
    pub limits: &'a Limits<'a>,
    /// The steps of the whole query, to which `@ start()` and `@ end()` refer.
    pub query_steps: Steps,
}

/// Consumes series. Several threads may do that at once, each into a state of its own.
pub(crate) struct Fold<'f, S> {
    pub begin: &'f (dyn Fn() -> S + Sync),
    pub push: &'f (dyn Fn(&mut S, Series) -> Result<()> + Sync),
}

impl<S> Fold<'_, S> {
    /// Consumes series that are at hand, on this thread.
    pub fn over(&self, series: impl IntoIterator<Item = Series>) -> Result<Vec<S>> {
        let mut state = (self.begin)();
        series.into_iter().try_for_each(|series| (self.push)(&mut state, series))?;
        Ok(vec![state])
    }
}

impl<'a> Evaluator<'a> {
    /// Passes the series of `expr` to `fold` as they come, and returns the states that it has filled.
    ///
    /// Over a long time a series comes several times, each time with values at other steps.
    pub fn fold<S: Send>(&self, expr: &Expr, steps: Steps, fold: &Fold<S>) -> Result<Vec<S>> {
        self.limits.check_time()?;
        if expr.value_type() == ValueType::Scalar {
            return fold.over([Series {
                labels: Labels::default(),
                values: self.scalar(expr, steps)?,
                drops_name: false,
            }]);
        }
        match expr {
            Expr::Paren(inner) => self.fold(&inner.expr, steps, fold),
            Expr::Unary(negated) => self.fold_values(&negated.expr, steps, fold, |_, value| Some(-value)),
            Expr::VectorSelector(selector) => self.fold_newest(selector, steps, fold, false),
            Expr::Call(call) => self.fold_call(call, steps, fold),
            Expr::Binary(binary) => self.fold_binary(binary, steps, fold),
            Expr::Aggregate(aggregate) => fold.over(self.aggregate(aggregate, steps)?.drain()),
            _ => Err(wrong_type(expr)),
        }
    }

    /// Like [`Self::fold`], with `change` applied to each series on its way.
    pub fn fold_changed<S: Send>(
        &self,
        expr: &Expr,
        steps: Steps,
        fold: &Fold<S>,
        change: &(dyn Fn(&mut Series) + Sync),
    ) -> Result<Vec<S>> {
        let push = |state: &mut S, mut series| {
            change(&mut series);
            (fold.push)(state, series)
        };
        self.fold(expr, steps, &Fold { begin: fold.begin, push: &push })
    }

    /// Like [`Self::fold`], with each value replaced as in [`Series::update`]. The series lose their metric's name.
    pub fn fold_values<S: Send>(
        &self,
        expr: &Expr,
        steps: Steps,
        fold: &Fold<S>,
        change: impl Fn(usize, f64) -> Option<f64> + Sync,
    ) -> Result<Vec<S>> {
        self.fold_changed(expr, steps, fold, &|series| {
            series.update(&change);
            series.drops_name = true;
        })
    }

    /// Gathers all series of `expr`.
    pub fn vector(&self, expr: &Expr, steps: Steps) -> Result<Vector<'a>> {
        let begin = || Vector::new(self.limits);
        let mut parts = self.fold(expr, steps, &Fold { begin: &begin, push: &Vector::push })?.into_iter();
        let mut all = parts.next().unwrap_or_else(begin);
        parts.flat_map(Vector::drain).try_for_each(|series| all.push(series))?;
        Ok(all)
    }

    /// The value of a scalar expression at each step.
    pub fn scalar(&self, expr: &Expr, steps: Steps) -> Result<Vec<f64>> {
        match unwrapped(expr) {
            Expr::NumberLiteral(number) => Ok(vec![number.val; steps.count]),
            Expr::Unary(negated) => Ok(self.scalar(&negated.expr, steps)?.into_iter().map(|value| -value).collect()),
            Expr::Binary(binary) => self.scalar_binary(binary, steps),
            Expr::Call(call) => self.scalar_call(call, steps),
            other => Err(wrong_type(other)),
        }
    }
}

pub(crate) fn unwrapped(mut expr: &Expr) -> &Expr {
    while let Expr::Paren(inner) = expr {
        expr = &inner.expr;
    }
    expr
}

pub(crate) fn text_of(expr: &Expr) -> Result<&str> {
    match unwrapped(expr) {
        Expr::StringLiteral(text) => Ok(&text.val),
        other => Err(wrong_type(other)),
    }
}

/// The parser checks types, so this error is for what it lets through.
pub(crate) fn wrong_type(expr: &Expr) -> Error {
    Error::Invalid(format!("{:.100} has the wrong type for its place", expr.to_string()))
}
