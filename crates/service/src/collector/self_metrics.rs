//! The metrics that a collector publishes about itself and its agents. The alerts in `packaging/` use their names.

use control::Intake;
use incidents::{Incident, Kind};
use series::{Name, Point};
use store::Store;

use super::agents::latest_of_each_host;

/// The host metric by which an agent reports its shipping lag, once a minute.
const LAG_METRIC: &str = "logs_lag_seconds";
/// An older report of a lag is left out, unless its agent is known to be silent.
const MAX_LAG_AGE_MS: i64 = 300_000;

/// One metric with its current values. It is a counter if its name ends in `_total`, and a gauge otherwise.
pub struct MetricFamily {
    pub name: &'static str,
    pub help: &'static str,
    /// Each value, with the host that it is about if it is about one. An unknown value is left out.
    pub samples: Vec<(Option<Name>, f64)>,
}

impl MetricFamily {
    fn single(name: &'static str, help: &'static str, value: Option<f64>) -> Self {
        Self { name, help, samples: Vec::from_iter(value.map(|value| (None, value))) }
    }

    fn count(name: &'static str, help: &'static str, count: usize) -> Self {
        Self::single(name, help, Some(count as f64))
    }
}

pub(super) fn of_intake(intake: &Intake) -> Vec<MetricFamily> {
    let count = MetricFamily::count;
    vec![
        count("accepted_points_total", "Points that were stored.", intake.accepted_points),
        count("filtered_points_total", "Points that an allow list or a deny list dropped.", intake.filtered_points),
        count(
            "refused_points_total",
            "Points that were too old, too far in the future, or of a new series for which there was no memory.",
            intake.refused_points,
        ),
        count("bad_entries_total", "Entries of a post that were skipped, or lost points.", intake.bad_entries),
        count("refused_posts_total", "Posts that were answered with an error status.", intake.refused_requests),
    ]
}

/// `incidents` are the cluster's open incidents, or `None` if they are not known.
pub(super) fn of_store(store: &Store, incidents: Option<&[Incident]>, now_ms: i64) -> Vec<MetricFamily> {
    let count = MetricFamily::count;
    let single = MetricFamily::single;
    let backlog = store.backlog(now_ms);
    let losses = backlog.losses.len() + of_kind(incidents, Kind::LostPoints).count();
    let last_upload_s = store.querier().last_upload_ms().map(|time_ms| time_ms as f64 / 1000.0);
    let mut families = vec![
        count("losses_total", "Damaged files that have cost data, until the loss is accepted.", losses),
        count("unflushed_batches", "Flushes that wait for the archive.", backlog.unflushed_batches),
        count("rollups_due", "Hours that have ended and are not rolled up.", backlog.unrolled_hours),
        count("upkeep_failing", "1 if the last round of upkeep failed.", backlog.upkeep_failure.is_some().into()),
        count(
            "expiry_held",
            "1 if old data is kept because the clock is not trusted.",
            backlog.held_expiry.is_some().into(),
        ),
        count("silent_collectors", "Other collectors that do not answer.", backlog.silent_collectors.len()),
        single(
            "names_used_ratio",
            "The share of the memory for the names of series that is in use.",
            Some(store.appender().index_usage()),
        ),
        single("last_upload_timestamp_seconds", "When points last reached the archive.", last_upload_s),
    ];
    if let Some(disk) = store.wal_disk() {
        families.extend([
            single("disk_free_bytes", "Free space on the volume of the data directory.", Some(disk.free as f64)),
            single("disk_size_bytes", "The size of the volume of the data directory.", Some(disk.size as f64)),
            single("wal_bytes", "The size of the write-ahead log.", Some(disk.files_len as f64)),
        ]);
    }
    families.push(single(
        "open_incidents",
        "Losses, dead collectors and silent agents that nobody has accepted.",
        incidents.map(|incidents| incidents.len() as f64),
    ));
    families
}

pub(super) async fn of_agents(store: &Store, incidents: Option<&[Incident]>, now_ms: i64) -> [MetricFamily; 2] {
    let silent_hosts: Vec<Name> =
        of_kind(incidents, Kind::SilentAgent).map(|incident| incident.subject.as_str().into()).collect();
    // A failure to read the lags is ignored, because the other metrics matter most when the archive cannot be read.
    let reports = latest_of_each_host(store, LAG_METRIC, now_ms).await.unwrap_or_default();
    let lags = reports.into_iter().filter_map(|(host, report)| {
        let lag_s = current_lag_s(report, silent_hosts.contains(&host), now_ms)?;
        Some((Some(host), lag_s))
    });
    let lags = MetricFamily {
        name: LAG_METRIC,
        help: "For how long an agent has known of the oldest byte that it has not shipped.",
        samples: lags.collect(),
    };
    let silent = MetricFamily {
        name: "agent_silent",
        help: "1 for each agent that has stopped reporting without a drain.",
        samples: silent_hosts.into_iter().map(|host| (Some(host), 1.0)).collect(),
    };
    [silent, lags]
}

/// The lag of a silent agent keeps growing from its last report, so that an alert on the lag does not clear itself.
fn current_lag_s(report: Point, is_silent: bool, now_ms: i64) -> Option<f64> {
    let age_ms = now_ms - report.time_ms;
    if is_silent {
        Some(report.value + age_ms as f64 / 1000.0)
    } else {
        (age_ms < MAX_LAG_AGE_MS).then_some(report.value)
    }
}

fn of_kind(incidents: Option<&[Incident]>, kind: Kind) -> impl Iterator<Item = &Incident> {
    incidents.unwrap_or_default().iter().filter(move |incident| incident.kind == kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_lag_disappears_unless_its_agent_is_silent() {
        let report = Point { time_ms: 0, value: 7.0 };
        assert_eq!(current_lag_s(report, false, 299_000), Some(7.0));
        assert_eq!(current_lag_s(report, false, 300_000), None);
        assert_eq!(current_lag_s(report, true, 300_000), Some(307.0));
    }
}
