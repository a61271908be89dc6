//! The explanation and the export of a run over HTTP.

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query};
use axum::response::Response;
use axum::routing::get;
use service::applications::ExplainRequest;

use super::long_reply;
use crate::error::{ApiError, json_reply};
use crate::pages::with_links;
use crate::state::{CallersService, Routes};

type Request = Result<Query<ExplainRequest>, QueryRejection>;

pub(crate) fn routes() -> Routes {
    vec![("/api/runs/{id}/explain".into(), get(explain)), ("/api/runs/{id}/export".into(), get(export))]
}

async fn explain(
    CallersService(service): CallersService,
    Path(id): Path<String>,
    request: Request,
) -> Result<Response, ApiError> {
    let explanation = with_links(service.explain(&id, &parsed(request)?).await?);
    Ok(json_reply(serde_json::to_vec(&explanation).map_err(|cause| service::Error::Internal(cause.to_string()))?))
}

async fn export(
    CallersService(service): CallersService,
    Path(id): Path<String>,
    request: Request,
) -> Result<Response, ApiError> {
    let zip = Box::pin(service.export(&id, parsed(request)?.cluster.as_deref())).await?;
    Ok(long_reply::zip_download(zip, &id).await?)
}

fn parsed(request: Request) -> Result<ExplainRequest, ApiError> {
    Ok(request.map_err(|cause| ApiError::bad_request(cause.body_text()))?.0)
}
