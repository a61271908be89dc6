//! Checks an import by asking AMS and howdah the same queries about a sample of the series.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use ams::Parameters;
use chrono::DateTime;
use series::{Bucket, Name, Series, Statistic};

use crate::client::{Client, QueryError, Retry};
use crate::error::Error;
use crate::inventory::{ListedMetric, MetricGroup};
use crate::query::RangeQuery;
use crate::reply::Reply;
use crate::table::AmsTable;

/// Comparing every series would take as long as the import.
const SERIES_PER_APP: usize = 5;
/// How many of a series' newest steps are compared. These are 12 hours of raw points, or two years of days.
const STEPS: i64 = 720;
/// A mean is stored as a sum and a count, so its last digits may differ.
const RELATIVE_TOLERANCE: f64 = 1e-6;

/// How well howdah's answers agree with AMS's.
#[derive(Debug, Default)]
pub struct Comparison {
    /// The number of AMS's rows that were looked for in howdah.
    pub rows: usize,
    /// The number of those rows that howdah lacks, or gives with another value.
    pub differing_rows: usize,
    /// One line for the first difference of each series, and one for each series that could not be compared.
    pub differences: Vec<String>,
}

/// Why howdah's rows could not be read.
#[derive(Debug, thiserror::Error)]
enum AnswerError<E> {
    #[error("{0}")]
    Refused(E),
    #[error(transparent)]
    Malformed(serde_json::Error),
}

impl Comparison {
    /// Compares the rows of one series. `howdah` answers `GET /metrics` from the archive.
    pub(crate) async fn add<E: Display>(
        &mut self,
        query: RangeQuery<'_>,
        client: &mut Client,
        howdah: &impl AsyncFn(&Parameters) -> Result<Vec<u8>, E>,
    ) -> Result<(), Error> {
        let mut queries = vec![query];
        while let Some(query) = queries.pop() {
            let difference = match (client.query(&query, Retry::Yes).await, query.split()) {
                (Ok(reply), _) => self.add_reply(reply, &query, howdah).await,
                (Err(QueryError::TooLarge), Some(halves)) => {
                    queries.extend(halves);
                    None
                }
                (Err(QueryError::TooLarge), None) => Some("AMS refuses even one step of it".to_owned()),
                (Err(QueryError::Failed(cause)), _) => Some(format!("AMS fails: {cause}")),
                (Err(QueryError::Fatal(error)), _) => return Err(error),
            };
            self.differences.extend(difference.map(|difference| format!("{}: {difference}", title(&query))));
        }
        Ok(())
    }

    /// Looks for each row of AMS's reply in howdah, and describes the first difference.
    async fn add_reply<E: Display>(
        &mut self,
        reply: Reply,
        query: &RangeQuery<'_>,
        howdah: &impl AsyncFn(&Parameters) -> Result<Vec<u8>, E>,
    ) -> Option<String> {
        let mut first_difference = None;
        for (expected, _) in reply.into_rows(query).series {
            let found = match rows_in_howdah(&expected, query, howdah).await {
                Ok(found) => found,
                Err(cause) => return Some(format!("howdah fails: {cause}")),
            };
            self.rows += expected.points.len();
            for difference in expected.points.iter().filter_map(|row| difference(row, found.get(&row.start_ms))) {
                self.differing_rows += 1;
                first_difference.get_or_insert(difference);
            }
        }
        first_difference
    }
}

/// Picks single series, spread evenly over each app's metrics and hosts.
pub(crate) fn sample(groups: &[MetricGroup]) -> Vec<MetricGroup> {
    let mut by_app = BTreeMap::<&Name, Vec<(&ListedMetric, &[Name])>>::new();
    for group in groups {
        for listed in &group.metrics {
            by_app.entry(&listed.metric.app).or_default().push((listed, &group.hosts));
        }
    }
    let mut sample = Vec::new();
    for metrics in by_app.values() {
        let stride = metrics.len().div_ceil(SERIES_PER_APP);
        for (number, (listed, hosts)) in metrics.iter().step_by(stride).enumerate() {
            let host = hosts.get(number * hosts.len() / SERIES_PER_APP);
            sample.push(MetricGroup { metrics: vec![(*listed).clone()], hosts: Vec::from_iter(host.cloned()) });
        }
    }
    sample
}

/// Returns the newest part of the range that was `copied`, as far as the archive keeps it from `horizon_ms` on.
pub(crate) fn time_range(table: AmsTable, copied: &Range<i64>, horizon_ms: i64) -> Option<Range<i64>> {
    let step = table.row_step();
    // The first kept step is left out, because it may expire during the comparison.
    let kept_from_ms = step.ceil(horizon_ms) + step.ms();
    let start_ms = copied.start.max(kept_from_ms).max(copied.end - STEPS * step.ms());
    (start_ms < copied.end).then_some(start_ms..copied.end)
}

/// Returns howdah's rows of the same series as `expected`, by their start.
async fn rows_in_howdah<E>(
    expected: &Series<Bucket>,
    query: &RangeQuery<'_>,
    howdah: &impl AsyncFn(&Parameters) -> Result<Vec<u8>, E>,
) -> Result<BTreeMap<i64, Bucket>, AnswerError<E>> {
    // Ambari 2.6 lists no instances, so the instance is taken from its reply.
    let metrics = &[ListedMetric { metric: expected.metric.clone(), ..query.metrics[0].clone() }];
    // AMS answers with whole posts, whose points may lie outside the range.
    let margin_ms = query.table.margin_ms();
    let time_ms = query.time_ms.start - margin_ms..query.time_ms.end + margin_ms;
    let wider = RangeQuery { metrics, time_ms, ..*query };

    let query_string = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(wider.parameters()).finish();
    let body = howdah(&Parameters::parse(&query_string, None)).await.map_err(AnswerError::Refused)?;
    let reply: Reply = serde_json::from_slice(&body).map_err(AnswerError::Malformed)?;
    let same_series = reply.into_rows(&wider).series.into_iter().filter(|(found, _)| found.metric == expected.metric);
    Ok(same_series.flat_map(|(found, _)| found.points).map(|row| (row.start_ms, row)).collect())
}

fn difference(in_ams: &Bucket, in_howdah: Option<&Bucket>) -> Option<String> {
    let time = DateTime::from_timestamp_millis(in_ams.start_ms).unwrap_or_default();
    let Some(in_howdah) = in_howdah else { return Some(format!("howdah lacks the row of {time}")) };
    let statistics = [("mean", Statistic::Mean), ("minimum", Statistic::Min), ("maximum", Statistic::Max)];
    statistics.into_iter().find_map(|(name, statistic)| {
        let expected = in_ams.point(statistic).value;
        let found = in_howdah.point(statistic).value;
        let is_equal = (found - expected).abs() <= RELATIVE_TOLERANCE * expected.abs();
        (!is_equal).then(|| format!("the {name} at {time} is {expected} in AMS and {found} in howdah"))
    })
}

fn title(query: &RangeQuery<'_>) -> String {
    let metric = &query.metrics[0].metric;
    let host = query.hosts.first().map(|host| format!(" on {host}")).unwrap_or_default();
    format!("{}: {} of {}{host}", query.table.name, metric.name, metric.app)
}

#[cfg(test)]
mod tests {
    use series::Point;

    use super::*;

    const MINUTE_MS: i64 = 60_000;

    #[test]
    fn the_newest_steps_that_the_archive_keeps_are_compared() {
        let copied = 0..1000 * MINUTE_MS;
        let range = |horizon_minute: i64| time_range(AmsTable::RAW, &copied, horizon_minute * MINUTE_MS);
        assert_eq!(range(0), Some(280 * MINUTE_MS..copied.end));
        assert_eq!(range(500), Some(501 * MINUTE_MS..copied.end));
        assert_eq!(range(999), None);
    }

    #[test]
    fn the_sample_is_spread_over_metrics_and_hosts() {
        let metrics = (0..10).map(|number| ListedMetric::example("app", &format!("m{number}"))).collect();
        let hosts = (0..5).map(|number| format!("h{number}").into()).collect();
        let describe = |group: &MetricGroup| format!("{}@{}", group.metrics[0].metric.name, group.hosts.join(","));
        let picked: Vec<_> = sample(&[MetricGroup { metrics, hosts }]).iter().map(describe).collect();
        assert_eq!(picked, ["m0@h0", "m2@h1", "m4@h2", "m6@h3", "m8@h4"]);
    }

    #[test]
    fn rounding_is_no_difference_but_another_value_or_a_missing_row_is() {
        let row = |value| Bucket::of(Point { time_ms: 0, value });
        assert_eq!(difference(&row(3.0), Some(&row(3.000_000_1))), None);
        assert!(difference(&row(3.0), Some(&row(3.1))).unwrap().ends_with("is 3 in AMS and 3.1 in howdah"));
        assert!(difference(&row(3.0), None).unwrap().starts_with("howdah lacks the row"));
    }
}
