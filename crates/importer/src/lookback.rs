//! Decides how far back to ask for a table's rows.
//!
//! AMS does not tell how long it keeps a table. Asking for all that the archive can keep is always right, but on a large
//! cluster most of those queries would find nothing. So the import first probes for rows beyond AMS's default TTL.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::client::{Client, QueryError, Retry};
use crate::error::Error;
use crate::inventory::MetricGroup;
use crate::query::RangeQuery;
use crate::table::AmsTable;

/// Up to this many queries, asking for everything is cheaper than probing.
const FEW_QUERIES: usize = 200;
const PROBED_APPS: usize = 4;
const PROBED_HOSTS: usize = 3;

/// Returns the earliest time worth asking about. It lies a little before `horizon_ms`, where the archive's retention
/// begins, so that the import notices if AMS holds rows that the archive would drop.
pub(crate) fn earliest_ms(table: AmsTable, horizon_ms: i64) -> i64 {
    let earliest_ms = horizon_ms - 24 * table.margin_ms();
    // AMS would take a smaller number for a time in seconds.
    table.row_step().ceil(earliest_ms.max(ams::FIRST_TIME_IN_MS))
}

/// Returns the time from which to copy `groups`: `earliest_ms` if AMS may hold rows beyond its default TTL, and the
/// start of that TTL otherwise.
///
/// It looks for a row of any series just beyond the default TTL, and for a row of a few old series anywhere beyond it.
pub(crate) async fn start_ms(
    client: &mut Client,
    table: AmsTable,
    groups: &[&MetricGroup],
    earliest_ms: i64,
    now_ms: i64,
) -> Result<i64, Error> {
    let margin_ms = table.margin_ms();
    let default_start_ms = table.row_step().ceil(now_ms - table.default_ttl_ms() - 2 * margin_ms).max(earliest_ms);
    let all_beyond = |group| RangeQuery::new(table, group, earliest_ms..default_start_ms);
    let just_beyond = |group| RangeQuery::new(table, group, default_start_ms - margin_ms..default_start_ms);

    let rows_beyond: usize = groups.iter().map(|group| all_beyond(group).estimated_rows()).sum();
    if rows_beyond <= FEW_QUERIES * client.row_limit() {
        return Ok(earliest_ms);
    }
    let oldest = oldest_series(groups);
    let mut probes: Vec<RangeQuery> = groups.iter().map(|group| just_beyond(group)).collect();
    probes.extend(oldest.iter().map(all_beyond));
    while let Some(probe) = probes.pop() {
        match probe.split().filter(|_| !probe.fits(client.row_limit())) {
            Some(halves) => probes.extend(halves),
            None => match client.query(&probe, Retry::Yes).await {
                Ok(reply) if reply.stored_rows(&probe) == 0 => {}
                Err(QueryError::Fatal(error)) => return Err(error),
                _ => return Ok(earliest_ms),
            },
        }
    }
    Ok(default_start_ms)
}

/// Returns the oldest metric of each of the apps with the most hosts, on a few of those hosts.
fn oldest_series(groups: &[&MetricGroup]) -> Vec<MetricGroup> {
    let mut metrics: Vec<_> =
        groups.iter().flat_map(|group| group.metrics.iter().map(|listed| (listed, &group.hosts))).collect();
    metrics.sort_by_key(|(listed, hosts)| (Reverse(hosts.len()), listed.start_ms));
    let mut apps = BTreeSet::new();
    let first_of_each_app = metrics.into_iter().filter(|(listed, _)| apps.insert(&listed.metric.app));
    first_of_each_app
        .take(PROBED_APPS)
        .map(|(listed, hosts)| {
            let stride = hosts.len().div_ceil(PROBED_HOSTS).max(1);
            MetricGroup { metrics: vec![listed.clone()], hosts: hosts.iter().step_by(stride).cloned().collect() }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use series::Step;

    use super::*;
    use crate::inventory::ListedMetric;

    #[test]
    fn the_earliest_time_is_before_the_retention_but_never_looks_like_seconds() {
        let horizon_ms = 1_800_000_000_000;
        assert_eq!(earliest_ms(AmsTable::RAW, horizon_ms), horizon_ms - Step::Day.ms());
        assert!(earliest_ms(AmsTable::RAW, 0) > ams::FIRST_TIME_IN_MS);
    }

    #[test]
    fn the_oldest_metric_of_an_app_is_probed_on_three_hosts() {
        let metric = |name, start_ms| ListedMetric { start_ms, ..ListedMetric::example("app", name) };
        let hosts = (0..9).map(|number| format!("h{number}").into()).collect();
        let probed = oldest_series(&[&MetricGroup { metrics: vec![metric("new", 2), metric("old", 1)], hosts }]);
        let found: Vec<_> =
            probed.iter().map(|group| (&*group.metrics[0].metric.name, group.hosts.join(","))).collect();
        assert_eq!(found, [("old", "h0,h3,h6".to_owned())]);
    }
}
