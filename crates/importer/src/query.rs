//! A query for a range of rows, and how to split it until AMS has no reason to cut the reply. This file does no I/O.

use std::ops::Range;

use series::Name;

use crate::inventory::{ListedMetric, MetricGroup};
use crate::table::AmsTable;

/// Asked about more hosts than this, the AMS of Ambari 2.5 and 2.6 silently answers for the 20 with the highest values.
const MAX_HOSTS: usize = 20;
/// The API gives a rolled-up row only through these function suffixes.
pub(crate) const FUNCTIONS: [&str; 4] = ["avg", "sum", "min", "max"];

/// Asks for every row of some series in a time range.
#[derive(Clone)]
pub(crate) struct RangeQuery<'a> {
    pub table: AmsTable,
    /// The metrics share their app and instance. There is at least one.
    pub metrics: &'a [ListedMetric],
    /// Empty for the cluster's series.
    pub hosts: &'a [Name],
    /// Both ends are multiples of the table's step.
    pub time_ms: Range<i64>,
}

impl<'a> RangeQuery<'a> {
    pub fn new(table: AmsTable, group: &'a MetricGroup, time_ms: Range<i64>) -> Self {
        Self { table, metrics: &group.metrics, hosts: &group.hosts, time_ms }
    }

    /// The number of rows that AMS expects, and compares with its limit before it runs the query.
    pub fn estimated_rows(&self) -> usize {
        let steps = (self.time_ms.end - self.time_ms.start) / self.table.row_step().ms();
        usize::try_from(steps).unwrap_or(0) * self.metrics.len() * self.hosts.len().max(1)
    }

    /// Whether the query is small enough to send. It may fill four fifths of the limit, so that a cut reply stands out.
    pub fn fits(&self, row_limit: usize) -> bool {
        self.estimated_rows() <= (row_limit * 4 / 5).max(1) && self.hosts.len() <= MAX_HOSTS
    }

    /// Whether a reply of so many rows may lack some. That is assumed from nine tenths of the limit on.
    ///
    /// A reply above the limit may be cut too, because AMS's real limit may be higher than the one that the client uses:
    /// that of Ambari 2.6 is 15,840. Such a reply is accepted only if the query cannot be split.
    pub fn may_be_cut(&self, rows: usize, row_limit: usize) -> bool {
        rows >= row_limit - row_limit / 10 && (rows <= row_limit || self.split().is_some())
    }

    /// Splits the query in two: by metrics, else by hosts, else by time. Returns `None` for one step of one series.
    pub fn split(&self) -> Option<[Self; 2]> {
        if self.metrics.len() > 1 && self.hosts.len() <= MAX_HOSTS {
            return Some(halves(self.metrics).map(|metrics| Self { metrics, ..self.clone() }));
        }
        if self.hosts.len() > 1 {
            return Some(halves(self.hosts).map(|hosts| Self { hosts, ..self.clone() }));
        }
        let Range { start, end } = self.time_ms;
        let middle = self.table.row_step().floor(start.midpoint(end));
        (middle > start).then(|| [start..middle, middle..end].map(|time_ms| Self { time_ms, ..self.clone() }))
    }

    /// The parameters of `GET /metrics`. They name the precision, so that AMS does not choose a coarser table.
    pub fn parameters(&self) -> Vec<(&'static str, String)> {
        let is_raw = self.table.is_raw();
        let names =
            self.metrics.iter().map(|listed| listed.pattern().unwrap_or_else(|| listed.metric.name.to_string()));
        let names: Vec<String> = if is_raw {
            names.collect()
        } else {
            names.flat_map(|name| FUNCTIONS.map(|function| format!("{name}._{function}"))).collect()
        };
        // AMS stamps a rolled-up row at its end or just before, so the range must exclude its start and include its end.
        let shift_ms = i64::from(!is_raw);
        let metric = &self.metrics[0].metric;
        let mut parameters = vec![
            ("metricNames", names.join(",")),
            ("appId", metric.app.to_string()),
            ("instanceId", metric.instance.to_string()),
            ("hostname", self.hosts.join(",")),
            ("startTime", (self.time_ms.start + shift_ms).to_string()),
            ("endTime", (self.time_ms.end + shift_ms).to_string()),
            ("precision", self.table.precision.to_owned()),
            // Without grouping, each stored row of raw points is one entry of the reply, so the rows can be counted.
            ("grouped", (!is_raw).to_string()),
        ];
        parameters.retain(|(_, value)| !value.is_empty());
        parameters
    }
}

fn halves<T>(items: &[T]) -> [&[T]; 2] {
    items.split_at(items.len() / 2).into()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const MINUTE_MS: i64 = 60_000;

    fn group(metrics: usize, hosts: usize) -> MetricGroup {
        MetricGroup {
            metrics: (0..metrics).map(|number| ListedMetric::example("app", &format!("m{number}"))).collect(),
            hosts: (0..hosts).map(|number| format!("h{number}").into()).collect(),
        }
    }

    #[test]
    fn splitting_ends_in_queries_that_fit_and_ask_for_each_row_once() {
        let group = group(3, 45);
        for row_limit in [1, 7, 5760] {
            let mut queries = vec![RangeQuery::new(AmsTable::RAW, &group, 0..11 * MINUTE_MS)];
            let mut rows = BTreeSet::new();
            while let Some(query) = queries.pop() {
                if !query.fits(row_limit) {
                    queries.extend(query.split().unwrap());
                    continue;
                }
                assert!(query.hosts.len() <= 20 && query.estimated_rows() <= row_limit);
                for listed in query.metrics {
                    for host in query.hosts {
                        let minutes = query.time_ms.start / MINUTE_MS..query.time_ms.end / MINUTE_MS;
                        minutes.for_each(|minute| assert!(rows.insert((&listed.metric.name, host, minute))));
                    }
                }
            }
            assert_eq!(rows.len(), 3 * 45 * 11);
        }
    }

    #[test]
    fn a_reply_near_the_limit_is_distrusted_and_one_above_it_only_while_the_query_can_be_split() {
        let group = group(1, 1);
        let verdicts = |minutes: i64| {
            let query = RangeQuery::new(AmsTable::RAW, &group, 0..minutes * MINUTE_MS);
            [89, 90, 100, 101].map(|rows| query.may_be_cut(rows, 100))
        };
        assert_eq!(verdicts(2), [false, true, true, true]);
        assert_eq!(verdicts(1), [false, true, true, false]);
    }

    #[test]
    fn rolled_up_rows_are_asked_for_by_their_end_and_with_every_function() {
        let group = group(1, 0);
        let parameters = RangeQuery::new(AmsTable::CLUSTER_MINUTES, &group, 0..5 * MINUTE_MS).parameters();
        let pairs: Vec<_> = parameters.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(
            pairs.join("&"),
            "metricNames=m0._avg,m0._sum,m0._min,m0._max&appId=app&startTime=1&endTime=300001&precision=minutes&grouped=true"
        );
    }
}
