//! The extractors that several APIs share.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use service::collector::Collector;

use crate::error::ApiError;
use crate::state::AppState;

/// The collector of the server's own cluster. A server that has none answers 404.
pub(super) struct OwnCollector(pub Arc<Collector>);

/// The unparsed body of a POST that declares itself as JSON.
///
/// A browser sends that media type to another site only if that site agrees, so no web page can post here.
pub(super) struct JsonBody(pub Bytes);

impl FromRequestParts<Arc<AppState>> for OwnCollector {
    type Rejection = ApiError;

    async fn from_request_parts(_: &mut Parts, state: &Arc<AppState>) -> Result<Self, ApiError> {
        Ok(Self(state.service.collector()?.clone()))
    }
}

impl FromRequest<Arc<AppState>> for JsonBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &Arc<AppState>) -> Result<Self, ApiError> {
        let media_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
        let is_json = media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"));
        let error = match state.bodies.read(request.into_body()).await {
            Ok(body) if is_json => return Ok(Self(body)),
            Ok(_) => ApiError::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "a POST needs the header Content-Type: application/json",
            ),
            Err(error) => error,
        };
        if let Ok(collector) = state.service.collector() {
            collector.ingester.count_refused_post(&error);
        }
        Err(error)
    }
}
