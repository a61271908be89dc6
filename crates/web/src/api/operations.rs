//! howdah's own routes below `/-/`: health probes, and the requests of its commands and of other collectors.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post};
use control::peer::PEER_PATH;
use control::{COMPACT_PATH, CompactOptions, CompactionStats, FLUSH_PATH, STATUS_PATH, ServerReport};
use serde_json::{Value, json};

use super::extract::{JsonBody, OwnCollector};
use crate::bodies::MAX_BODY_LEN;
use crate::error::ApiError;
use crate::state::{AppState, Routes};

pub(crate) fn probes() -> Routes {
    vec![("/-/ready".into(), get("ready\n")), ("/-/healthy".into(), get("healthy\n"))]
}

pub(crate) fn flush_route() -> Routes {
    vec![(FLUSH_PATH.into(), post(flush))]
}

pub(crate) fn peer_routes() -> Routes {
    vec![(PEER_PATH.into(), post(answer_peer).layer(DefaultBodyLimit::max(MAX_BODY_LEN)))]
}

/// What `status`, `verify` and `compact` ask of the server on their own machine.
pub(crate) fn control_routes() -> Routes {
    vec![(STATUS_PATH.into(), get(status)), (FLUSH_PATH.into(), post(flush)), (COMPACT_PATH.into(), post(compact))]
}

async fn status(State(state): State<Arc<AppState>>) -> Result<Json<ServerReport>, ApiError> {
    Ok(Json(state.service.report()?))
}

/// The body is ignored. It is extracted because its media type keeps web pages from calling this.
async fn flush(OwnCollector(collector): OwnCollector, _: JsonBody) -> Result<Json<Value>, ApiError> {
    collector.flush().await?;
    Ok(Json(json!({ "archive": collector.location().to_string() })))
}

async fn compact(OwnCollector(collector): OwnCollector, body: Bytes) -> Result<Json<CompactionStats>, ApiError> {
    let options = if body.is_empty() { Ok(CompactOptions::default()) } else { serde_json::from_slice(&body) };
    let options = options.map_err(|cause| ApiError::bad_request(format!("the body holds no options: {cause}")))?;
    Ok(Json(collector.compact(&options).await?))
}

async fn answer_peer(OwnCollector(collector): OwnCollector, request: Bytes) -> Vec<u8> {
    collector.answer_peer(&request).await
}
