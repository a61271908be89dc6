//! The REST API of Spark's History Server. `history::spark_api` writes the JSON, and this file finds the application
//! that a path names and streams the reply.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use history::spark_api::{self, Cost, Reply};
use history::{ApplicationInfo, Attempt};
use serde_json::json;
use service::{Error, Service};
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use super::long_reply::{self, CHUNK_LEN};
use crate::error::status_of;
use crate::state::{CallersService, Routes};

/// How many replies that keep the order of a long page are sent at once. No other reply waits for them.
const PARALLEL_LONG_PAGES: usize = 2;
const NOTICE_HEADER: HeaderName = HeaderName::from_static("howdah-notice");

pub(crate) fn routes() -> Routes {
    let long_pages = Arc::new(Semaphore::new(PARALLEL_LONG_PAGES));
    vec![("/api/v1/{*path}".into(), get(move |state, path, query| respond(state, path, query, long_pages)))]
}

async fn respond(
    CallersService(service): CallersService,
    Path(path): Path<String>,
    Query(pairs): Query<Vec<(String, String)>>,
    long_pages: Arc<Semaphore>,
) -> Response {
    let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let reply = answer(&service, &segments, spark_api::Query(pairs), long_pages).await;
    // Spark reports errors as plain text, with no line end.
    reply.unwrap_or_else(|error| (status_of(&error), error.to_string()).into_response())
}

async fn answer(
    service: &Arc<Service>,
    path: &[&str],
    query: spark_api::Query,
    long_pages: Arc<Semaphore>,
) -> Result<Response, Error> {
    let (id, attempt_id, resource) = match path {
        ["version"] => return Ok(Json(json!({ "spark": spark_api::VERSION })).into_response()),
        ["applications"] => {
            let listing = service.applications(query.get("cluster")).await;
            let now_ms = service.clock().now_ms();
            // Spark's answer has no place for a notice.
            let notice = listing.notice().and_then(|notice| HeaderValue::try_from(notice).ok());
            let mut reply =
                stream(service, listing, Cost::None, move |listing| spark_api::applications(listing, &query, now_ms))
                    .await?;
            reply.headers_mut().extend(notice.map(|notice| (NOTICE_HEADER, notice)));
            return Ok(reply);
        }
        // The id of an attempt is optional, so whatever is not the name of a resource is taken for one.
        ["applications", id, attempt, rest @ ..] if !spark_api::RESOURCES.contains(attempt) => {
            (id, Some(*attempt), rest)
        }
        ["applications", id, rest @ ..] => (id, None, rest),
        _ => return Err(Error::NotFound("the history API has no such path".into())),
    };
    let reword = |error| in_sparks_words(error, id, attempt_id, resource);
    let info = service.find_application(query.get("cluster"), id, attempt_id).await.map_err(reword)?;
    let attempt = info.attempt(attempt_id).map_err(|error| reword(error.into()))?;
    match (resource, attempt_id) {
        ([], None) => Ok(Json(spark_api::application(&info)).into_response()),
        ([], Some(_)) => Ok(Json(spark_api::attempt(attempt)).into_response()),
        (["logs"], None) => download_logs(service, &info, &info.attempts, None).await,
        (["logs"], Some(_)) => download_logs(service, &info, std::slice::from_ref(attempt), attempt_id).await,
        _ => {
            let loaded = service.load_attempt(&info, attempt).await?;
            let cost = block_in_place(|| Cost::of(&loaded, resource, &query))?;
            let permit = if cost == Cost::KeepsOrder { long_pages.acquire_owned().await.ok() } else { None };
            let resource: Vec<String> = resource.iter().map(|segment| (*segment).to_owned()).collect();
            stream(service, (loaded, permit), cost, move |(loaded, _)| {
                spark_api::answer(loaded, &resource.iter().map(String::as_str).collect::<Vec<_>>(), &query)
            })
            .await
        }
    }
}

/// Spark's words for an unknown application depend on what the request asks of it. An error that says more than
/// that the id is unknown, such as that its log cannot be read, stays as it is.
fn in_sparks_words(error: Error, id: &str, attempt_id: Option<&str>, resource: &[&str]) -> Error {
    let of_attempt = format!("unknown app {id}, attempt {}", attempt_id.unwrap_or_default());
    if !matches!(&error, Error::NotFound(text) if *text == format!("unknown app: {id}") || *text == of_attempt) {
        return error;
    }
    match (resource, attempt_id) {
        ([], None) => error,
        ([], Some(_)) => Error::NotFound(of_attempt),
        (_, None) => Error::NotFound(format!("no such app: {id}")),
        (_, Some(attempt_id)) => Error::NotFound(format!("no such app: {id}/{attempt_id}")),
    }
}

async fn download_logs(
    service: &Service,
    info: &ApplicationInfo,
    attempts: &[Attempt],
    attempt_id: Option<&str>,
) -> Result<Response, Error> {
    let name = attempt_id.map_or(info.id.clone(), |attempt_id| format!("{}-{attempt_id}", info.id));
    long_reply::zip_download(service.raw_event_logs(attempts).await?, &format!("eventLogs-{name}")).await
}

/// Sends the reply that `prepare` makes of `subject`. It takes a thread, and a permit to sort, only while it makes a
/// chunk, and so holds neither while it waits for the client.
async fn stream<T: Send + Sync + 'static>(
    service: &Arc<Service>,
    subject: T,
    cost: Cost,
    prepare: impl for<'a> FnOnce(&'a T) -> Result<Reply<'a>, history::Error> + Send + 'static,
) -> Result<Response, Error> {
    let service = service.clone();
    let (mut sender, receiver) = long_reply::channel();
    tokio::spawn(async move {
        match work(&service, cost, || prepare(&subject)).await {
            Ok(mut reply) => while sender.send(work(&service, cost, || reply.next_chunk(CHUNK_LEN)).await).await {},
            Err(error) => _ = sender.send(Err(error)).await,
        }
    });
    Ok(([(CONTENT_TYPE, "application/json")], receiver.into_body().await?).into_response())
}

async fn work<T>(service: &Service, cost: Cost, step: impl FnOnce() -> Result<T, history::Error>) -> Result<T, Error> {
    let _permit = if cost == Cost::None { None } else { Some(service.sort_permit().await) };
    Ok(block_in_place(step)?)
}
