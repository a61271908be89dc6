//! SQL over HTTP.

use std::sync::Arc;
use std::time::Duration;

use ams::Failure;
use axum::Json;
use axum::extract::State;
use axum::routing::post;
use serde::{Deserialize, Serialize};
use sql::{Answer, Limits};

use crate::AppState;
use crate::collector::failure;
use crate::routes::Routes;
use crate::spark_api::status_of;
use crate::timeline::Refusal;

/// Takes a POST of a query's text, or of an [`SqlRequest`] as JSON.
pub const SQL_PATH: &str = "/api/sql";

/// A query, and what its sender expects.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SqlRequest {
    /// Its text.
    pub query: String,
    /// Any of the archive. The default is the server's own.
    pub cluster: Option<String>,
    /// Lowers the server's limit.
    pub time_limit_ms: Option<u64>,
    /// Likewise, in bytes.
    pub memory_limit: Option<usize>,
}

pub(crate) fn routes() -> Routes {
    vec![(SQL_PATH.into(), post(answer))]
}

async fn answer(State(site): State<Arc<AppState>>, body: String) -> Result<Json<Answer>, Refusal> {
    let request: SqlRequest = if body.trim_start().starts_with('{') {
        serde_json::from_str(&body)
            .map_err(|cause| Failure::BadRequest(format!("the body is not a request: {cause}")))?
    } else {
        SqlRequest { query: body, ..SqlRequest::default() }
    };
    let refuse = |error: history::Error| Failure::Other(status_of(&error).as_u16(), error.to_string());
    let cluster = site.cluster(request.cluster.as_deref()).map_err(refuse)?;
    let store = site.store_of(cluster).await.map_err(refuse)?;
    let Limits { time, memory } = site.sql_limits;
    let limits = Limits {
        time: request.time_limit_ms.map_or(time, |asked| time.min(Duration::from_millis(asked))),
        memory: request.memory_limit.map_or(memory, |asked| memory.min(asked)),
    };
    site.sql.run(cluster, store, &request.query, limits).await.map(Json).map_err(|error| match error {
        sql::Error::Store(cause) => failure(cause).into(),
        sql::Error::Crashed(_) => Failure::Other(500, error.to_string()).into(),
        _ => Failure::BadRequest(error.to_string()).into(),
    })
}
