//! Applies a query's filters to names, such as those of clusters and applications, before any of their rows is read.

use std::collections::BTreeSet;
use std::ops::Range;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use series::LAST_TIME_MS;

/// Whether the columns of a row are all that decides if it passes `filter`.
pub(super) fn depends_only_on_row(filter: &Expr) -> bool {
    let needs_other_input = |expr: &Expr| {
        Ok(matches!(
            expr,
            Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
                | Expr::ScalarSubquery(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::Placeholder(_)
        ))
    };
    !filter.is_volatile() && filter.exists(needs_other_input).is_ok_and(|needs_it| !needs_it)
}

/// Whether `filter` can be evaluated on a batch that has no columns but `columns`.
pub(super) fn uses_only(filter: &Expr, columns: &[&str]) -> bool {
    depends_only_on_row(filter) && filter.column_refs().iter().all(|column| columns.contains(&&*column.name))
}

/// Keeps the items that pass `filter`. `batch` has one row for each item.
pub(super) fn retain_passing<T>(
    items: &mut Vec<T>,
    batch: &RecordBatch,
    filter: &Expr,
    session: &dyn Session,
) -> Result<()> {
    let predicate = session.create_physical_expr(filter.clone(), &DFSchema::try_from(batch.schema())?)?;
    let results = predicate.evaluate(batch)?.into_array(items.len())?;
    let mut results = results.as_boolean_opt().into_iter().flatten();
    items.retain(|_| results.next() == Some(Some(true)));
    Ok(())
}

/// Returns the only values of `column` that can pass all `filters`, if they limit it to constants.
pub(super) fn required_values(
    column: &str,
    filters: &[Expr],
    schema: SchemaRef,
    session: &dyn Session,
) -> Result<Option<BTreeSet<String>>> {
    let schema = DFSchema::try_from(schema)?;
    let filters = filters.iter().filter_map(|filter| session.create_physical_expr(filter.clone(), &schema).ok());
    let lists = filters
        .flat_map(|filter| LiteralGuarantee::analyze(&filter))
        .filter(|known| known.guarantee == Guarantee::In && known.column.name == column)
        .map(|known| known.literals.iter().filter_map(|value| Some(value.try_as_str()??.to_owned())).collect());
    Ok(lists.reduce(|a: BTreeSet<String>, b| &a & &b))
}

/// Returns the range of whole milliseconds that passes `filter`, if it compares the time column with a constant.
pub(super) fn time_range(filter: &Expr) -> Option<Range<i64>> {
    const NS_PER_MS: i128 = 1_000_000;
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
    let (column, operator, constant) = match (&**left, &**right) {
        (column, Expr::Literal(constant, _)) => (column, *op, constant),
        (Expr::Literal(constant, _), column) => (column, op.swap()?, constant),
        _ => return None,
    };
    // DataFusion casts the column to the unit of a finer constant. Such a cast loses nothing, so it is ignored.
    let is_lossless = |kind: &DataType| matches!(kind, DataType::Timestamp(unit, _) if *unit != TimeUnit::Second);
    let column = match column {
        Expr::Cast(cast)
            if is_lossless(cast.field.data_type())
                && matches!(cast.expr.try_as_col(), Some(column) if column.name == "time") =>
        {
            &cast.expr
        }
        other => other,
    };
    column.try_as_col()?;
    let nanoseconds = match *constant {
        ScalarValue::Int64(Some(time)) | ScalarValue::TimestampMillisecond(Some(time), _) => {
            i128::from(time) * NS_PER_MS
        }
        ScalarValue::TimestampMicrosecond(Some(time), _) => i128::from(time) * 1000,
        ScalarValue::TimestampNanosecond(Some(time), _) => i128::from(time),
        _ => return None,
    };
    let clamp_ms = |ms: i128| ms.clamp(0, LAST_TIME_MS.into()) as i64;
    // These are the first whole milliseconds at or after the constant, and strictly after it.
    let at_or_after = clamp_ms((nanoseconds + NS_PER_MS - 1).div_euclid(NS_PER_MS));
    let after = clamp_ms(nanoseconds.div_euclid(NS_PER_MS) + 1);
    match operator {
        Operator::Eq => Some(at_or_after..after),
        Operator::Gt => Some(after..LAST_TIME_MS),
        Operator::GtEq => Some(at_or_after..LAST_TIME_MS),
        Operator::Lt => Some(0..at_or_after),
        Operator::LtEq => Some(0..after),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use datafusion::common::ScalarValue;
    use datafusion::prelude::{SessionContext, col, lit};

    use super::*;
    use crate::tables::batch::{schema_of, texts};

    #[test]
    fn values_are_required_only_where_no_other_can_pass() {
        let schema = schema_of(&["cluster", "host"].map(|name| (name, texts([Some("")].into_iter()))).into());
        // By the time that a filter reaches a table, the planner has given its constants the column's type.
        let lit = |value: &str| lit(ScalarValue::new_utf8view(value));
        let is = |column: &str, value: &str| col(column).eq(lit(value));
        let among = |values: [&str; 2]| col("cluster").in_list(values.map(lit).into(), false);
        for (filters, expected) in [
            (vec![is("cluster", "a"), is("host", "h")], Some("a")),
            (vec![is("cluster", "a").or(is("cluster", "b"))], Some("a b")),
            (vec![among(["a", "b"]), among(["b", "c"])], Some("b")),
            (vec![is("cluster", "a"), is("cluster", "b")], Some("")),
            (vec![is("cluster", "a").or(is("host", "h"))], None),
            (vec![col("cluster").not_eq(lit("a"))], None),
        ] {
            let values = required_values("cluster", &filters, schema.clone(), &SessionContext::new().state()).unwrap();
            assert_eq!(values.map(|values| Vec::from_iter(values).join(" ")).as_deref(), expected, "{filters:?}");
        }
    }
}
