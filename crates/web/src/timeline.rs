//! The routes of the AMS API.

use std::sync::Arc;

use ams::{BASE_PATH, Failure, Parameters, Rejections};
use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any, get, post};
use chrono::Utc;
use serde_json::json;

use series::Name;

use crate::collector::failure;
use crate::routes::Routes;
use crate::{AppState, Collector};

/// A [`Failure`] on its way out.
pub(crate) struct Refusal(pub Failure);

/// The query string, with the instance that the path may name.
struct Asked(Parameters);

/// What the routes of a collector need. A viewer of several clusters refuses them.
pub(crate) struct Shared {
    pub collector: Arc<Collector>,
    own_host: Name,
}

/// The body of a POST.
pub(crate) struct Posted(Bytes);

type Reply = Result<Response, Refusal>;

pub(crate) fn routes() -> Routes {
    let mut routes = mount([
        ("", get(Json(json!({ "About": "AMS API" })))),
        ("/containermetrics", post(accept_containers)),
        ("/metrics", get(points).post(accept)),
        // A host aggregator sends the raw points too, and those are rolled up here.
        ("/metrics/aggregated", post(async |_: Posted| json_reply(ams::post_reply(&Rejections::default())))),
        ("/metrics/hosts", get(async |site: Shared| json_reply(site.collector.names(ams::hosts_reply).await))),
        // Ambari 2.5.2 to 2.7 have the plural, and later releases the singular.
        ("/metrics/instance", get(instances)),
        ("/metrics/instances", get(instances)),
        ("/metrics/metadata", get(metadata)),
        ("/metrics/summary", get(summary)),
        ("/metrics/uuid", get(uuid)),
        ("/metrics/{instance}", get(points)),
        ("/metrics/{instance}/instance", get(instances)),
        ("/metrics/{instance}/metadata", get(metadata)),
    ]);
    let unknown = async || Refusal(Failure::Other(404, "the AMS API has no such path".into()));
    routes.push((format!("{BASE_PATH}/{{*unknown}}"), any(unknown)));
    routes
}

/// Sinks ask this before they authenticate.
pub(crate) fn discovery() -> Routes {
    mount([("/metrics/livenodes", get(live_nodes))])
}

/// Python clients add a slash, and follow no redirect.
fn mount<const N: usize>(routes: [(&str, MethodRouter<Arc<AppState>>); N]) -> Routes {
    let both = |(path, route): (&str, MethodRouter<_>)| {
        let route = route.fallback(async || Refusal(Failure::Other(405, "this path takes another method".into())));
        [(format!("{BASE_PATH}{path}"), route.clone()), (format!("{BASE_PATH}{path}/"), route)]
    };
    routes.into_iter().flat_map(both).collect()
}

async fn accept(site: Shared, Posted(body): Posted) -> Reply {
    Ok(json_reply(ams::post_reply(&site.collector.accept(body).await?)))
}

async fn accept_containers(site: Shared, Posted(body): Posted) -> Reply {
    Ok(json_reply(ams::post_reply(&site.collector.accept_containers(body).await?)))
}

async fn points(site: Shared, Asked(parameters): Asked) -> Reply {
    Ok(json_reply(site.collector.answer(&parameters).await?))
}

async fn metadata(site: Shared, Asked(parameters): Asked) -> Reply {
    Ok(json_reply(site.collector.names(|names| ams::metadata_reply(names, &site.collector.rules, &parameters)).await?))
}

async fn instances(site: Shared, Asked(parameters): Asked) -> Reply {
    Ok(json_reply(site.collector.names(|names| ams::instances_reply(names, &site.collector.rules, &parameters)).await?))
}

async fn uuid(site: Shared, Asked(parameters): Asked) -> Reply {
    let uuid = site.collector.names(|names| ams::uuid_reply(names, &site.collector.rules, &parameters)).await?;
    Ok(uuid.map_or_else(|| StatusCode::NO_CONTENT.into_response(), json_reply))
}

async fn summary(site: Shared) -> Response {
    json_reply(site.collector.names(|names| ams::summary_reply(names, Utc::now().timestamp_millis())).await)
}

/// A sink posts to a name that it is given here. For a lone collector, the one that it has just
/// used is sure to resolve, and to match the certificate.
///
/// howdah's agent asks with `urls=true`, since collectors may differ in scheme and port.
async fn live_nodes(site: Shared, Asked(parameters): Asked, headers: HeaderMap) -> Response {
    let store = &site.collector.store;
    let wants_urls = parameters.flag("urls").unwrap_or(false);
    let mut names = if wants_urls { store.collector_urls().await } else { store.collectors().await };
    if !names.is_empty() {
        names.sort();
        return Json(names).into_response();
    }
    let used = headers.get(HOST).and_then(|value| Authority::try_from(value.as_bytes()).ok());
    Json([used.as_ref().map_or(&*site.own_host, Authority::host)]).into_response()
}

pub(crate) async fn flush(site: Shared, _: Posted) -> Reply {
    let store = &site.collector.store;
    store.flush_all().await.map_err(|error| match error {
        store::Error::Peer { .. } => Failure::Other(503, format!("{error}; it may hold points, so start it again")),
        other => failure(other),
    })?;
    Ok(Json(json!({ "archive": store.location().to_string() })).into_response())
}

fn json_reply(body: Vec<u8>) -> Response {
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}

impl<S: Send + Sync> FromRequestParts<S> for Asked {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let instance = Option::<Path<String>>::from_request_parts(parts, state).await;
        let instance = instance.map_err(|rejection| Failure::BadRequest(rejection.body_text()))?;
        Ok(Self(Parameters::parse(parts.uri.query().unwrap_or_default(), instance.map(|path| path.0))))
    }
}

impl FromRequestParts<Arc<AppState>> for Shared {
    type Rejection = Refusal;

    async fn from_request_parts(_: &mut Parts, site: &Arc<AppState>) -> Result<Self, Refusal> {
        let cause = "this server has no metrics of its own; start it with the --cluster of one that has them";
        let collector = site.collector.clone().ok_or_else(|| Failure::Other(404, cause.into()))?;
        Ok(Self { collector, own_host: site.own_host.clone() })
    }
}

impl FromRequest<Arc<AppState>> for Posted {
    type Rejection = Refusal;

    /// A browser sends JSON's type to another site only if that site agrees, so no web page can post here.
    async fn from_request(request: Request, site: &Arc<AppState>) -> Result<Self, Refusal> {
        let media_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
        let is_json = media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"));
        let failure = match site.bodies.read(request.into_body()).await {
            Ok(body) if is_json => return Ok(Self(body)),
            Ok(_) => Failure::Other(415, "a POST needs the header Content-Type: application/json".into()),
            Err(failure) => failure,
        };
        site.collector
            .iter()
            .for_each(|collector| collector.intake().refuse_request(&failure, Utc::now().timestamp_millis()));
        Err(failure.into())
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self(failure)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, json_reply(self.0.body())).into_response()
    }
}
