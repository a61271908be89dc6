//! SQL over HTTP.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::routing::post;
use service::queries::{Answer, SqlRequest};

use crate::error::ApiError;
use crate::state::{AppState, Routes};

/// The body of a POST to this path is either the text of a query, or an [`SqlRequest`] as JSON.
pub const SQL_PATH: &str = "/api/sql";

pub(crate) fn routes() -> Routes {
    vec![(SQL_PATH.into(), post(run))]
}

async fn run(State(state): State<Arc<AppState>>, body: String) -> Result<Json<Answer>, ApiError> {
    let request: SqlRequest = if body.trim_start().starts_with('{') {
        let parsed = serde_json::from_str(&body);
        parsed.map_err(|cause| ApiError::bad_request(format!("the body is not a request: {cause}")))?
    } else {
        SqlRequest { query: body, ..SqlRequest::default() }
    };
    Ok(Json(state.service.sql(&request).await?))
}
