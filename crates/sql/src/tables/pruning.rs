//! From a query's filters to the series and the time that must be read.
//!
//! A filter on names or ids is run on the list of names, so any form of it prunes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use datafusion::arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use series::{LAST_TIME_MS, Metric, Name};

use super::columns::{self, Content, Figure, Key, Label};
use super::{Kind, SeriesTable};

const TESTED_AT_ONCE: usize = 8192;

/// What a filter is about.
#[derive(PartialEq)]
pub(super) enum Condition {
    Time(Range<i64>),
    Metric,
    Host,
    /// Both, as an id does. It narrows the metrics and the hosts, and is tested again on the rows.
    Series,
}

/// What one scan yields.
pub(super) struct Wanted {
    /// By the store's metric and, in a cluster's series, whose hosts count: the index among the source's metrics.
    pub metrics: HashMap<(Metric, Name), usize>,
    /// `None` for all.
    pub hosts: Option<BTreeSet<Name>>,
    /// Tests the table's own time column.
    pub time_ms: Range<i64>,
}

impl Condition {
    pub fn of(filter: &Expr, kind: Kind) -> Option<Self> {
        let is_foreign = |expr: &Expr| {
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
        if filter.is_volatile() || filter.exists(is_foreign).ok()? {
            return None;
        }
        let (mut has_metric, mut has_host) = (false, false);
        for (_, content) in used_columns(filter, kind) {
            match content {
                Content::Label(Label::Host) => has_host = true,
                Content::Label(Label::Uuid) => (has_metric, has_host) = (true, has_host || !kind.level().is_cluster),
                Content::Label(Label::Cluster) => {}
                Content::Label(_) => has_metric = true,
                Content::Figure(Figure::Time | Figure::ServerTime) => return time_range(filter).map(Self::Time),
                Content::Figure(_) => return None,
            }
        }
        Some(match (has_metric, has_host) {
            (true, true) => Self::Series,
            (false, true) => Self::Host,
            (_, false) => Self::Metric,
        })
    }
}

impl Wanted {
    pub fn new(table: &SeriesTable, session: &dyn Session, filters: &[Expr]) -> Result<Self> {
        let SeriesTable { kind, source } = table;
        let conditions: Vec<_> =
            filters.iter().filter_map(|filter| Some((Condition::of(filter, *kind)?, filter))).collect();
        let about = |subject: Condition| -> Vec<&Expr> {
            conditions.iter().filter(|(condition, _)| *condition == subject).map(|(_, filter)| *filter).collect()
        };
        let (of_hosts, of_series) = (about(Condition::Host), about(Condition::Series));

        let held = source.metrics.iter().enumerate().filter(|(_, served)| kind.holds(served));
        let mut metrics = held.map(|(index, served)| (Key { metric: Some(served), host: None }, index)).collect();
        sift(&mut metrics, &about(Condition::Metric), table, session)?;
        let mut hosts = source
            .hosts
            .iter()
            .map(|(name, host)| (Key { metric: None, host: Some((name, host.uuid)) }, host))
            .collect();
        sift(&mut hosts, &of_hosts, table, session)?;
        let mut indices: BTreeSet<usize> = metrics.iter().map(|(_, index)| *index).collect();
        let mut names: BTreeSet<&Name> = hosts.iter().filter_map(|(key, _)| Some(key.host?.0)).collect();

        if !of_series.is_empty() {
            let mut by_app = BTreeMap::<_, Vec<_>>::new();
            for (key, host) in &hosts {
                host.apps.iter().for_each(|(app, instance)| by_app.entry((app, instance)).or_default().push(key.host));
            }
            let mut series = metrics
                .iter()
                .flat_map(|(key, index)| {
                    let Metric { app, instance, .. } = &source.metrics[*index].metric;
                    by_app.get(&(app, instance)).into_iter().flatten().map(|host| (Key { host: *host, ..*key }, *index))
                })
                .peekable();
            (indices, names) = Default::default();
            while series.peek().is_some() {
                let mut some = series.by_ref().take(TESTED_AT_ONCE).collect();
                sift(&mut some, &of_series, table, session)?;
                indices.extend(some.iter().map(|(_, index)| index));
                names.extend(some.iter().filter_map(|(key, _)| Some(key.host?.0)));
            }
        }

        let stored = |index: usize| {
            let served = &source.metrics[index];
            (served.origin.clone().unwrap_or_else(|| (served.metric.clone(), Name::default())), index)
        };
        let ranges = conditions
            .iter()
            .filter_map(|(condition, _)| if let Condition::Time(range) = condition { Some(range) } else { None });
        Ok(Self {
            metrics: indices.into_iter().map(stored).collect(),
            hosts: (names.len() < source.hosts.len()).then(|| names.into_iter().cloned().collect()),
            time_ms: ranges.fold(0..LAST_TIME_MS, |all, range| all.start.max(range.start)..all.end.min(range.end)),
        })
    }
}

/// Keeps the items whose keys pass all `filters`.
fn sift<T>(items: &mut Vec<(Key, T)>, filters: &[&Expr], table: &SeriesTable, session: &dyn Session) -> Result<()> {
    for filter in filters {
        let (used, keys) = (used_columns(filter, table.kind), items.iter().map(|(key, _)| *key).collect::<Vec<_>>());
        let labels =
            used.iter().filter_map(|(_, content)| if let Content::Label(label) = content { Some(label) } else { None });
        let values = labels.map(|label| label.values(&keys, &table.source.cluster)).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(keys.len()));
        let batch = RecordBatch::try_new_with_options(columns::schema(&used), values, &options)?;
        let test = session.create_physical_expr((*filter).clone(), &DFSchema::try_from(batch.schema())?)?;
        let verdicts = test.evaluate(&batch)?.into_array(keys.len())?;
        let mut verdicts = verdicts.as_boolean_opt().into_iter().flatten();
        items.retain(|_| verdicts.next() == Some(Some(true)));
    }
    Ok(())
}

fn used_columns(filter: &Expr, kind: Kind) -> Vec<columns::Column> {
    let used = filter.column_refs();
    kind.columns().into_iter().filter(|(name, _)| used.iter().any(|column| column.name == *name)).collect()
}

/// The whole milliseconds that a comparison of the time column with a constant lets through.
fn time_range(filter: &Expr) -> Option<Range<i64>> {
    const NS: i128 = 1_000_000;
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
    let (column, operator, constant) = match (&**left, &**right) {
        (column, Expr::Literal(constant, _)) => (column, *op, constant),
        (Expr::Literal(constant, _), column) => (column, op.swap()?, constant),
        _ => return None,
    };
    let is_finer = |kind: &DataType| matches!(kind, DataType::Timestamp(unit, _) if *unit != TimeUnit::Second);
    let column = match column {
        Expr::Cast(cast)
            if is_finer(cast.field.data_type())
                && matches!(cast.expr.try_as_col(), Some(column) if column.name == "time") =>
        {
            &cast.expr
        }
        other => other,
    };
    column.try_as_col()?;
    let nanoseconds = match *constant {
        ScalarValue::Int64(Some(time)) | ScalarValue::TimestampMillisecond(Some(time), _) => i128::from(time) * NS,
        ScalarValue::TimestampMicrosecond(Some(time), _) => i128::from(time) * 1000,
        ScalarValue::TimestampNanosecond(Some(time), _) => i128::from(time),
        _ => return None,
    };
    let within = |ms: i128| ms.clamp(0, LAST_TIME_MS.into()) as i64;
    let (at_or_after, after) = (within((nanoseconds + NS - 1).div_euclid(NS)), within(nanoseconds.div_euclid(NS) + 1));
    match operator {
        Operator::Eq => Some(at_or_after..after),
        Operator::Gt => Some(after..LAST_TIME_MS),
        Operator::GtEq => Some(at_or_after..LAST_TIME_MS),
        Operator::Lt => Some(0..at_or_after),
        Operator::LtEq => Some(0..after),
        _ => None,
    }
}
