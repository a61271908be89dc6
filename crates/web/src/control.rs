//! What `status`, `verify` and `compact` ask of a server on their own machine. They have a port of
//! their own, so they need neither a certificate nor a ticket.

use ams::Failure;
use axum::Json;
use axum::body::Bytes;
use axum::routing::{get, post};
use chrono::Utc;
use serde::{Deserialize, Serialize};
use store::{Backlog, CompactOptions, CompactionStats};

use crate::Intake;
use crate::collector::failure;
use crate::routes::Routes;
use crate::timeline::{self, Refusal, Shared};

/// The reply to `GET /-/status`.
#[derive(Debug, Serialize, Deserialize)]
pub struct ServerReport {
    /// What has come in.
    pub intake: Intake,
    /// What waits to be done.
    pub backlog: Backlog,
}

pub(crate) fn routes() -> Routes {
    vec![
        ("/-/status".into(), get(status)),
        ("/-/flush".into(), post(timeline::flush)),
        ("/-/compact".into(), post(compact)),
    ]
}

async fn status(site: Shared) -> Json<ServerReport> {
    let intake = site.collector.intake().clone();
    Json(ServerReport { intake, backlog: site.collector.store.backlog(Utc::now().timestamp_millis()) })
}

async fn compact(site: Shared, body: Bytes) -> Result<Json<CompactionStats>, Refusal> {
    let options = if body.is_empty() { Ok(CompactOptions::default()) } else { serde_json::from_slice(&body) };
    let options = options.map_err(|cause| Failure::BadRequest(format!("the body holds no options: {cause}")))?;
    Ok(Json(site.collector.store.compact(&options, Utc::now().timestamp_millis()).await.map_err(failure)?))
}
