//! Every route, with the rule that guards it. A route can be added only here, so none can be left unguarded.

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use service::Service;
use service::auth::Token;
use tokio_util::sync::CancellationToken;

use crate::auth::{self, Credentials, Guards, Rule};
use crate::server::Listener;
use crate::state::{AppState, Routes};
use crate::{api, pages};

/// The routes of the server's main port.
fn public_routes() -> [(Rule, Routes); 7] {
    [
        (Rule::Probe, api::operations::probes()),
        // `verify` flushes from nodes that have no token. A flush only writes sooner what the same callers may post.
        (Rule::Address, [api::operations::flush_route(), api::self_metrics::routes(), api::ams::discovery()].concat()),
        (Rule::AddressAndTicket, api::ams::routes()),
        (Rule::AddressOrWriter, api::remote_write::routes()),
        (Rule::SigningIn, auth::session_routes()),
        (Rule::AddressAndPeerToken, api::operations::peer_routes()),
        (
            Rule::Reader,
            [
                api::sql::routes(),
                api::runs::routes(),
                api::tools::routes(),
                api::spark::routes(),
                api::prometheus::routes(),
                pages::routes(),
            ]
            .concat(),
        ),
    ]
}

/// The routes of the control port, which all need its token.
fn control_routes() -> Routes {
    [api::operations::control_routes(), api::sql::routes(), api::runs::routes(), api::tools::routes()].concat()
}

/// The patterns of all paths, first of the main port and then of the control port. Tests check that each is guarded.
pub fn paths() -> [Vec<String>; 2] {
    let public = public_routes().into_iter().flat_map(|(_, routes)| routes).collect();
    [public, control_routes()].map(|routes: Routes| routes.into_iter().map(|(path, _)| path).collect())
}

/// Serves the main port until `stop` is cancelled, and then finishes the requests that are under way.
pub async fn serve(listener: Listener, service: Arc<Service>, credentials: Credentials, stop: CancellationToken) {
    let guards = Guards::new(&listener, &service, credentials);
    let mut all = Router::new();
    for (rule, routes) in public_routes() {
        all = all.merge(router(routes).route_layer(from_fn_with_state(guards.for_rule(rule), auth::enforce)));
    }
    listener.serve(all.with_state(AppState::new(service)), stop).await;
}

/// Serves the control port, on which howdah's own commands on this machine need neither TLS nor a Kerberos ticket.
pub async fn serve_control(listener: Listener, service: Arc<Service>, token: Token, stop: CancellationToken) {
    let guarded = router(control_routes()).layer(from_fn_with_state(Guards::for_control_port(token), auth::enforce));
    listener.serve(guarded.with_state(AppState::new(service)), stop).await;
}

fn router(routes: Routes) -> Router<Arc<AppState>> {
    routes.into_iter().fold(Router::new(), |router, (path, handlers)| router.route(&path, handlers))
}
