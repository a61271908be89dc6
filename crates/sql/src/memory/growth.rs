//! A planner rule that makes each step which can multiply the length of text check first that its result will fit.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::concat_elements::concat_elements_dyn;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, LogicalPlan, Operator, Projection, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::optimizer::AnalyzerRule;
use memchr::memmem;

use super::meter::MemoryMeter;
use crate::types::is_binary;

/// The rows in one of DataFusion's batches. A projection or a join can copy one value to all of them in one step.
const BATCH_ROWS: usize = 8192;
/// The aggregate functions that collect many rows into one value of any length.
const COLLECTING_AGGREGATES: [&str; 2] = ["array_agg", "string_agg"];

/// Computes the most bytes that a function can return for the arguments of one row.
type Bound = fn(&[&[u8]]) -> usize;

/// The functions whose result can be longer than any of their arguments, so that nested calls grow exponentially.
const GROWING: [(&str, Bound); 9] = [
    ("concat", total),
    ("concat_ws", |texts| total(texts) + texts[0].len() * texts.len()),
    ("encode", |texts| 2 * total(texts)),
    ("hex", |texts| 2 * total(texts)),
    ("overlay", total),
    ("regexp_match", |texts| (texts[0].len() + 4) * (1 + memchr::memchr_iter(b'(', texts[1]).count())),
    ("regexp_replace", |texts| (texts[0].len() + 1) * (texts[2].len() + 1)),
    ("replace", |texts| texts[0].len() + memmem::find_iter(texts[0], texts[1]).count() * texts[2].len()),
    // The two characters `%+` in a format become 35.
    ("to_char", |texts| 18 * total(texts)),
];

/// The rule. It must run after DataFusion's type coercion, so that the arguments have their final types.
#[derive(Debug)]
pub(crate) struct BoundGrowth(pub Arc<MemoryMeter>);

/// A function that checks the room for its result, and then performs an operation.
#[derive(Debug)]
struct BoundedCall {
    operation: Operation,
    bound: Bound,
    signature: Signature,
    meter: Arc<MemoryMeter>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Operation {
    Call(Arc<ScalarUDF>),
    /// The operator `||`.
    Concat,
    /// Returns its argument unchanged, so that only the length is checked.
    Check,
}

impl AnalyzerRule for BoundGrowth {
    fn name(&self) -> &'static str {
        "bound_growth"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        // Joins, windows and scalar subqueries can copy one collected value to many rows.
        let copies_rows = plan.exists(|step| {
            let has_subquery = |expr: &Expr| expr.exists(|expr| Ok(matches!(expr, Expr::ScalarSubquery(_))));
            let has_subquery = step.expressions().iter().any(|expr| has_subquery(expr).unwrap_or(true));
            Ok(has_subquery || matches!(step, LogicalPlan::Join(_) | LogicalPlan::Window(_)))
        })?;
        let bound_step = |step: LogicalPlan| {
            let names = NamePreserver::new(&step);
            let step = step.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr.transform_up(|expr| self.bound(expr))?.update_data(|expr| name.restore(expr)))
            })?;
            if copies_rows { step.map_data(|step| self.check_collected(step)) } else { Ok(step) }
        };
        plan.transform_up_with_subqueries(bound_step).data()
    }
}

impl BoundGrowth {
    /// Wraps `expr` in a [`BoundedCall`] if it can grow text. Fails if it is too large to allow at all.
    fn bound(&self, expr: Expr) -> Result<Transformed<Expr>> {
        Ok(match expr {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::StringConcat, right }) => {
                Transformed::yes(self.call(Operation::Concat, total, vec![*left, *right]))
            }
            Expr::ScalarFunction(call)
                if let Some((_, bound)) = GROWING.iter().find(|(name, _)| *name == call.name()) =>
            {
                Transformed::yes(self.call(Operation::Call(call.func), *bound, call.args))
            }
            Expr::WindowFunction(call) if COLLECTING_AGGREGATES.contains(&call.fun.name()) => {
                return plan_err!("{} takes no OVER, since each row would hold all others; use GROUP BY", call.fun);
            }
            Expr::Literal(ref value, _) if value.size() > size_of::<ScalarValue>() => {
                check_copies(&self.0, &value.to_array()?)?;
                Transformed::no(expr)
            }
            other => Transformed::no(other),
        })
    }

    /// If `step` aggregates with a collecting function, adds a projection after it that checks the values' lengths.
    fn check_collected(&self, step: LogicalPlan) -> Result<LogicalPlan> {
        let LogicalPlan::Aggregate(aggregate) = &step else { return Ok(step) };
        let is_collecting = |expr: &Expr| {
            Ok(matches!(expr, Expr::AggregateFunction(call) if COLLECTING_AGGREGATES.contains(&call.func.name())))
        };
        let mut columns: Vec<Expr> = step.schema().columns().into_iter().map(Expr::Column).collect();
        let mut collects = false;
        // The aggregates are the last columns, after those of the groups.
        for (column, expr) in columns.iter_mut().rev().zip(aggregate.aggr_expr.iter().rev()) {
            if expr.exists(is_collecting)? {
                let (table, name) = column.qualified_name();
                *column = self.call(Operation::Check, |_| 0, vec![column.clone()]).alias_qualified(table, name);
                collects = true;
            }
        }
        if collects { Projection::try_new(columns, step.into()).map(LogicalPlan::Projection) } else { Ok(step) }
    }

    fn call(&self, operation: Operation, bound: Bound, arguments: Vec<Expr>) -> Expr {
        let signature = Signature::variadic_any(Volatility::Immutable);
        ScalarUDF::from(BoundedCall { operation, bound, signature, meter: self.0.clone() }).call(arguments)
    }
}

impl ScalarUDFImpl for BoundedCall {
    fn name(&self) -> &str {
        match &self.operation {
            Operation::Call(function) => function.name(),
            Operation::Concat => "||",
            Operation::Check => "check_length",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match &self.operation {
            Operation::Call(function) => function.return_type(arguments),
            Operation::Concat | Operation::Check => Ok(arguments[0].clone()),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let as_bytes = |argument: &ColumnarValue| match argument {
            ColumnarValue::Array(values) => to_bytes(values),
            ColumnarValue::Scalar(value) => to_bytes(&value.to_array()?),
        };
        let columns = call.args.iter().map(as_bytes).collect::<Result<Vec<_>>>()?;
        let mut texts = Vec::new();
        let mut len = 0_usize;
        for row in 0..call.number_rows {
            texts.clear();
            // A constant has only one row, which stands for all.
            texts.extend(columns.iter().map(|column| column.value(row.min(column.views().len() - 1))));
            len = len.saturating_add((self.bound)(&texts));
        }
        self.meter.check_room(len)?;

        let rows = call.number_rows;
        let result = match &self.operation {
            Operation::Call(function) => function.invoke_with_args(call)?.into_array(rows)?,
            Operation::Concat => concat_elements_dyn(&call.args[0].to_array(rows)?, &call.args[1].to_array(rows)?)?,
            Operation::Check => call.args[0].to_array(rows)?,
        };
        check_copies(&self.meter, &result)?;
        Ok(result.into())
    }
}

fn total(texts: &[&[u8]]) -> usize {
    texts.iter().map(|text| text.len()).sum()
}

/// Fails if the longest of `values` would exceed the limit when it is copied to every row of a batch.
fn check_copies(meter: &MemoryMeter, values: &ArrayRef) -> Result<()> {
    let longest = to_bytes(values)?.lengths().max().unwrap_or(0) as usize;
    if longest * BATCH_ROWS > meter.limit { meter.check_room(usize::MAX) } else { Ok(()) }
}

/// Views `values` as bytes, to measure them. A list counts as its text, and a number or a time as empty.
fn to_bytes(values: &ArrayRef) -> Result<BinaryViewArray> {
    Ok(match values.data_type() {
        kind if kind.is_primitive() => BinaryViewArray::new_null(values.len()),
        kind if is_binary(kind) => {
            cast(&cast(values, &DataType::Binary)?, &DataType::BinaryView)?.as_binary_view().clone()
        }
        _ => cast(values, &DataType::Utf8View)?.as_string_view().clone().to_binary_view(),
    })
}

impl PartialEq for BoundedCall {
    fn eq(&self, other: &Self) -> bool {
        self.operation == other.operation
    }
}

impl Eq for BoundedCall {}

impl Hash for BoundedCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.operation.hash(state);
    }
}
