//! Turns a reply of AMS to `GET /metrics` into series of buckets.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use series::{Bucket, LAST_TIME_MS, Metric, Name, Point, Series, fold_into};

use crate::inventory::ListedMetric;
use crate::query::{FUNCTIONS, RangeQuery};

/// A cluster's row may cover a fractional number of hosts, since that is a mean over its slices. A bucket counts in
/// whole numbers, so such a row is stored as if it had this many slices.
const FRACTION_SLICES: i64 = 1 << 30;

/// The values of one row, in the order of [`FUNCTIONS`]. A raw point has only the first.
type FunctionValues = [Option<f64>; 4];

#[derive(Deserialize)]
pub(crate) struct Reply {
    metrics: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    metricname: Name,
    hostname: Option<Name>,
    instanceid: Option<Name>,
    #[serde(default)]
    metrics: BTreeMap<i64, Value>,
}

/// The rows of one reply. A raw point is a bucket with one value.
#[derive(Default)]
pub(crate) struct Rows<'a> {
    pub series: Vec<(Series<Bucket>, &'a ListedMetric)>,
    /// The number of rows that were left out because their value is null, NaN or infinite.
    pub empty_values: usize,
}

impl Reply {
    /// The number of rows that AMS has read for this reply, which is what its limit applies to.
    pub fn stored_rows(&self, query: &RangeQuery) -> usize {
        if query.table.is_raw() {
            return self.metrics.len();
        }
        let values: usize = self.metrics.iter().map(|entry| entry.metrics.len()).sum();
        values.div_ceil(FUNCTIONS.len())
    }

    /// Returns the rows of the query's metrics. Others that a pattern has matched are dropped, since they have their own query.
    pub fn into_rows<'a>(self, query: &RangeQuery<'a>) -> Rows<'a> {
        let mut rows = Rows::default();
        for ((metric_index, instance, host), values_by_stamp) in self.values_by_series(query) {
            let mut buckets = Vec::new();
            for (stamp_ms, values) in values_by_stamp {
                // A rolled-up row may be stamped at its very end, which is the first moment of the next step.
                let time_ms = if query.table.is_raw() { stamp_ms } else { stamp_ms - 1 };
                let row = bucket(time_ms, values, query.hosts.is_empty());
                rows.empty_values += usize::from(row.is_none());
                fold_into(&mut buckets, row, query.table.level.step.ms());
            }
            let listed = &query.metrics[metric_index];
            let metric = Metric { instance, ..listed.metric.clone() };
            rows.series.push((Series { metric, host, points: buckets }, listed));
        }
        rows
    }

    /// Joins the entries of each series. The key is the metric's index in the query, the instance and the host.
    fn values_by_series(self, query: &RangeQuery) -> BTreeMap<(usize, Name, Name), BTreeMap<i64, FunctionValues>> {
        let mut by_series = BTreeMap::<_, BTreeMap<i64, FunctionValues>>::new();
        for Entry { metricname, hostname, instanceid, metrics } in self.metrics {
            let with_function = metricname.rsplit_once("._").filter(|_| !query.table.is_raw());
            let (name, function) = with_function.unwrap_or((&metricname, FUNCTIONS[0]));
            let metric_index = query.metrics.iter().position(|listed| *listed.metric.name == *name);
            let function_index = FUNCTIONS.iter().position(|known| *known == function);
            let (Some(metric_index), Some(function_index)) = (metric_index, function_index) else { continue };

            let asked_instance = &query.metrics[metric_index].metric.instance;
            let instance = instanceid.filter(|id| !id.is_empty()).unwrap_or_else(|| asked_instance.clone());
            let host = hostname.filter(|_| !query.hosts.is_empty()).unwrap_or_default();
            let by_stamp = by_series.entry((metric_index, instance, host)).or_default();
            for (stamp_ms, value) in metrics.into_iter().filter(|(stamp_ms, _)| (1..LAST_TIME_MS).contains(stamp_ms)) {
                // Of two values for one time the larger wins, as it does in the store.
                let kept = &mut by_stamp.entry(stamp_ms).or_default()[function_index];
                *kept = kept.iter().copied().chain(finite_number(&value)).reduce(f64::max);
            }
        }
        by_series
    }
}

fn finite_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|value| value.is_finite())
}

/// Builds the bucket of one row, unless it has no mean.
///
/// The API gives no count, but the sum divided by the mean is one. It counts the hosts in a cluster's row and the points
/// in an event metric's row. In any other row it is 1.
fn bucket(time_ms: i64, [mean, sum, min, max]: FunctionValues, is_cluster: bool) -> Option<Bucket> {
    let mean = mean?;
    let sum = sum.unwrap_or(mean);
    let single = Bucket {
        min: min.unwrap_or(mean),
        max: max.unwrap_or(mean),
        slices: is_cluster.into(),
        ..Bucket::of(Point { time_ms, value: mean })
    };
    let count = sum / mean;
    let is_plausible = (0.5..1e9).contains(&count);
    let is_whole = (count - count.round()).abs() < 1e-9;
    Some(if is_plausible && is_whole {
        Bucket { sum, count: count.round() as i64, ..single }
    } else if is_plausible && is_cluster {
        let scale = FRACTION_SLICES as f64;
        Bucket { sum: sum * scale, count: (count * scale).round() as i64, slices: FRACTION_SLICES, ..single }
    } else {
        single
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};
    use series::Statistic;

    use super::*;
    use crate::inventory::MetricGroup;
    use crate::table::AmsTable;

    fn group(hosts: &[&str]) -> MetricGroup {
        let hosts = hosts.iter().map(|host| (*host).into()).collect();
        MetricGroup { metrics: vec![ListedMetric::example("app", "m")], hosts }
    }

    #[test]
    fn raw_posts_are_joined_and_other_metrics_and_empty_values_are_left_out() {
        let group = group(&["h"]);
        let query = RangeQuery::new(AmsTable::RAW, &group, 0..60_000);
        let entries = json!([
            {"metricname": "m", "hostname": "h", "metrics": {"1000": 1, "2000": "NaN", "0": 9}},
            {"metricname": "m", "hostname": "h", "metrics": {"1000": 3, "3000": "2.5"}},
            {"metricname": "other", "hostname": "h", "metrics": {"4000": 4}},
        ]);
        let reply: Reply = from_value(json!({ "metrics": entries })).unwrap();
        assert_eq!(reply.stored_rows(&query), 3);
        let rows = reply.into_rows(&query);
        let points: Vec<_> = rows.series[0].0.points.iter().map(|row| (row.last.time_ms, row.last.value)).collect();
        assert_eq!((rows.series.len(), rows.empty_values, points), (1, 1, vec![(1000, 3.0), (3000, 2.5)]));
    }

    #[test]
    fn a_clusters_row_keeps_all_four_values_whatever_the_number_of_hosts() {
        let group = group(&[]);
        let query = RangeQuery::new(AmsTable::CLUSTER_MINUTES, &group, 0..300_000);
        for values in [[4.0, 12.0, 1.0, 7.0], [4.0, 10.0, 1.0, 7.0], [0.0, 0.0, -1.0, 1.0]] {
            let entry =
                |(function, value)| json!({"metricname": format!("m._{function}"), "metrics": {"300000": value}});
            let entries: Vec<_> = FUNCTIONS.into_iter().zip(values).map(entry).collect();
            let reply: Reply = from_value(json!({ "metrics": entries })).unwrap();
            assert_eq!(reply.stored_rows(&query), 1);
            let rows = reply.into_rows(&query);
            let row = &rows.series[0].0.points[0];
            let statistics = [Statistic::Mean, Statistic::Total, Statistic::Min, Statistic::Max];
            let found = statistics.map(|statistic| row.point(statistic).value);
            assert_eq!((row.start_ms, found), (0, values));
        }
    }
}
