//! The middleware that stands before every route.
//!
//! One function serves all rules, because axum compiles its whole layer machinery again for each middleware.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use service::auth::{Negotiator, Token};

use super::headers::{has_token, private, token_required};
use super::spnego;
use super::user::UserAuth;
use crate::error::ApiError;
use crate::server::AllowedNetworks;

/// What a request must satisfy.
pub(crate) struct Guard {
    /// If this is set, the request must come from one of these networks.
    pub(super) networks: Option<AllowedNetworks>,
    pub(super) proof: Proof,
}

/// How a caller must prove its identity.
pub(super) enum Proof {
    Nothing,
    /// howdah's own programs send a token in a header.
    Token(Token),
    TokenOrSession(Arc<UserAuth>),
    Ticket(Arc<Negotiator>),
}

pub(crate) async fn enforce(
    State(guard): State<Arc<Guard>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    if guard.networks.as_ref().is_some_and(|networks| !networks.contains(peer.ip())) {
        let message = format!("{} is in no network that the collector's --allow names", peer.ip());
        return ApiError::new(StatusCode::FORBIDDEN, message).into_response();
    }
    match &guard.proof {
        Proof::Nothing => next.run(request).await,
        Proof::Token(token) if has_token(request.headers(), token) => private(next.run(request).await),
        Proof::Token(_) => token_required(),
        // These futures are large, and boxing them keeps the future of a sink's post small.
        Proof::TokenOrSession(users) => Box::pin(users.admit(request, next)).await,
        Proof::Ticket(negotiator) => Box::pin(spnego::admit(negotiator, request, next)).await,
    }
}
