//! Routes, access rules and the page.

mod access;
mod agents;
mod bodies;
mod clusters;
mod collector;
mod connections;
mod control;
mod intake;
mod listen;
mod negotiate;
mod origin;
mod pages;
mod peers;
mod prometheus;
mod queries;
mod routes;
mod sockets;
mod spark_api;
mod timeline;
mod tls;
mod token;

use std::sync::Arc;

pub use agents::{AgentWatch, HEARTBEAT_METRIC};
pub use bodies::Bodies;
pub use clusters::{TABLES, Views};
pub use collector::Collector;
pub use connections::CONNECTION_BUFFER_LEN;
pub use control::ServerReport;
pub use intake::{Clock, Intake, Problem};
pub use ipnet::IpNet;
pub use listen::{Listener, StartError};
pub use negotiate::Negotiator;
pub use origin::OwnNames;
pub use peers::HttpLink;
pub use queries::{SQL_PATH, SqlRequest};
pub use routes::paths;
use series::Name;
pub use tls::Tls;
pub use token::Token;
use tokio_util::sync::CancellationToken;

/// What the routes share.
pub struct AppState {
    /// The metrics of the server's own cluster. A viewer may have none.
    pub collector: Option<Arc<Collector>>,
    /// Set where the server records.
    pub agents: Option<Arc<AgentWatch>>,
    /// The metrics of the others.
    pub views: Views,
    /// The limits of all those stores.
    pub budget: store::MemoryLimits,
    /// Bounds the memory of posts.
    pub bodies: Bodies,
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

/// Serves until `stop`, and then finishes the requests under way.
pub async fn serve(listener: Listener, site: Arc<AppState>, stop: CancellationToken) {
    let routes = routes::public(&listener, &site);
    listener.serve(routes, stop).await;
}

/// Serves howdah's own commands to holders of `token`, until `stop`.
pub async fn serve_control(listener: Listener, token: Token, site: Arc<AppState>, stop: CancellationToken) {
    let routes = routes::control(&listener, token, site);
    listener.serve(routes, stop).await;
}
