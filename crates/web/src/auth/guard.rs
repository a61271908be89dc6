//! The middleware that stands before every route.
//!
//! One function serves all rules, because axum compiles its whole layer machinery again for each middleware.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use service::auth::{Caller, Negotiator, Role, Token};

use super::access_log::Entry;
use super::headers::{has_token, private, token_required};
use super::spnego;
use super::user::{Sender, UserAuth};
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
    /// No proof is needed, since these routes are how a browser gets one.
    SigningIn(Arc<UserAuth>),
    /// The caller must be known. Without a role here, the request's method tells which it needs.
    Account(Arc<UserAuth>, Option<Role>),
    /// An unknown caller passes, with a ticket if there is a negotiator. A known one is held to its role, and with
    /// `is_enough` it then needs neither a ticket nor an allowed address.
    OptionalAccount {
        users: Arc<UserAuth>,
        negotiator: Option<Arc<Negotiator>>,
        is_enough: bool,
    },
}

pub(crate) async fn enforce(
    State(guard): State<Arc<Guard>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let peer = peer.ip();
    let is_allowed = guard.networks.as_ref().is_none_or(|networks| networks.contains(peer));
    // The futures of the rarer cases are large, and boxing them keeps the future of a sink's post small.
    match &guard.proof {
        Proof::OptionalAccount { users, negotiator, is_enough } if is_allowed || *is_enough => {
            match (users.sender(request.headers(), peer), negotiator) {
                (Sender::Unknown, _) if !is_allowed => not_allowed(peer),
                (Sender::Unknown, None) => next.run(request).await,
                (Sender::Unknown, Some(negotiator)) => Box::pin(spnego::admit(negotiator, request, next)).await,
                (sender, _) => {
                    let negotiator = negotiator.as_deref().filter(|_| !is_enough);
                    Box::pin(admit(users, sender, None, negotiator, peer, request, next)).await
                }
            }
        }
        _ if !is_allowed => not_allowed(peer),
        Proof::Nothing | Proof::OptionalAccount { .. } => next.run(request).await,
        Proof::Token(token) if has_token(request.headers(), token) => {
            request.extensions_mut().insert(Caller::operator());
            private(next.run(request).await)
        }
        Proof::Token(_) => token_required(),
        Proof::SigningIn(users) => {
            let entry = entry_of(&request, peer);
            request.extensions_mut().insert(users.clone());
            let reply = next.run(request).await;
            users.log.add(&entry, None, &reply);
            private(reply)
        }
        Proof::Account(users, role) => Box::pin(sign_in_or_admit(users, *role, peer, request, next)).await,
    }
}

async fn sign_in_or_admit(
    users: &UserAuth,
    role: Option<Role>,
    peer: IpAddr,
    mut request: Request,
    next: Next,
) -> Response {
    let Some((caller, reply)) = users.try_sign_in(&mut request, peer).await else {
        return admit(users, users.sender(request.headers(), peer), role, None, peer, request, next).await;
    };
    users.log.add(&entry_of(&request, peer), caller.as_ref(), &reply);
    if caller.is_some() { private(reply) } else { reply }
}

/// Runs the request if its sender has the role, and logs it.
async fn admit(
    users: &UserAuth,
    sender: Sender,
    role: Option<Role>,
    negotiator: Option<&Negotiator>,
    peer: IpAddr,
    mut request: Request,
    next: Next,
) -> Response {
    let entry = entry_of(&request, peer);
    let Sender::Known(caller) = sender else {
        let reply = users.refuse(&request, peer).await;
        users.log.add(&entry, None, &reply);
        return reply;
    };
    let is_reading = matches!(entry.method, Method::GET | Method::HEAD | Method::OPTIONS);
    let needed = role.unwrap_or(if is_reading { Role::Read } else { Role::Write });
    request.extensions_mut().insert(caller.clone());
    let reply = match negotiator {
        _ if !caller.role.allows(needed) => {
            let message = format!("{} has the role {}, and this needs the role {needed}", caller.label, caller.role);
            ApiError::new(StatusCode::FORBIDDEN, message).into_response()
        }
        Some(negotiator) => spnego::admit(negotiator, request, next).await,
        None => next.run(request).await,
    };
    // Samples arrive many times a second, and would push all else out of the log.
    if needed == Role::Read || reply.status() == StatusCode::FORBIDDEN {
        users.log.add(&entry, Some(&caller), &reply);
    }
    private(reply)
}

fn entry_of(request: &Request, peer: IpAddr) -> Entry {
    Entry { peer, method: request.method().clone(), uri: request.uri().clone() }
}

fn not_allowed(peer: IpAddr) -> Response {
    ApiError::new(StatusCode::FORBIDDEN, format!("{peer} is in no network that the collector's --allow names"))
        .into_response()
}
