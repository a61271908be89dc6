//! A planner rule that has each step which can multiply text ask for the room first.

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

use super::Meter;
use crate::ids::is_binary;

/// A projection or a join copies one value to this many rows in one step.
const BATCH_ROWS: usize = 8192;
/// Each makes one value of many rows.
const COLLECTORS: [&str; 2] = ["array_agg", "string_agg"];

/// The most bytes that a call makes of one row's arguments.
type Bound = fn(&[&[u8]]) -> usize;

/// The functions whose result can be larger than their arguments again and again.
const GROWING: [(&str, Bound); 9] = [
    ("concat", total),
    ("concat_ws", |texts| total(texts) + texts[0].len() * texts.len()),
    ("encode", |texts| 2 * total(texts)),
    ("hex", |texts| 2 * total(texts)),
    ("overlay", total),
    ("regexp_match", |texts| (texts[0].len() + 4) * (1 + memchr::memchr_iter(b'(', texts[1]).count())),
    ("regexp_replace", |texts| (texts[0].len() + 1) * (texts[2].len() + 1)),
    ("replace", |texts| texts[0].len() + memmem::find_iter(texts[0], texts[1]).count() * texts[2].len()),
    // `%+` stands for 35 characters.
    ("to_char", |texts| 18 * total(texts)),
];

/// It runs after DataFusion's coercion, so the arguments have their types.
#[derive(Debug)]
pub(crate) struct BoundGrowth(pub Arc<Meter>);

#[derive(Debug)]
struct Bounded {
    work: Work,
    bound: Bound,
    signature: Signature,
    meter: Arc<Meter>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Work {
    Call(Arc<ScalarUDF>),
    /// The operator `||`.
    Join,
    /// Hands on its argument.
    Check,
}

impl AnalyzerRule for BoundGrowth {
    fn name(&self) -> &'static str {
        "bound_growth"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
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
    fn bound(&self, expr: Expr) -> Result<Transformed<Expr>> {
        Ok(match expr {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::StringConcat, right }) => {
                Transformed::yes(self.call(Work::Join, total, vec![*left, *right]))
            }
            Expr::ScalarFunction(call)
                if let Some((_, bound)) = GROWING.iter().find(|(name, _)| *name == call.name()) =>
            {
                Transformed::yes(self.call(Work::Call(call.func), *bound, call.args))
            }
            Expr::WindowFunction(call) if COLLECTORS.contains(&call.fun.name()) => {
                return plan_err!("{} takes no OVER, since each row would hold all others; use GROUP BY", call.fun);
            }
            Expr::Literal(ref value, _) if value.size() > size_of::<ScalarValue>() => {
                check_copies(&self.0, &value.to_array()?)?;
                Transformed::no(expr)
            }
            other => Transformed::no(other),
        })
    }

    fn check_collected(&self, step: LogicalPlan) -> Result<LogicalPlan> {
        let LogicalPlan::Aggregate(aggregate) = &step else { return Ok(step) };
        let is_collector =
            |expr: &Expr| Ok(matches!(expr, Expr::AggregateFunction(call) if COLLECTORS.contains(&call.func.name())));
        let mut columns: Vec<Expr> = step.schema().columns().into_iter().map(Expr::Column).collect();
        let mut collects = false;
        for (column, expr) in columns.iter_mut().rev().zip(aggregate.aggr_expr.iter().rev()) {
            if expr.exists(is_collector)? {
                let (table, name) = column.qualified_name();
                *column = self.call(Work::Check, |_| 0, vec![column.clone()]).alias_qualified(table, name);
                collects = true;
            }
        }
        if collects { Projection::try_new(columns, step.into()).map(LogicalPlan::Projection) } else { Ok(step) }
    }

    fn call(&self, work: Work, bound: Bound, arguments: Vec<Expr>) -> Expr {
        let signature = Signature::variadic_any(Volatility::Immutable);
        ScalarUDF::from(Bounded { work, bound, signature, meter: self.0.clone() }).call(arguments)
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        match &self.work {
            Work::Call(function) => function.name(),
            Work::Join => "||",
            Work::Check => "check_length",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match &self.work {
            Work::Call(function) => function.return_type(arguments),
            Work::Join | Work::Check => Ok(arguments[0].clone()),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let as_bytes = |argument: &ColumnarValue| match argument {
            ColumnarValue::Array(values) => bytes(values),
            ColumnarValue::Scalar(value) => bytes(&value.to_array()?),
        };
        let columns = call.args.iter().map(as_bytes).collect::<Result<Vec<_>>>()?;
        let (mut texts, mut len) = (Vec::new(), 0_usize);
        for row in 0..call.number_rows {
            texts.clear();
            // A constant has one row.
            texts.extend(columns.iter().map(|column| column.value(row.min(column.views().len() - 1))));
            len = len.saturating_add((self.bound)(&texts));
        }
        self.meter.check_room(len)?;

        let rows = call.number_rows;
        let result = match &self.work {
            Work::Call(function) => function.invoke_with_args(call)?.into_array(rows)?,
            Work::Join => concat_elements_dyn(&call.args[0].to_array(rows)?, &call.args[1].to_array(rows)?)?,
            Work::Check => call.args[0].to_array(rows)?,
        };
        check_copies(&self.meter, &result)?;
        Ok(result.into())
    }
}

fn total(texts: &[&[u8]]) -> usize {
    texts.iter().map(|text| text.len()).sum()
}

fn check_copies(meter: &Meter, values: &ArrayRef) -> Result<()> {
    let longest = bytes(values)?.lengths().max().unwrap_or(0) as usize;
    if longest * BATCH_ROWS > meter.limit { meter.check_room(usize::MAX) } else { Ok(()) }
}

/// Lists count as their text, and numbers and times as nothing.
fn bytes(values: &ArrayRef) -> Result<BinaryViewArray> {
    Ok(match values.data_type() {
        kind if kind.is_primitive() => BinaryViewArray::new_null(values.len()),
        kind if is_binary(kind) => {
            cast(&cast(values, &DataType::Binary)?, &DataType::BinaryView)?.as_binary_view().clone()
        }
        _ => cast(values, &DataType::Utf8View)?.as_string_view().clone().to_binary_view(),
    })
}

impl PartialEq for Bounded {
    fn eq(&self, other: &Self) -> bool {
        self.work == other.work
    }
}

impl Eq for Bounded {}

impl Hash for Bounded {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.work.hash(state);
    }
}
