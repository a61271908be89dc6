//! Every route, each with the rule that guards it. There is no other way to add one.

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, get, post};

use crate::access::{self, Gate};
use crate::{AppState, Listener, Token, control, negotiate, pages, peers, prometheus, queries, spark_api, timeline};

/// Paths, and what answers them.
pub(crate) type Routes = Vec<(String, MethodRouter<Arc<AppState>>)>;

#[derive(Clone, Copy)]
enum Rule {
    /// A probe of health tells nothing of the cluster, so the caller's address always decides.
    Probe,
    /// Hadoop's sinks cannot send a token, so on a collector the caller's address decides. A viewer has no sinks, and
    /// asks for the token as well.
    Address,
    /// As [`Self::Address`], and a collector asks for a Kerberos ticket where that is on.
    AddressAndTicket,
    /// The address, and the token in this collector's heartbeat.
    AddressAndPeerToken,
    /// The token, or a session that it has begun.
    Token,
}

fn all() -> [(Rule, Routes); 9] {
    let probes = vec![("/-/ready".into(), get("ready\n")), ("/-/healthy".into(), get("healthy\n"))];
    // `verify` flushes from nodes that have no token. A flush only writes sooner what the same callers may post.
    let operation = vec![("/-/flush".into(), post(timeline::flush)), ("/metrics".into(), get(prometheus::figures))];
    [
        (Rule::Probe, probes),
        (Rule::Address, operation),
        (Rule::Address, timeline::discovery()),
        (Rule::AddressAndTicket, timeline::routes()),
        (Rule::AddressAndPeerToken, peers::routes()),
        (Rule::Token, queries::routes()),
        (Rule::Token, spark_api::routes()),
        (Rule::Token, pages::assets()),
        (Rule::Token, pages::routes()),
    ]
}

/// The patterns of all paths: of the server's port, and of the one for its own commands.
pub fn paths() -> [Vec<String>; 2] {
    let public = all().into_iter().flat_map(|(_, routes)| routes).collect();
    [public, of_control()].map(|routes: Routes| routes.into_iter().map(|(path, _)| path).collect())
}

pub(crate) fn public(listener: &Listener, site: &Arc<AppState>) -> Router {
    let [gate, peer_gate] = [&site.token, &site.peer_token].map(|token| Arc::new(Gate::new(listener, token.clone())));
    let by_address = from_fn_with_state(gate.clone(), access::require_allowed_address);
    let by_token = from_fn_with_state(gate, access::require_token_or_session);
    let is_viewer = !site.history.settings().is_recording;
    let guarded = |(rule, routes)| match (rule, site.negotiator.clone()) {
        (Rule::Address | Rule::AddressAndTicket, _) if is_viewer => {
            router(routes).route_layer(by_token.clone()).route_layer(by_address.clone())
        }
        (Rule::AddressAndTicket, Some(negotiator)) => router(routes)
            .route_layer(from_fn_with_state(negotiator, negotiate::require_ticket))
            .route_layer(by_address.clone()),
        (Rule::Probe | Rule::Address | Rule::AddressAndTicket, _) => router(routes).route_layer(by_address.clone()),
        (Rule::AddressAndPeerToken, _) => router(routes)
            .route_layer(from_fn_with_state(peer_gate.clone(), access::require_token))
            .route_layer(by_address.clone()),
        (Rule::Token, _) => router(routes).route_layer(by_token.clone()),
    };
    all().into_iter().map(guarded).fold(Router::new(), Router::merge).with_state(site.clone())
}

pub(crate) fn control(listener: &Listener, token: Token, site: Arc<AppState>) -> Router {
    router(of_control())
        .layer(from_fn_with_state(Arc::new(Gate::new(listener, token)), access::require_token))
        .with_state(site)
}

fn of_control() -> Routes {
    [control::routes(), queries::routes()].concat()
}

fn router(routes: Routes) -> Router<Arc<AppState>> {
    routes.into_iter().fold(Router::new(), |router, (path, route)| router.route(&path, route))
}
