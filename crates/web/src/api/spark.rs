//! The REST API of Spark's History Server. `history::spark_api` writes the JSON, and this file finds the application
//! that a path names and streams the reply.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use history::spark_api::{self, Reply};
use history::{ApplicationInfo, Attempt};
use serde_json::json;
use service::{Error, Service};
use tokio::sync::{mpsc, oneshot};

use crate::error::status_of;
use crate::state::{AppState, Routes};

const CHUNK_LEN: usize = 64 * 1024;
const BUFFERED_CHUNKS: usize = 4;

/// Sends whatever is written to it as the body of a reply. It blocks while the client is behind.
struct BodyWriter(mpsc::Sender<io::Result<Bytes>>);

pub(crate) fn routes() -> Routes {
    vec![("/api/v1/{*path}".into(), get(respond))]
}

async fn respond(
    State(state): State<Arc<AppState>>,
    Path(path): Path<String>,
    Query(pairs): Query<Vec<(String, String)>>,
) -> Response {
    let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let reply = answer(&state.service, &segments, spark_api::Query(pairs)).await;
    // Spark reports errors as plain text.
    reply.unwrap_or_else(|error| (status_of(&error), format!("{error}\n")).into_response())
}

async fn answer(service: &Service, path: &[&str], query: spark_api::Query) -> Result<Response, Error> {
    let (id, attempt_id, resource) = match path {
        ["version"] => return Ok(Json(json!({ "spark": spark_api::VERSION })).into_response()),
        ["applications"] => {
            let listing = service.applications().await;
            let now_ms = service.clock().now_ms();
            return stream(service, listing, move |listing| spark_api::applications(listing, &query, now_ms)).await;
        }
        // The id of an attempt is optional, so whatever is not the name of a resource is taken for one.
        ["applications", id, attempt, rest @ ..] if !spark_api::RESOURCES.contains(attempt) => {
            (id, Some(*attempt), rest)
        }
        ["applications", id, rest @ ..] => (id, None, rest),
        _ => return Err(Error::NotFound("the history API has no such path".into())),
    };
    let info = service.find_application(query.get("cluster"), id, attempt_id).await?;
    let attempt = info.attempt(attempt_id)?;
    match (resource, attempt_id) {
        ([], None) => Ok(Json(spark_api::application(&info)).into_response()),
        ([], Some(_)) => Ok(Json(spark_api::attempt(attempt)).into_response()),
        (["logs"], None) => download_logs(service, &info, &info.attempts).await,
        (["logs"], Some(_)) => download_logs(service, &info, std::slice::from_ref(attempt)).await,
        _ => {
            let loaded = service.load_attempt(&info, attempt).await?;
            let resource: Vec<String> = resource.iter().map(|segment| (*segment).to_owned()).collect();
            stream(service, loaded, move |loaded| {
                spark_api::answer(loaded, &resource.iter().map(String::as_str).collect::<Vec<_>>(), &query)
            })
            .await
        }
    }
}

async fn download_logs(service: &Service, info: &ApplicationInfo, attempts: &[Attempt]) -> Result<Response, Error> {
    let zip = service.raw_event_logs(attempts).await?;
    let body = stream(service, zip, |mut zip| {
        Ok(Box::new(move |out| io::copy(&mut zip, out).map(drop).map_err(serde_json::Error::io)))
    });
    let name = info.id.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename=eventLogs-{name}.zip")),
    ];
    Ok((headers, body.await?).into_response())
}

/// Makes a reply on a blocking thread, in two steps. `prepare` may sort, and its error becomes the reply's status. The
/// function that it returns then writes the body. An error there breaks the connection, so that a partial body never
/// looks complete.
async fn stream<T: Send + 'static>(
    service: &Service,
    subject: T,
    prepare: impl for<'a> FnOnce(&'a T) -> Result<Reply<'a>, history::Error> + Send + 'static,
) -> Result<Response, Error> {
    let sort_permit = service.sort_permit().await;
    let (announce_prepared, prepared) = oneshot::channel();
    let (sender, mut chunks) = mpsc::channel(BUFFERED_CHUNKS);
    let writer = tokio::task::spawn_blocking(move || {
        let write_body = prepare(&subject)?;
        drop(sort_permit);
        announce_prepared.send(()).ok();
        let mut out = BufWriter::with_capacity(CHUNK_LEN, BodyWriter(sender.clone()));
        if let Err(cause) = write_body(&mut out).map_err(io::Error::from).and_then(|()| out.flush()) {
            sender.blocking_send(Err(cause)).ok();
        }
        Ok::<_, history::Error>(())
    });
    if prepared.await.is_err() {
        writer.await.map_err(|cause| Error::Internal(format!("reading it has failed: {cause}")))??;
    }
    let body = Body::from_stream(futures::stream::poll_fn(move |context| chunks.poll_recv(context)));
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

impl Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = Bytes::copy_from_slice(bytes);
        self.0.blocking_send(Ok(chunk)).map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
