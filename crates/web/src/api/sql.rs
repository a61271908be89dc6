//! SQL over HTTP.

use axum::Extension;
use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use service::queries::{Reservation, SqlRequest};

use crate::auth::Subject;
use crate::error::ApiError;
use crate::state::{CallersService, Routes};
use service::Service;

/// The body of a POST to this path is either the text of a query, or an [`SqlRequest`] as JSON.
const SQL_PATH: &str = "/api/sql";

/// An answer counts against the memory for queries until its last byte has been sent.
struct ReservedJson {
    json: Vec<u8>,
    _reservation: Option<Reservation>,
}

pub(crate) fn routes() -> Routes {
    vec![(SQL_PATH.into(), post(run))]
}

async fn run(CallersService(service): CallersService, body: String) -> Response {
    (Extension(Subject(body.clone())), answer(&service, body).await).into_response()
}

async fn answer(service: &Service, body: String) -> Result<Response, ApiError> {
    let request: SqlRequest = if body.trim_start().starts_with('{') {
        let parsed = serde_json::from_str(&body);
        parsed.map_err(|cause| ApiError::bad_request(format!("the body is not a request: {cause}")))?
    } else {
        SqlRequest { query: body, ..SqlRequest::default() }
    };
    let answer = service.sql(&request).await?;
    let json = serde_json::to_vec(&answer).map_err(|cause| service::Error::Internal(cause.to_string()))?;
    let body = Bytes::from_owner(ReservedJson { json, _reservation: answer.reservation });
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

impl AsRef<[u8]> for ReservedJson {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}
