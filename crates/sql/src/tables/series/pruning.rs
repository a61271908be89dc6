//! Works out from a query's filters which series and which range of time must be read.
//!
//! A filter on names or ids is not analysed. It is evaluated on the lists of metrics and hosts, so it prunes whatever
//! its form is.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use ams::Served;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use series::{Host, LAST_TIME_MS, Metric, Name};

use super::columns::{self, Content, Label, Measure, SeriesKey};
use super::table::{SeriesKind, SeriesTable};
use crate::tables::filters;

/// A filter is evaluated on this many series at a time, since there may be millions of pairs of a metric and a host.
const SERIES_PER_BATCH: usize = 8192;

/// What a filter restricts.
#[derive(Debug, PartialEq)]
pub(super) enum FilterScope {
    Time(Range<i64>),
    Metric,
    Host,
    /// The filter involves both the metric and the host, as one on a series' id does. The scan reads every combination
    /// of the metrics and hosts that pass, so DataFusion must apply the filter again to the rows.
    Series,
}

/// The series and the range of time that one scan reads.
pub(super) struct ScanTargets {
    /// Maps a stored series to the metric that it is served as. The key is the stored metric and a name,
    /// which is empty unless the series covers only the hosts that ran the app of that name.
    pub metrics: HashMap<(Metric, Name), Served>,
    /// Whether those are the hosts' series of all reported metrics.
    pub has_all_metrics: bool,
    /// This is `None` if all hosts are read.
    pub hosts: Option<BTreeSet<Name>>,
    /// The range of the table's time column, which for a roll-up may be later than its bucket's start.
    pub time_ms: Range<i64>,
}

impl FilterScope {
    /// Classifies `filter`, or returns `None` if the scan cannot apply it.
    pub fn of(filter: &Expr, kind: SeriesKind) -> Option<Self> {
        if !filters::depends_only_on_row(filter) {
            return None;
        }
        let mut has_metric = false;
        let mut has_host = false;
        for (_, content) in used_columns(filter, kind) {
            match content {
                Content::Label(Label::Host) => has_host = true,
                Content::Label(Label::Uuid) => {
                    has_metric = true;
                    // The id of a cluster's series has no part for a host.
                    has_host |= !kind.level().is_cluster;
                }
                Content::Label(Label::Cluster) => {}
                Content::Label(_) => has_metric = true,
                Content::Measure(Measure::Time | Measure::ServerTime) => {
                    return filters::time_range(filter).map(Self::Time);
                }
                Content::Measure(_) => return None,
            }
        }
        Some(match (has_metric, has_host) {
            (true, true) => Self::Series,
            (false, true) => Self::Host,
            (_, false) => Self::Metric,
        })
    }
}

impl ScanTargets {
    pub fn new(table: &SeriesTable, session: &dyn Session, filters: &[Expr]) -> Result<Self> {
        let SeriesTable { kind, context } = table;
        let mut time_ms = 0..LAST_TIME_MS;
        let mut metric_filters = Vec::new();
        let mut host_filters = Vec::new();
        let mut series_filters = Vec::new();
        for filter in filters {
            match FilterScope::of(filter, *kind) {
                Some(FilterScope::Time(range)) => time_ms = time_ms.start.max(range.start)..time_ms.end.min(range.end),
                Some(FilterScope::Metric) => metric_filters.push(filter),
                Some(FilterScope::Host) => host_filters.push(filter),
                Some(FilterScope::Series) => series_filters.push(filter),
                None => {}
            }
        }

        let host_key = |name, host: &Host| SeriesKey { metric: None, host: Some((name, host.uuid)) };
        let mut hosts = context.hosts.iter().map(|(name, host)| (host_key(name, host), host)).collect();
        retain_matching(&mut hosts, &host_filters, table, session)?;

        let mut metrics = HashMap::new();
        let mut paired_hosts = BTreeSet::<&Name>::new();
        let mut reported_count = 0;
        for batch in context.metric_batches() {
            let batch = batch?;
            reported_count += batch.iter().filter(|served| served.origin.is_none()).count();
            let held = batch.iter().filter(|served| kind.holds(served));
            let mut keys = held.map(|served| (SeriesKey { metric: Some(served), host: None }, ())).collect();
            retain_matching(&mut keys, &metric_filters, table, session)?;
            let mut passing: Vec<&Served> = keys.iter().filter_map(|(key, ())| key.metric).collect();
            if !series_filters.is_empty() {
                paired_hosts.extend(retain_paired(&mut passing, &hosts, &series_filters, table, session)?);
            }
            let stored_series =
                |served: &Served| served.origin.clone().unwrap_or_else(|| (served.metric.clone(), Name::default()));
            metrics.extend(passing.into_iter().map(|served| (stored_series(served), served.clone())));
        }

        let host_names: BTreeSet<&Name> = if series_filters.is_empty() {
            hosts.iter().filter_map(|(key, _)| Some(key.host?.0)).collect()
        } else {
            paired_hosts
        };
        Ok(Self {
            has_all_metrics: !kind.level().is_cluster && metrics.len() == reported_count,
            metrics,
            hosts: (host_names.len() < context.hosts.len()).then(|| host_names.into_iter().cloned().collect()),
            time_ms,
        })
    }
}

/// Pairs each metric with each host that has reported for its app and instance, and evaluates `filters` on the pairs.
/// Keeps the metrics that are in any pair which passes, and returns the names of the hosts that are.
fn retain_paired<'a>(
    metrics: &mut Vec<&Served>,
    hosts: &[(SeriesKey<'a>, &Host)],
    filters: &[&Expr],
    table: &SeriesTable,
    session: &dyn Session,
) -> Result<BTreeSet<&'a Name>> {
    let mut hosts_by_app = BTreeMap::<_, Vec<_>>::new();
    for (key, host) in hosts {
        for (app, instance) in &host.apps {
            hosts_by_app.entry((app, instance)).or_default().push(key.host);
        }
    }
    let pairs = metrics.iter().copied().enumerate().flat_map(|(index, served)| {
        let hosts = hosts_by_app.get(&(&served.metric.app, &served.metric.instance)).into_iter().flatten();
        hosts.map(move |host| (SeriesKey { metric: Some(served), host: *host }, (index, *host)))
    });
    let mut pairs = pairs.peekable();

    let mut metric_indices = BTreeSet::<usize>::new();
    let mut host_names = BTreeSet::new();
    while pairs.peek().is_some() {
        let mut batch = pairs.by_ref().take(SERIES_PER_BATCH).collect();
        retain_matching(&mut batch, filters, table, session)?;
        metric_indices.extend(batch.iter().map(|(_, (index, _))| *index));
        host_names.extend(batch.iter().filter_map(|(_, (_, host))| Some(host.as_ref()?.0)));
    }
    *metrics = metric_indices.into_iter().map(|index| metrics[index]).collect();
    Ok(host_names)
}

/// Keeps the items whose keys pass all `filters`, by evaluating each filter on a batch of their labels.
fn retain_matching<T>(
    items: &mut Vec<(SeriesKey, T)>,
    filters: &[&Expr],
    table: &SeriesTable,
    session: &dyn Session,
) -> Result<()> {
    for filter in filters {
        let used = used_columns(filter, table.kind);
        let keys: Vec<_> = items.iter().map(|(key, _)| *key).collect();
        let labels =
            used.iter().filter_map(|(_, content)| if let Content::Label(label) = content { Some(label) } else { None });
        let values = labels.map(|label| label.values(&keys, &table.context.cluster)).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(keys.len()));
        let batch = RecordBatch::try_new_with_options(columns::schema(&used), values, &options)?;
        filters::retain_passing(items, &batch, filter, session)?;
    }
    Ok(())
}

fn used_columns(filter: &Expr, kind: SeriesKind) -> Vec<columns::Column> {
    let used = filter.column_refs();
    kind.columns().into_iter().filter(|(name, _)| used.iter().any(|column| column.name == *name)).collect()
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::datatypes::{DataType, TimeUnit};
    use datafusion::common::ScalarValue;
    use datafusion::logical_expr::{Operator, binary_expr, cast, col, lit, placeholder};
    use series::Step;
    use store::Level;

    use super::*;
    use crate::tables::filters::time_range;

    fn nanoseconds(time: i64) -> Expr {
        lit(ScalarValue::TimestampNanosecond(Some(time), None))
    }

    #[test]
    fn a_range_holds_exactly_the_milliseconds_that_pass_the_comparison() {
        type Compare = fn(&i64, &i64) -> bool;
        let operators: [(Operator, Compare); 5] = [
            (Operator::Eq, i64::eq),
            (Operator::Gt, i64::gt),
            (Operator::GtEq, i64::ge),
            (Operator::Lt, i64::lt),
            (Operator::LtEq, i64::le),
        ];
        for (operator, compare) in operators {
            for constant in [-1_500_000, -1, 0, 1, 1_999_999, 2_000_000, 2_000_001, i64::MAX] {
                let range = time_range(&binary_expr(col("time"), operator, nanoseconds(constant))).unwrap();
                for time_ms in 0..5 {
                    let passes = compare(&(time_ms * 1_000_000), &constant);
                    assert_eq!(range.contains(&time_ms), passes, "{time_ms} ms {operator} {constant} ns");
                }
                let swapped = binary_expr(nanoseconds(constant), operator.swap().unwrap(), col("time"));
                assert_eq!(time_range(&swapped), Some(range));
            }
        }
    }

    #[test]
    fn only_a_cast_that_loses_nothing_is_looked_through() {
        let before = |unit| cast(col("time"), DataType::Timestamp(unit, None)).lt(nanoseconds(2_000_000));
        assert_eq!(time_range(&before(TimeUnit::Nanosecond)), Some(0..2));
        assert_eq!(time_range(&before(TimeUnit::Second)), None);
    }

    #[test]
    fn a_filter_is_classified_by_the_columns_that_it_uses() {
        let is_x = |column: &str| col(column).eq(lit("x"));
        let cluster_hours = SeriesKind::Rollups(Level::cluster(Step::Hour));
        for (kind, filter, expected) in [
            (SeriesKind::Points, is_x("metric").or(is_x("app")), Some(FilterScope::Metric)),
            (SeriesKind::Points, is_x("host"), Some(FilterScope::Host)),
            (SeriesKind::Points, is_x("metric").or(is_x("host")), Some(FilterScope::Series)),
            (SeriesKind::Minutes, is_x("uuid"), Some(FilterScope::Series)),
            (cluster_hours, is_x("uuid"), Some(FilterScope::Metric)),
            (SeriesKind::Minutes, col("server_time").lt(lit(5_i64)), Some(FilterScope::Time(0..5))),
            (SeriesKind::Minutes, col("server_time").not_eq(lit(5_i64)), None),
            (SeriesKind::Points, is_x("host").or(col("time").lt(nanoseconds(0))), None),
            (SeriesKind::Points, col("value").gt(lit(1.0)), None),
            (SeriesKind::Points, col("host").eq(placeholder("$1")), None),
        ] {
            assert_eq!(FilterScope::of(&filter, kind), expected, "{filter}");
        }
    }
}
