//! Who may use which routes.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ams::Failure;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, COOKIE, REFERRER_POLICY, SET_COOKIE, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;

use crate::timeline::Refusal;
use crate::{Listener, Token};

const NO_TOKEN: &str = "This page needs howdah's token. Open the link that howdah printed, add ?token=TOKEN to the address, \
    or send Authorization: Bearer TOKEN. The token is HOWDAH_TOKEN, or else in the file `token` of the data directory.\n";

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; form-action 'self'; \
    base-uri 'none'; frame-ancestors 'none'";
/// For all that the token admits to, since any of it may hold a user's text.
const PRIVATE: [(HeaderName, &str); 4] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (CACHE_CONTROL, "no-store"),
    (REFERRER_POLICY, "no-referrer"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

pub(crate) struct Gate {
    allowed: Vec<IpNet>,
    token: Token,
    /// Holds the port, since browsers share cookies between the ports of a host.
    cookie_name: String,
    has_tls: bool,
}

impl Gate {
    pub fn new(listener: &Listener, token: Token) -> Self {
        Self {
            allowed: listener.allowed.clone(),
            token,
            cookie_name: format!("howdah_token_{}", listener.address().port()),
            has_tls: listener.tls.is_some(),
        }
    }

    fn is_encoded_token(&self, text: &str) -> bool {
        self.token.equals(&percent_decode_str(text).collect::<Vec<u8>>())
    }

    fn has_token(&self, headers: &HeaderMap) -> bool {
        credentials(headers, "bearer").any(|token| self.token.equals(token.as_bytes()))
            || cookies(headers, &self.cookie_name).any(|value| self.is_encoded_token(value))
    }
}

/// What follows `scheme` in the `Authorization` headers.
pub(crate) fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> impl Iterator<Item = &'a str> {
    let offers = headers.get_all(AUTHORIZATION).iter().filter_map(|value| value.to_str().ok()?.split_once(' '));
    offers.filter(|(offered, _)| offered.eq_ignore_ascii_case(scheme)).map(|(_, credentials)| credentials.trim())
}

/// The values of the cookies called `name`.
pub(crate) fn cookies<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> {
    let all = headers.get_all(COOKIE).iter().filter_map(|value| value.to_str().ok()).flat_map(|line| line.split(';'));
    all.filter_map(move |cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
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

pub(crate) async fn require_token(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let pairs = request.uri().query().unwrap_or_default().split('&');
    let (offered, others): (Vec<&str>, Vec<&str>) = pairs.partition(|pair| pair.starts_with("token="));
    if offered.iter().any(|pair| gate.is_encoded_token(&pair["token=".len()..])) {
        // The redirect takes the token out of the address bar, so that links can be shared.
        let path = format!("/{}", request.uri().path().trim_start_matches(['/', '\\']));
        let target = if others.is_empty() { path } else { format!("{path}?{}", others.join("&")) };
        let secure = if gate.has_tls { "; Secure" } else { "" };
        let cookie =
            format!("{}={}; Path=/; HttpOnly; SameSite=Lax{secure}", gate.cookie_name, gate.token.reveal_encoded());
        return ([(SET_COOKIE, cookie)], Redirect::to(&target)).into_response();
    }
    if gate.has_token(request.headers()) {
        return (PRIVATE, next.run(request).await).into_response();
    }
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
