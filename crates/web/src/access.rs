//! Who may use which routes.

pub(crate) mod cookies;
mod sessions;
mod sign_in;

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use ams::Failure;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, SET_COOKIE, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use sessions::Sessions;
use sign_in::Link;

use crate::timeline::Refusal;
use crate::{Listener, Token};

const NO_TOKEN: &str = "This needs howdah's token, in the header Authorization: Bearer TOKEN. \
    The token is the server's HOWDAH_TOKEN, or else in the file `token` of its data directory.\n";

/// A browser has one cookie of a name, or a few. Each is compared with all sessions, so a flood of them is not tried.
const MAX_TRIED_COOKIES: usize = 8;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; form-action 'self'; \
    base-uri 'none'; frame-ancestors 'none'";
/// For all that the token admits to, since any of it may hold a user's text.
const PRIVATE: [(HeaderName, &str); 4] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (CACHE_CONTROL, "no-store"),
    (REFERRER_POLICY, "no-referrer"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

/// What the rules of one listener need to know.
pub(crate) struct Gate {
    allowed: Vec<IpNet>,
    token: Token,
    sessions: Mutex<Sessions>,
    port: u16,
    has_tls: bool,
}

impl Gate {
    pub fn new(listener: &Listener, token: Token) -> Self {
        Self {
            allowed: listener.allowed.clone(),
            token,
            sessions: Mutex::default(),
            port: listener.address().port(),
            has_tls: listener.tls.is_some(),
        }
    }

    /// The token may be the password of `Basic` too, because some clients, such as an old Grafana, can send no other.
    fn has_token(&self, headers: &HeaderMap) -> bool {
        let is_password = |encoded: &str| {
            let decoded = BASE64_STANDARD.decode(encoded).unwrap_or_default();
            decoded.splitn(2, |byte| *byte == b':').nth(1).is_some_and(|password| self.token.equals(password))
        };
        credentials(headers, "bearer").any(|token| self.token.equals(token.as_bytes()))
            || credentials(headers, "basic").any(is_password)
    }

    fn has_session(&self, headers: &HeaderMap, now: SystemTime) -> bool {
        let ids = cookies::values(headers, &self.session_cookie());
        ids.iter().take(MAX_TRIED_COOKIES).any(|id| self.sessions().is_live(id, now))
    }

    /// Begins a session and sends the browser on to `target`. That takes a token out of its address bar, so that the
    /// address can be shared.
    fn sign_in(&self, headers: &HeaderMap, target: &str, now: SystemTime) -> Response {
        let id = self.sessions().begin(now);
        let mut new_cookies = vec![cookies::header(&self.session_cookie(), &id, sessions::LIFETIME, self.has_tls)];
        // An older howdah kept the token itself in this cookie, and the browser would go on sending it to every port.
        let token_cookie = format!("howdah_token_{}", self.port);
        if !cookies::values(headers, &token_cookie).is_empty() {
            new_cookies.push(cookies::header(&token_cookie, "", Duration::ZERO, self.has_tls));
        }
        let set_cookies = AppendHeaders(new_cookies.into_iter().map(|cookie| (SET_COOKIE, cookie)));
        (PRIVATE, set_cookies, Redirect::to(target)).into_response()
    }

    /// The name holds the port, because a browser shares its cookies between the ports of a host.
    fn session_cookie(&self) -> String {
        format!("howdah_session_{}", self.port)
    }

    fn sessions(&self) -> MutexGuard<'_, Sessions> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What follows `scheme` in the `Authorization` headers.
pub(crate) fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> impl Iterator<Item = &'a str> {
    let offers = headers.get_all(AUTHORIZATION).iter().filter_map(|value| value.to_str().ok()?.split_once(' '));
    offers.filter(|(offered, _)| offered.eq_ignore_ascii_case(scheme)).map(|(_, credentials)| credentials.trim())
}

pub(crate) async fn require_allowed_address(
    State(gate): State<Arc<Gate>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    if is_allowed(peer.ip(), &gate.allowed) {
        return next.run(request).await;
    }
    Refusal(Failure::Other(403, format!("{} is in no network that the collector's --allow names", peer.ip())))
        .into_response()
}

/// Admits howdah's own programs, which send their token in a header.
pub(crate) async fn require_token(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    if gate.has_token(request.headers()) { (PRIVATE, next.run(request).await).into_response() } else { no_token() }
}

/// Admits programs by the token, and browsers by their session. A browser that has none is asked to sign in.
pub(crate) async fn require_token_or_session(
    State(gate): State<Arc<Gate>>,
    mut request: Request,
    next: Next,
) -> Response {
    let now = SystemTime::now();
    let link = Link::of(request.uri());
    if link.tokens.iter().any(|token| gate.token.equals(token)) {
        return gate.sign_in(request.headers(), &link.target, now);
    }
    match sign_in::posted_token(&mut request).await {
        Some(token) if gate.token.equals(token.as_bytes()) => {
            return gate.sign_in(request.headers(), &link.target, now);
        }
        Some(_) => return sign_in::page(true),
        None => {}
    }
    if gate.has_token(request.headers()) || gate.has_session(request.headers(), now) {
        return (PRIVATE, next.run(request).await).into_response();
    }
    let is_of_a_program = request.method() != Method::GET || request.headers().contains_key(AUTHORIZATION);
    if is_of_a_program { no_token() } else { sign_in::page(!link.tokens.is_empty()) }
}

fn no_token() -> Response {
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], NO_TOKEN).into_response()
}

/// A socket on `[::]` shows IPv4 callers as mapped addresses.
pub(crate) fn is_allowed(peer: IpAddr, allowed: &[IpNet]) -> bool {
    let peer = peer.to_canonical();
    peer.is_loopback() || allowed.iter().any(|network| network.contains(&peer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_named_networks_are_allowed() {
        let allowed = ["192.0.2.0/25".parse().unwrap()];
        for (peer, expected) in [
            ("127.0.0.1", true),
            ("::1", true),
            ("192.0.2.127", true),
            ("::ffff:192.0.2.1", true),
            ("192.0.2.128", false),
            ("::ffff:192.0.2.128", false),
            ("2001:db8::1", false),
        ] {
            assert_eq!(is_allowed(peer.parse().unwrap(), &allowed), expected, "{peer}");
        }
    }
}
