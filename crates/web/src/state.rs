//! What every handler has access to.

use std::sync::Arc;

use axum::routing::MethodRouter;
use service::Service;

use crate::bodies::BodyReader;

/// Paths with their handlers. A module returns its routes in this form, and `routes.rs` adds the guards.
pub(crate) type Routes = Vec<(String, MethodRouter<Arc<AppState>>)>;

pub(crate) struct AppState {
    pub service: Arc<Service>,
    pub bodies: BodyReader,
}

impl AppState {
    pub fn new(service: Arc<Service>) -> Arc<Self> {
        Arc::new(Self { bodies: BodyReader::new(service.limits().buffer_bytes()), service })
    }
}
