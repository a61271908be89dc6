//! Parsing a query, and running it to its answer.

use std::panic::catch_unwind;

use promql_parser::parser::Expr;
use promql_parser::parser::token::{T_LIMIT_RATIO, T_LIMITK};
use promql_parser::parser::value::ValueType;
use promql_parser::util::{ExprVisitor, walk_expr};
use samples::{LabelledSeries, Matcher, Selector};

use crate::durations::fold_durations;
use crate::error::{Error, Result};
use crate::evaluator::{Evaluator, unwrapped};
use crate::limits::Limits;
use crate::selectors::selector_of;
use crate::source::Source;
use crate::steps::Steps;
use crate::vector::{Series, Vector};

const MAX_QUERY_LEN: usize = 256 * 1024;

/// A query that is parsed and checked, for the steps at which it will run.
pub struct Query {
    expr: Expr,
    steps: Steps,
}

/// The result of a query.
#[derive(Debug)]
pub enum Answer {
    /// The series, with their values at the query's steps.
    Vector(Vec<Series>),
    /// The samples of a range selector or a subquery.
    Matrix(Vec<LabelledSeries>),
    Scalar(f64),
    Text(String),
}

impl Query {
    /// Parsing, running and dropping a query recurse, so they need a thread with a stack of this many bytes.
    pub const STACK_LEN: usize = 256 * 1024 * 1024;

    pub fn parse(text: &str, steps: Steps) -> Result<Self> {
        if text.len() > MAX_QUERY_LEN {
            return Err(Error::Invalid(format!("the query is longer than {} KiB", MAX_QUERY_LEN / 1024)));
        }
        let text = fold_durations(text, steps)?;
        // The parser panics on a time that is out of its range.
        let parsed = catch_unwind(|| promql_parser::parser::parse(&text));
        let expr = parsed.unwrap_or_else(|_| Err("a time in the query is out of range".into()));
        let expr = expr.map_err(|cause| Error::Invalid(format!("parse error: {cause:.300}")))?;
        walk_expr(&mut RefuseUnsupported, &expr)?;
        let kind = expr.value_type();
        if steps.interval_ms > 0 && matches!(kind, ValueType::Matrix | ValueType::String) {
            return Err(Error::Invalid(format!("a range query needs a scalar or an instant vector, and not a {kind}")));
        }
        Ok(Self { expr, steps })
    }

    /// Evaluates the query. Every selector in it gets `extra_matchers` too. This blocks.
    ///
    /// In a range query, a scalar comes as one series without labels.
    pub fn run(&self, source: &dyn Source, extra_matchers: &[Matcher], limits: &Limits) -> Result<Answer> {
        let Self { expr, steps } = self;
        let evaluator = Evaluator { source, extra_matchers, limits, query_steps: *steps };
        let is_instant = steps.interval_ms == 0;
        match (unwrapped(expr), expr.value_type()) {
            (Expr::StringLiteral(text), _) => Ok(Answer::Text(text.val.clone())),
            (expr, ValueType::Matrix) => evaluator.matrix(expr).map(Answer::Matrix),
            (expr, ValueType::Scalar) if is_instant => Ok(Answer::Scalar(evaluator.scalar(expr, *steps)?[0])),
            (expr, _) => {
                let mut finished = Vector::new(limits);
                for series in evaluator.vector(expr, *steps)?.drain() {
                    let labels = if series.drops_name { series.labels.without_metric() } else { series.labels };
                    finished.push(Series { labels, ..series })?;
                }
                let (mut series, _) = finished.into_list();
                if !is_instant {
                    series.sort_by(|a, b| a.labels.cmp_by_pairs(&b.labels));
                }
                Ok(Answer::Vector(series))
            }
        }
    }
}

/// Parses a series selector, such as a `match[]` of Prometheus's API. It needs the same stack as a query.
pub fn parse_selector(text: &str, extra_matchers: &[Matcher]) -> Result<Selector> {
    match &Query::parse(text, Steps::instant(0))?.expr {
        Expr::VectorSelector(selector) => selector_of(selector, extra_matchers),
        _ => Err(Error::Invalid(format!("{text:.100} is not a series selector"))),
    }
}

struct RefuseUnsupported;

impl ExprVisitor for RefuseUnsupported {
    type Error = Error;

    fn pre_visit(&mut self, expr: &Expr) -> Result<bool> {
        let experimental =
            |what: String| Err(Error::Invalid(format!("{what} is experimental in Prometheus, and howdah lacks it")));
        match expr {
            Expr::Call(call) if !crate::functions::exists(call.func.name) => {
                experimental(format!("the function {}", call.func.name))
            }
            Expr::Aggregate(aggregate) if [T_LIMITK, T_LIMIT_RATIO].contains(&aggregate.op.id()) => {
                experimental(aggregate.op.to_string())
            }
            // The library's walk leaves out the parameter of an aggregation.
            Expr::Aggregate(aggregate) => aggregate.param.as_ref().map_or(Ok(true), |param| walk_expr(self, param)),
            Expr::Binary(binary)
                if binary.modifier.iter().any(|given| given.fill_values.lhs.or(given.fill_values.rhs).is_some()) =>
            {
                experimental("fill".into())
            }
            _ => Ok(true),
        }
    }
}
