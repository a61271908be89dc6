//! Planner rules for comparing ids: with hex text, and byte by byte as people do in Phoenix.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Case, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast};
use datafusion::optimizer::AnalyzerRule;

use super::{Kind, is_binary, is_text};
use crate::source::Source;

/// It runs before DataFusion's own coercion, which would compare an id with the bytes of the text.
#[derive(Debug)]
pub(crate) struct Comparisons {
    source: Arc<Source>,
}

impl AnalyzerRule for Comparisons {
    fn name(&self) -> &'static str {
        "compare_ids"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|plan| {
            let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
            refuse_bytes_of_text(&plan, &schema)?;
            let has_condition = matches!(plan, LogicalPlan::Join(_) | LogicalPlan::Filter(_));
            plan.map_expressions(|expr| {
                let name = names.save(&expr);
                let expr = if has_condition { self.same_metric(expr) } else { expr };
                let expr = expr.transform_up(|expr| Ok(Transformed::yes(self.as_hex(expr, &schema)))).data()?;
                Ok(Transformed::yes(name.restore(expr)))
            })
        })
        .data()
    }
}

impl Comparisons {
    pub fn new(source: &Arc<Source>) -> Self {
        Self { source: source.clone() }
    }

    /// Bytes 1 to 16 would compare a host's first byte with a metric's. Whoever writes that means 0 to 15.
    fn same_metric(&self, condition: Expr) -> Expr {
        let terms = split_conjunction(&condition);
        let mut offsets = BTreeMap::<[String; 2], ([&Expr; 2], BTreeSet<i64>)>::new();
        for (key, ids, offset) in terms.iter().filter_map(|term| same_byte(term)) {
            offsets.entry(key).or_insert((ids, BTreeSet::new())).1.insert(offset);
        }
        offsets.retain(|_, (_, offsets)| [0..16, 1..17].into_iter().any(|form| offsets.iter().copied().eq(form)));
        let mut joined = Vec::new();
        for (ids, _) in offsets.values() {
            let [left, right] = ids.map(|id| id.to_string().replace(".uuid", ".UUID"));
            self.source.notice(format!(
                "sixteen GET_BYTE comparisons are read as \"same metric\". The short way is metric_uuid({left}) = \
                 metric_uuid({right}), or no join at all: each series table has METRIC_NAME and APP_ID"
            ));
            let [left, right] = ids.map(|id| self.call(Kind::MetricUuid, id.clone()));
            joined.push(left.eq(right));
        }
        if joined.is_empty() {
            return condition;
        }
        let others = terms.iter().filter(|term| same_byte(term).is_none_or(|(key, ..)| !offsets.contains_key(&key)));
        conjunction(joined.into_iter().chain(others.map(|term| (*term).clone()))).unwrap_or(condition)
    }

    fn as_hex(&self, mut expr: Expr, schema: &DFSchema) -> Expr {
        let is_id = |expr: &Expr| expr.get_type(schema).is_ok_and(|kind| is_binary(&kind));
        let is_words = |expr: &Expr| expr.get_type(schema).is_ok_and(|kind| is_text(&kind));
        let wrap = |kind, expr: &mut Expr| *expr = self.call(kind, std::mem::take(expr));
        let compare = |mut sides: Vec<&mut Expr>| {
            if sides.iter().any(|side| is_id(side)) {
                sides.iter_mut().filter(|side| is_words(side)).for_each(|side| wrap(Kind::Unhex, side));
            }
        };
        let print = |expr: &mut Expr| is_id(expr).then(|| wrap(Kind::Hex, expr)).is_some();
        match &mut expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => compare(vec![left, right]),
            Expr::BinaryExpr(BinaryExpr { left, right, .. }) if is_words(left) || is_words(right) => {
                print(left);
                print(right);
            }
            Expr::InList(list) => compare([&mut *list.expr].into_iter().chain(&mut list.list).collect()),
            Expr::Between(between) => compare(vec![&mut between.expr, &mut between.low, &mut between.high]),
            Expr::Case(Case { expr: Some(subject), when_then_expr, .. }) => {
                compare(when_then_expr.iter_mut().map(|(when, _)| &mut **when).chain([&mut **subject]).collect());
            }
            Expr::Like(like) | Expr::SimilarTo(like) => like.case_insensitive |= print(&mut like.expr),
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) if is_text(field.data_type()) => {
                print(expr);
            }
            Expr::ScalarFunction(call) if is_text_function(call.name()) => {
                for argument in &mut call.args {
                    print(argument);
                }
            }
            _ => {}
        }
        expr
    }

    fn call(&self, kind: Kind, argument: Expr) -> Expr {
        kind.function(&self.source).call(vec![argument])
    }
}

/// `USING` and `IN (SELECT ...)` take columns as they are, so an id would silently match no text.
fn refuse_bytes_of_text(plan: &LogicalPlan, schema: &DFSchema) -> Result<()> {
    let check = |a: DataType, b: DataType| {
        if is_binary(&a) && is_text(&b) || is_text(&a) && is_binary(&b) {
            return plan_err!("USING and IN (SELECT ...) do not compare an id with text; put unhex() around the text");
        }
        Ok(TreeNodeRecursion::Continue)
    };
    if let LogicalPlan::Join(join) = plan {
        for (left, right) in &join.on {
            check(left.get_type(join.left.schema())?, right.get_type(join.right.schema())?)?;
        }
    }
    let check_list = |expr: &Expr| match expr {
        Expr::InSubquery(list) if let Ok(kind) = list.expr.get_type(schema) => {
            check(kind, list.subquery.subquery.schema().field(0).data_type().clone())
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    plan.apply_expressions(|expr| expr.apply(check_list)).map(drop)
}

/// For `GET_BYTE(a, n) = GET_BYTE(b, n)`: a key that ignores the order of the sides, the sides, and `n`.
fn same_byte(term: &Expr) -> Option<([String; 2], [&Expr; 2], i64)> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = term else { return None };
    let ((left, offset), (right, other_offset)) = byte(left).zip(byte(right))?;
    let mut key = [left, right].map(Expr::to_string);
    key.sort();
    (offset == other_offset).then_some((key, [left, right], offset))
}

fn byte(expr: &Expr) -> Option<(&Expr, i64)> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let [id, Expr::Literal(ScalarValue::Int64(Some(offset)), _)] = &call.args[..] else { return None };
    (call.name() == Kind::GetByte.name()).then_some((id, *offset))
}

fn is_comparison(operator: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// These would take an id's bytes for letters.
fn is_text_function(name: &str) -> bool {
    ["concat_ws", "ends_with", "left", "lower", "right", "starts_with", "substr", "upper"].contains(&name)
}
