//! The tools of `howdah mcp --server`. The body of a POST is a tool's arguments.

use axum::Extension;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use axum::routing::post;

use crate::auth::Subject;
use crate::error::{ApiError, json_reply};
use crate::state::{CallersService, Routes};

pub(crate) fn routes() -> Routes {
    vec![("/api/tools/{name}".into(), post(run))]
}

async fn run(CallersService(service): CallersService, Path(name): Path<String>, body: String) -> Response {
    let answer = match serde_json::from_str(&body) {
        Ok(arguments) => Box::pin(service.use_tool(&name, arguments)).await.map(json_reply).map_err(ApiError::from),
        Err(cause) => Err(ApiError::bad_request(format!("the body is not JSON: {cause}"))),
    };
    (Extension(Subject(body)), answer).into_response()
}
