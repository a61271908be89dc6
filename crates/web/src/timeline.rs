//! The routes of the AMS API.

use std::sync::Arc;

use ams::{BASE_PATH, Failure, MetadataFilter, PointsQuery};
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, RawQuery, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use serde_json::json;
use store::Selection;

use crate::Site;

const MAX_BODY_LEN: usize = 64 * 1024 * 1024;
/// About 50 MB of JSON.
pub(crate) const MAX_POINTS: usize = 2_000_000;

/// A [`Failure`] on its way out.
pub(crate) struct Refusal(pub Failure);

pub(crate) fn routes() -> Router<Arc<Site>> {
    let routes = [
        ("", get(Json(json!({ "About": "AMS API" })))),
        ("/metrics", get(points).post(accept)),
        ("/metrics/hosts", get(hosts)),
        ("/metrics/metadata", get(metadata)),
    ];
    // Python clients add a slash, and follow no redirect.
    let with_and_without_slash = |router: Router<_>, (path, route): (&str, axum::routing::MethodRouter<_>)| {
        router.route(&format!("{BASE_PATH}{path}"), route.clone()).route(&format!("{BASE_PATH}{path}/"), route)
    };
    let unknown = async || Refusal(Failure::Other(404, "howdah does not serve this part of the AMS API".into()));
    let router = routes.into_iter().fold(Router::new(), with_and_without_slash);
    router.route(&format!("{BASE_PATH}/{{*unknown}}"), any(unknown)).layer(DefaultBodyLimit::max(MAX_BODY_LEN))
}

async fn accept(
    State(site): State<Arc<Site>>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Refusal> {
    require_json(&headers)?;
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Failure::Other(413, "the body is larger than 64 MiB; send it in parts".into()),
        _ => Failure::BadRequest(rejection.body_text()),
    })?;
    let post = ams::read_post(&body)?;
    site.store.append(post.reports).await?;
    Ok(json_reply(ams::post_reply(&post.rejections)))
}

async fn points(State(site): State<Arc<Site>>, RawQuery(query): RawQuery) -> Result<Response, Refusal> {
    let query = PointsQuery::parse(&query.unwrap_or_default())?;
    let metrics = query.metrics(site.store.apps().iter());
    let selection = Selection { metrics, hosts: query.hosts, time_ms: query.time_ms, max_points: MAX_POINTS };
    Ok(json_reply(ams::series_reply(&site.store.select(&selection).await?)))
}

async fn hosts(State(site): State<Arc<Site>>) -> Response {
    Json(site.store.apps_by_host()).into_response()
}

async fn metadata(State(site): State<Arc<Site>>, RawQuery(query): RawQuery) -> Result<Response, Refusal> {
    let filter = MetadataFilter::parse(&query.unwrap_or_default())?;
    Ok(json_reply(ams::metadata_reply(&site.store.metadata(), &filter)))
}

pub(crate) async fn flush(State(site): State<Arc<Site>>, headers: HeaderMap) -> Result<Response, Refusal> {
    require_json(&headers)?;
    site.store.flush().await?;
    Ok(Json(json!({ "archive": site.store.location().to_string() })).into_response())
}

/// A browser sends this type to another site only if that site agrees, so no web page can post here.
fn require_json(headers: &HeaderMap) -> Result<(), Failure> {
    let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json")) {
        return Ok(());
    }
    Err(Failure::Other(415, "a POST needs the header Content-Type: application/json".into()))
}

fn json_reply(body: Vec<u8>) -> Response {
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self(failure)
    }
}

impl From<store::Error> for Refusal {
    fn from(error: store::Error) -> Self {
        Self(match error {
            store::Error::TooManyPoints(_) => Failure::TooManyPoints(error.to_string()),
            store::Error::Busy => Failure::Other(503, error.to_string()),
            _ => Failure::Other(500, error.to_string()),
        })
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, json_reply(self.0.body())).into_response()
    }
}
