//! Routes, access rules and the page.

mod access;
mod charts;
mod listen;
mod page;
mod timeline;
mod token;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Router, middleware};
pub use ipnet::IpNet;
pub use listen::{Listener, StartError};
use series::Name;
use store::Store;
pub use token::Token;

/// What the routes share.
pub struct Site {
    /// The cluster's metrics.
    pub store: Arc<Store>,
    /// The cluster's name.
    pub cluster: String,
    /// The host that the page opens on, if it has metrics.
    pub own_host: Name,
    /// Admits to the page.
    pub token: Token,
}

/// Serves until `stop` ends, and then finishes the requests under way.
pub async fn serve(
    listener: Listener,
    site: Site,
    stop: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let gate = Arc::new(access::Gate::new(&listener, site.token.clone()));
    // Hadoop's sinks cannot send a token, so these routes go by the caller's address.
    let by_address = timeline::routes()
        .route("/-/ready", get("ready\n"))
        .route("/-/healthy", get("healthy\n"))
        .route("/-/flush", post(timeline::flush))
        .layer(middleware::from_fn_with_state(gate.clone(), access::require_allowed_address));
    // Whatever is not listed above needs the token, unknown paths included.
    let by_token =
        page::routes().fallback(page::not_found).layer(middleware::from_fn_with_state(gate, access::require_token));
    let routes = Router::new().merge(by_address).merge(by_token).with_state(Arc::new(site));
    axum::serve(listener.socket, routes.into_make_service_with_connect_info::<SocketAddr>())
        .with_graceful_shutdown(stop)
        .await
}
