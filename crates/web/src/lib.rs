//! Routes, access rules and the page.

mod access;
mod clusters;
mod collector;
mod control;
mod intake;
mod listen;
mod negotiate;
mod pages;
mod peers;
mod queries;
mod spark_api;
mod timeline;
mod tls;
mod token;

use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Router, middleware};
pub use clusters::{TABLES, Views};
pub use collector::Collector;
pub use control::ServerReport;
pub use intake::{Clock, Intake, Problem};
pub use ipnet::IpNet;
pub use listen::{Listener, StartError};
pub use negotiate::Negotiator;
pub use peers::HttpLink;
pub use queries::{SQL_PATH, SqlRequest};
use series::Name;
pub use tls::Tls;
pub use token::Token;

/// What the routes share.
pub struct Site {
    /// The metrics of the server's own cluster. A viewer may have none.
    pub collector: Option<Arc<Collector>>,
    /// The metrics of the others.
    pub views: Views,
    /// The applications of all.
    pub history: Arc<history::History>,
    /// Whether logs may be downloaded as they are, secrets included.
    pub gives_raw_logs: bool,
    /// Bounds the memory of requests that sort an application's tasks.
    pub sorting: Arc<tokio::sync::Semaphore>,
    /// The host that the page opens on, if it has metrics.
    pub own_host: Name,
    /// Admits to the page.
    pub token: Token,
    /// Admits the archive's other collectors.
    pub peer_token: Token,
    /// Answers SQL.
    pub sql: sql::Engine,
    /// A request may only lower them.
    pub sql_limits: sql::Limits,
    /// Set where the AMS API needs Kerberos.
    pub negotiator: Option<Arc<Negotiator>>,
}

/// Serves until `stop` ends, and then finishes the requests under way.
pub async fn serve(
    listener: Listener,
    site: Arc<Site>,
    stop: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let gate = Arc::new(access::Gate::new(&listener, site.token.clone()));
    let api = match site.negotiator.clone() {
        Some(negotiator) => {
            timeline::routes().layer(middleware::from_fn_with_state(negotiator, negotiate::require_ticket))
        }
        None => timeline::routes(),
    };
    // Hadoop's sinks cannot send a token, so these routes go by the caller's address.
    let by_address = api
        .merge(timeline::discovery())
        .route("/-/ready", get("ready\n"))
        .route("/-/healthy", get("healthy\n"))
        .route("/-/flush", post(timeline::flush))
        .layer(middleware::from_fn_with_state(gate.clone(), access::require_allowed_address));
    // Whatever is not listed above needs the token, unknown paths included.
    let by_token = pages::routes()
        .merge(queries::routes())
        .merge(spark_api::routes())
        .layer(middleware::from_fn_with_state(gate, access::require_token));
    let peer_gate = Arc::new(access::Gate::new(&listener, site.peer_token.clone()));
    let by_peer_token = peers::routes().route_layer(middleware::from_fn_with_state(peer_gate, access::require_token));
    listener.serve(Router::new().merge(by_address).merge(by_peer_token).merge(by_token).with_state(site), stop).await
}

/// Serves howdah's own commands to holders of `token`, until `stop` ends.
pub async fn serve_control(
    listener: Listener,
    token: Token,
    site: Arc<Site>,
    stop: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let gate = middleware::from_fn_with_state(Arc::new(access::Gate::new(&listener, token)), access::require_token);
    listener.serve(control::routes().merge(queries::routes()).layer(gate).with_state(site), stop).await
}
