//! howdah's own figures, in Prometheus's text format.

use std::fmt::Write;
use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use chrono::Utc;
use incidents::{Incident, Kind};
use series::{HOST_APP, Metric, Name, Selection, Series};
use store::Store;

use crate::AppState;
use crate::timeline::Shared;

/// Agents send it once a minute.
const LAG_METRIC: &str = "logs_lag_seconds";
const LAG_IS_FRESH_MS: i64 = 300_000;

#[derive(Default)]
struct Exposition(String);

pub(crate) async fn figures(site: Shared, State(server): State<Arc<AppState>>) -> Response {
    let (store, now_ms, mut out) = (&site.collector.store, Utc::now().timestamp_millis(), Exposition::default());
    let backlog = store.backlog(now_ms);
    let incidents = server.agents.as_ref().and_then(|agents| agents.open_incidents());
    let open = |kind| incidents.iter().flatten().filter(move |incident: &&Incident| incident.kind == kind);
    let losses = backlog.losses.len() + open(Kind::LostPoints).count();
    for (name, help, count) in {
        let intake = site.collector.intake();
        [
            ("accepted_points_total", "Points that were stored.", intake.accepted_points),
            ("filtered_points_total", "Points that a list dropped.", intake.filtered_points),
            (
                "refused_points_total",
                "Points that were too old, too far ahead, or of a name past the limit.",
                intake.refused_points,
            ),
            ("bad_entries_total", "Entries that were skipped, or lost points.", intake.bad_entries),
            ("refused_posts_total", "Posts that got no 200.", intake.refused_requests),
            ("losses_total", "Damaged files that have cost data, until that is accepted.", losses),
            ("unflushed_batches", "Flushes that wait for the archive.", backlog.unflushed_batches),
            ("rollups_due", "Hours that have ended and are not rolled up.", backlog.unrolled_hours),
            ("upkeep_failing", "1 if the last round of upkeep failed.", backlog.upkeep_failure.iter().count()),
            (
                "expiry_held",
                "1 if a doubtful clock holds back the expiry of old data.",
                backlog.held_expiry.iter().count(),
            ),
            ("silent_collectors", "Other collectors that do not answer.", backlog.silent_collectors.len()),
        ]
    } {
        out.add(name, help, [(None, count as f64)]);
    }
    out.add("names_used_ratio", "How full the room for metrics' names is.", [(None, store.names_used())]);
    let uploaded = store.last_upload_ms().map(|time_ms| (None, time_ms as f64 / 1000.0));
    out.add("last_upload_timestamp_seconds", "When points last reached the archive.", uploaded);
    if let Some(disk) = store.disk() {
        out.add("disk_free_bytes", "Free space on the volume of the data directory.", [(None, disk.free as f64)]);
        out.add("disk_size_bytes", "The size of that volume.", [(None, disk.size as f64)]);
        out.add("wal_bytes", "What the write-ahead log takes.", [(None, disk.files_len as f64)]);
    }
    let open_count = incidents.as_ref().map(|incidents| (None, incidents.len() as f64));
    out.add("open_incidents", "Losses, dead collectors and silent agents that nobody has accepted.", open_count);
    let silent: Vec<&str> = open(Kind::SilentAgent).map(|incident| incident.subject.as_str()).collect();
    let of_silent = silent.iter().map(|host| (Some(*host), 1.0));
    out.add("agent_silent", "1 for each agent that has stopped reporting without a drain.", of_silent);
    let lags = lags(store, &silent, now_ms).await;
    let lags = lags.iter().map(|(host, lag_s)| (Some(&**host), *lag_s));
    out.add("logs_lag_seconds", "For how long an agent has known of the oldest byte that it has not shipped.", lags);
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], out.0).into_response()
}

/// The last lag that each agent has reported. That of a `silent` agent goes on growing, so that its alert stays.
async fn lags(store: &Store, silent: &[&str], now_ms: i64) -> Vec<(Name, f64)> {
    let hosts = store.directory(|names| names.hosts.keys().cloned().collect());
    let latest = Selection { time_ms: None, ..Selection::raw([Metric::new(HOST_APP, LAG_METRIC)].into(), hosts, 0..0) };
    let lag = |Series { host, points, .. }: Series| {
        let last = points.last()?;
        let age_ms = now_ms - last.time_ms;
        if silent.contains(&&*host) {
            Some((host, last.value + age_ms as f64 / 1000.0))
        } else {
            (age_ms < LAG_IS_FRESH_MS).then_some((host, last.value))
        }
    };
    // The other figures matter most when the archive cannot be read.
    store.select_reachable(latest, now_ms).await.unwrap_or_default().into_iter().filter_map(lag).collect()
}

impl Exposition {
    /// Each value may be of a host.
    fn add<'a>(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Option<&'a str>, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(self.0, "# HELP howdah_{name} {help}\n# TYPE howdah_{name} {kind}").ok();
        for (host, value) in values {
            let host = host.map(|host| host.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n"));
            let label = host.map(|host| format!(r#"{{host="{host}"}}"#)).unwrap_or_default();
            writeln!(self.0, "howdah_{name}{label} {value}").ok();
        }
    }
}
