//! The page: one host's CPU, memory and load.

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use chrono::{DateTime, NaiveDateTime, Utc};
use serde::Deserialize;
use series::{HOST_APP, Name, Selection};

use crate::Site;
use crate::charts::{Chart, HOST_CHARTS, SCRIPT};

const SPANS: [(&str, i64); 4] = [("15m", 15), ("1h", 60), ("6h", 6 * 60), ("24h", 24 * 60)];
const END_FORMAT: &str = "%Y-%m-%dT%H:%M";
const MINUTE_MS: i64 = 60_000;
/// A new recording reloads by itself until it has this many points to show.
const POINTS_WORTH_A_LOOK: usize = 12;

#[derive(Deserialize)]
struct View {
    host: Option<Name>,
    span: Option<String>,
    end: Option<String>,
}

#[derive(Template)]
#[template(path = "host.html")]
struct HostPage<'a> {
    cluster: &'a str,
    hosts: Vec<Name>,
    host: Name,
    span: &'a str,
    /// As the user gave it, or empty for "latest".
    end: &'a str,
    period: String,
    last_upload: Option<String>,
    charts: Vec<Chart>,
    reloads: bool,
    nonce: String,
}

type Refusal = (StatusCode, String);

pub(crate) fn routes() -> Router<Arc<Site>> {
    let script = async || {
        ([(CONTENT_TYPE, "text/javascript; charset=utf-8"), (CACHE_CONTROL, "private, max-age=86400")], SCRIPT.as_str())
    };
    Router::new().route("/", get(host_page)).route("/assets/plotly.js", get(script))
}

pub(crate) async fn not_found() -> Refusal {
    (StatusCode::NOT_FOUND, "There is no such page.\n".into())
}

async fn host_page(State(site): State<Arc<Site>>, Query(view): Query<View>) -> Result<Response, Refusal> {
    let bad_request = |message: &str| (StatusCode::BAD_REQUEST, format!("{message}\n"));
    let failed = |error: &dyn std::error::Error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n"));
    let store = &site.collector.store;
    store.catch_up().await;
    let hosts: Vec<Name> = store.directory(|names| {
        names.hosts.iter().filter(|(_, host)| host.has_run(HOST_APP)).map(|(name, _)| name.clone()).collect()
    });
    let default_host = hosts.iter().find(|host| **host == site.own_host).or(hosts.first());
    let host = view.host.or_else(|| default_host.cloned()).unwrap_or_default();
    let span = view.span.as_deref().unwrap_or(SPANS[0].0);
    let (_, minutes) =
        SPANS.iter().find(|(name, _)| *name == span).ok_or_else(|| bad_request("span must be 15m, 1h, 6h or 24h."))?;

    let now_ms = Utc::now().timestamp_millis();
    let end = view.end.as_deref().unwrap_or_default();
    let end_ms = if end.is_empty() {
        // After the cluster is gone, its last minutes are what there is to see.
        store.last_ms().filter(|last| *last < now_ms - MINUTE_MS).unwrap_or(now_ms) + 1
    } else {
        let time = NaiveDateTime::parse_from_str(end, END_FORMAT)
            .map_err(|_| bad_request("end must be a UTC time like 2026-01-31T23:59."))?;
        time.and_utc().timestamp_millis()
    };
    let names: Vec<&str> = HOST_CHARTS.iter().flat_map(|chart| chart.lines).map(|(name, _)| *name).collect();
    // A collector for several clusters gives every metric an instance.
    let metrics = store.directory(|known| {
        let all = known.metrics_from(HOST_APP, "").map(|(metric, _)| metric);
        all.filter(|metric| names.contains(&&*metric.name)).cloned().collect()
    });
    let time_ms = end_ms - minutes * MINUTE_MS..end_ms;
    let selection = Selection::raw(metrics, [host.clone()].into(), time_ms.clone());
    let series = store.select(selection, now_ms).await.map_err(|error| failed(&error))?;

    let clock = |ms| DateTime::from_timestamp_millis(ms).unwrap_or_default().format("%Y-%m-%d %H:%M:%S");
    let page = HostPage {
        cluster: &site.cluster,
        period: format!("{} to {} UTC", clock(time_ms.start), clock(end_ms)),
        last_upload: store.last_upload_ms().map(|time| clock(time).to_string()),
        charts: HOST_CHARTS.iter().map(|chart| chart.draw(&series, &time_ms)).collect(),
        reloads: end_ms > now_ms
            && end.is_empty()
            && series.iter().all(|series| series.points.len() < POINTS_WORTH_A_LOOK),
        nonce: format!("{:032x}", rand::random::<u128>()),
        hosts,
        host,
        span,
        end,
    };
    // Plotly styles its elements inline.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{}'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; \
         base-uri 'none'; frame-ancestors 'none'",
        page.nonce
    );
    let headers = [
        (CONTENT_SECURITY_POLICY, policy),
        (CACHE_CONTROL, "no-store".into()),
        (REFERRER_POLICY, "no-referrer".into()),
    ];
    Ok((headers, Html(page.render().map_err(|error| failed(&error))?)).into_response())
}
