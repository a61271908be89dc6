//! The routes of Spark's history API.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use history::api::{self, Reply};
use history::{ApplicationInfo, Attempt, Error};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::AppState;
use crate::routes::Routes;

pub(crate) const RAW_LOGS_ARE_OFF: &str =
    "Raw logs keep their secrets, so this server gives them out only with --raw-logs.";
const PIECE_LEN: usize = 64 * 1024;

/// Sends what is written as a reply's body, and blocks while the client is behind.
struct Pipe(mpsc::Sender<io::Result<Bytes>>);

pub(crate) fn routes() -> Routes {
    let route = async |site: State<Arc<AppState>>, path: Path<String>, Query(pairs): Query<Vec<(String, String)>>| {
        let path = path.split('/').filter(|part| !part.is_empty()).map(str::to_owned).collect();
        answer(&site, path, api::Query(pairs))
            .await
            .unwrap_or_else(|error| (status_of(&error), format!("{error}\n")).into_response())
    };
    vec![("/api/v1/{*path}".into(), get(route))]
}

pub(crate) fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::Unknown(_) => StatusCode::NOT_FOUND,
        Error::BadRequest(_) => StatusCode::BAD_REQUEST,
        Error::Unreadable(_) => StatusCode::INTERNAL_SERVER_ERROR,
        Error::Storage(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

async fn answer(site: &AppState, path: Vec<String>, query: api::Query) -> Result<Response, Error> {
    let (id, attempt_id, rest) = match &path[..] {
        [only] if only == "version" => return Ok(Json(json!({ "spark": api::VERSION })).into_response()),
        [only] if only == "applications" => {
            return stream(site, site.history.list().await, move |listing| api::applications(listing, &query)).await;
        }
        [first, id, rest @ ..] if first == "applications" => match rest.split_first() {
            Some((attempt, rest)) if !api::RESOURCES.contains(&attempt.as_str()) => (id, Some(attempt.as_str()), rest),
            _ => (id, None, rest),
        },
        _ => return Err(Error::Unknown("the history API has no such path".into())),
    };
    let listed = site.history.find(query.get("cluster"), id, attempt_id).await?;
    let attempt = listed.attempt(attempt_id)?;
    match (rest, attempt_id) {
        ([], None) => Ok(Json(api::application(&listed)).into_response()),
        ([], Some(_)) => Ok(Json(api::attempt(attempt)).into_response()),
        ([only], None) if only == "logs" => logs(site, &listed, &listed.attempts).await,
        ([only], Some(_)) if only == "logs" => logs(site, &listed, std::slice::from_ref(attempt)).await,
        _ => {
            let (opened, rest) = (site.history.open(&listed, attempt).await?, rest.to_vec());
            stream(site, opened, move |opened| {
                api::answer(opened, &rest.iter().map(String::as_str).collect::<Vec<_>>(), &query)
            })
            .await
        }
    }
}

async fn logs(site: &AppState, listed: &ApplicationInfo, attempts: &[Attempt]) -> Result<Response, Error> {
    if !site.gives_raw_logs {
        return Ok((StatusCode::FORBIDDEN, RAW_LOGS_ARE_OFF).into_response());
    }
    let file = api::zip(attempts).await?;
    let copy = stream(site, file, |mut file| {
        Ok(Box::new(move |out| io::copy(&mut file, out).map(drop).map_err(serde_json::Error::io)))
    });
    let name = listed.id.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename=eventLogs-{name}.zip")),
    ];
    Ok((headers, copy.await?).into_response())
}

/// An error while the body is written breaks the connection, so a short answer never looks whole.
async fn stream<T: Send + 'static>(
    site: &AppState,
    subject: T,
    prepare: impl for<'a> FnOnce(&'a T) -> Result<Reply<'a>, Error> + Send + 'static,
) -> Result<Response, Error> {
    let (turn, (tell, told), (sender, mut pieces)) =
        (site.sorting.clone().acquire_owned().await, oneshot::channel(), mpsc::channel(4));
    let writer = tokio::task::spawn_blocking(move || {
        let reply = prepare(&subject)?;
        drop(turn);
        tell.send(()).ok();
        let mut out = BufWriter::with_capacity(PIECE_LEN, Pipe(sender.clone()));
        if let Err(cause) = reply(&mut out).map_err(io::Error::from).and_then(|()| out.flush()) {
            sender.blocking_send(Err(cause)).ok();
        }
        Ok::<_, Error>(())
    });
    if told.await.is_err() {
        writer.await??;
    }
    let body = Body::from_stream(futures::stream::poll_fn(move |context| pieces.poll_recv(context)));
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = Bytes::copy_from_slice(bytes);
        self.0.blocking_send(Ok(piece)).map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
