//! A planner rule: where `points` is grouped by names alone, each run of a series is added up as it
//! is read. The grouping then sees a row for hundreds of points.

use std::any::Any;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{max, min, sum};
use datafusion::logical_expr::expr::AggregateFunctionParams;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, cast, ident, lit, when};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::tables::{Kind, SeriesTable};

#[derive(Debug)]
pub(crate) struct Summarize;

impl OptimizerRule for Summarize {
    fn name(&self) -> &'static str {
        "summarize_points"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let rewritten = if let LogicalPlan::Aggregate(aggregate) = &plan { over_summaries(aggregate) } else { None };
        Ok(rewritten.map_or(Transformed::no(plan), Transformed::yes))
    }
}

fn over_summaries(aggregate: &Aggregate) -> Option<LogicalPlan> {
    let is_of_names = |group: &Expr| {
        !matches!(group, Expr::GroupingSet(_))
            && !group.is_volatile()
            && group.column_refs().iter().all(|column| !["time", "value"].contains(&&*column.name))
    };
    if !aggregate.group_expr.iter().all(is_of_names) {
        return None;
    }
    let results = aggregate.aggr_expr.iter().map(from_totals).collect::<Option<Vec<_>>>()?;
    let totals = [
        sum(ident("metric_count")).alias("#count"),
        sum(ident("metric_sum")).alias("#sum"),
        min(ident("metric_min")).alias("#min"),
        max(ident("metric_max")).alias("#max"),
        min(ident("time")).alias("#first"),
        max(ident("last_time")).alias("#last"),
    ];
    let mut names = aggregate.schema.columns();
    let named = results.into_iter().zip(names.split_off(aggregate.group_expr.len()));
    let outputs = names
        .into_iter()
        .map(Expr::Column)
        .chain(named.map(|(result, name)| result.alias_qualified(name.relation, name.name)));
    summaries(&aggregate.input)?
        .aggregate(aggregate.group_expr.clone(), totals)
        .ok()?
        .project(outputs)
        .ok()?
        .build()
        .ok()
}

fn summaries(input: &LogicalPlan) -> Option<LogicalPlanBuilder> {
    match input {
        LogicalPlan::SubqueryAlias(alias) => summaries(&alias.input)?.alias(alias.alias.clone()).ok(),
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
            let provider = source_as_provider(&scan.source).ok()?;
            let points =
                (&*provider as &dyn Any).downcast_ref::<SeriesTable>().filter(|table| table.kind == Kind::Points)?;
            let table = provider_as_source(Arc::new(SeriesTable { kind: Kind::Summaries, ..points.clone() }));
            LogicalPlanBuilder::scan_with_filters(scan.table_name.clone(), table, None, scan.filters.clone()).ok()
        }
        _ => None,
    }
}

fn from_totals(aggregate: &Expr) -> Option<Expr> {
    let Expr::AggregateFunction(call) = aggregate.clone().unalias_nested().data else { return None };
    let AggregateFunctionParams { args, distinct: false, filter: None, .. } = &call.params else { return None };
    let argument = match &args[..] {
        [Expr::Column(column)] => &column.name,
        [Expr::Literal(constant, _)] if !constant.is_null() => "",
        _ => return None,
    };
    match (call.func.name(), argument) {
        // No column of `points` has a null.
        ("count", _) => when(ident("#count").is_null(), lit(0_i64)).otherwise(ident("#count")).ok(),
        ("sum", "value") => Some(ident("#sum")),
        ("avg", "value") => Some(ident("#sum") / cast(ident("#count"), DataType::Float64)),
        ("min", "value") => Some(ident("#min")),
        ("max", "value") => Some(ident("#max")),
        ("min", "time") => Some(ident("#first")),
        ("max", "time") => Some(ident("#last")),
        _ => None,
    }
}
