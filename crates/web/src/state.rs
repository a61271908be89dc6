//! What every handler has access to.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::MethodRouter;
use service::Service;
use service::auth::Caller;

use crate::bodies::BodyReader;

/// Paths with their handlers. A module returns its routes in this form, and `routes.rs` adds the guards.
pub(crate) type Routes = Vec<(String, MethodRouter<Arc<AppState>>)>;

pub(crate) struct AppState {
    /// This sees all applications. A handler that shows any must take [`CallersService`] instead.
    pub service: Arc<Service>,
    pub bodies: BodyReader,
}

impl AppState {
    pub fn new(service: Arc<Service>) -> Arc<Self> {
        Arc::new(Self { bodies: BodyReader::new(service.limits().buffer_bytes()), service })
    }
}

/// The service, with the rights of whoever has sent the request.
pub(crate) struct CallersService(pub Arc<Service>);

impl FromRequestParts<Arc<AppState>> for CallersService {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<AppState>) -> Result<Self, StatusCode> {
        let caller = parts.extensions.remove::<Caller>().ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Self(Arc::new(state.service.on_behalf_of(caller))))
    }
}
