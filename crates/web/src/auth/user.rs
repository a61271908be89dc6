//! Finds out who sends a request: a program by its token, a browser by its session, or a user by a proxy's word.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, SET_COOKIE};
use axum::http::{HeaderMap, Method};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use service::auth::{Accounts, Caller, Identity, OidcProvider, Role, SESSION_LIFETIME, Sessions, Throttle};

use super::access_log::AccessLog;
use super::cookies;
use super::headers::{offered_tokens, token_required};
use super::proxy::TrustedProxy;
use super::sign_in::{self, SignInLink};

/// A browser has at most a few cookies of one name, so a flood is not tried.
const MAX_TRIED_COOKIES: usize = 8;
const WRONG_TOKEN: &str = "That is not this server's token, nor a named one that may read.";

pub(super) struct UserAuth {
    pub accounts: Accounts,
    pub sessions: Sessions,
    pub proxy: Option<TrustedProxy>,
    pub provider: Option<OidcProvider>,
    pub log: AccessLog,
    pub throttle: Throttle,
    pub port: u16,
    /// Whether browsers reach the server through TLS, be that its own or a proxy's.
    pub has_tls: bool,
}

pub(super) enum Sender {
    Known(Caller),
    /// It carries a named token that has been revoked, or has never existed.
    Revoked,
    Unknown,
}

impl UserAuth {
    /// A token goes before all else, so that a request which carries one is held to its role.
    pub fn sender(&self, headers: &HeaderMap, peer: IpAddr) -> Sender {
        if let Some(identity) = offered_tokens(headers).find_map(|token| self.accounts.identify(&token)) {
            return self.accounts.caller(&identity).map_or(Sender::Revoked, Sender::Known);
        }
        let of_proxy = self.proxy.as_ref().and_then(|proxy| self.accounts.caller(&proxy.identify(headers, peer)?));
        let of_session = |id: &String| {
            let identity = self.sessions.identity(id)?;
            Some(Caller { has_session: identity != Identity::Administrator, ..self.accounts.caller(&identity)? })
        };
        of_proxy
            .or_else(|| self.session_ids(headers).iter().find_map(of_session))
            .map_or(Sender::Unknown, Sender::Known)
    }

    /// Answers a request that hands over a token in a link or through the form. Any other request is left as it is.
    pub async fn try_sign_in(&self, request: &mut Request, peer: IpAddr) -> Option<(Option<Caller>, Response)> {
        let link = SignInLink::parse(request.uri());
        let posted = sign_in::posted_token(request).await;
        let reader = |token: &[u8]| {
            let identity = self.accounts.identify(token)?;
            let caller = self.accounts.caller(&identity).filter(|caller| caller.role.allows(Role::Read))?;
            Some((identity, caller))
        };
        match link.tokens.iter().map(Vec::as_slice).chain(posted.as_ref().map(String::as_bytes)).find_map(reader) {
            Some((identity, caller)) => {
                Some((Some(caller), self.begin_session(request.headers(), identity, &link.target)))
            }
            None if posted.is_some() => {
                self.slow_down(peer).await;
                Some((None, self.sign_in_page(Some(WRONG_TOKEN), &link.target)))
            }
            None => None,
        }
    }

    /// The reply to an unknown sender. A browser is asked to sign in, and a program is refused.
    pub fn refuse(&self, request: &Request, peer: IpAddr) -> impl Future<Output = Response> + use<'_> {
        let link = SignInLink::parse(request.uri());
        let has_header = request.headers().contains_key(AUTHORIZATION);
        let reply = if has_header || request.method() != Method::GET {
            token_required()
        } else {
            self.sign_in_page((!link.tokens.is_empty()).then_some(WRONG_TOKEN), &link.target)
        };
        async move {
            if has_header || !link.tokens.is_empty() {
                self.slow_down(peer).await;
            }
            reply
        }
    }

    /// Begins a session and redirects the browser to `target`. The redirect takes the token out of the address bar, so
    /// that the address can be shared.
    pub fn begin_session(&self, headers: &HeaderMap, identity: Identity, target: &str) -> Response {
        let id = self.sessions.begin(identity);
        let mut new_cookies = vec![self.cookie("session", &id, SESSION_LIFETIME)];
        // An older howdah kept the token itself in this cookie, which the browser would keep sending to every port.
        if !self.cookies(headers, "token").is_empty() {
            new_cookies.push(self.cookie("token", "", Duration::ZERO));
        }
        (AppendHeaders(new_cookies.into_iter().map(|cookie| (SET_COOKIE, cookie))), Redirect::to(target))
            .into_response()
    }

    pub fn session_ids(&self, headers: &HeaderMap) -> Vec<String> {
        self.cookies(headers, "session").into_iter().take(MAX_TRIED_COOKIES).collect()
    }

    /// A cookie's name includes the port, because a browser shares cookies among all ports of a host.
    pub fn cookie(&self, kind: &str, value: &str, lifetime: Duration) -> String {
        cookies::header(&format!("howdah_{kind}_{}", self.port), value, lifetime, self.has_tls)
    }

    pub fn cookies(&self, headers: &HeaderMap, kind: &str) -> Vec<String> {
        cookies::values(headers, &format!("howdah_{kind}_{}", self.port))
    }

    fn sign_in_page(&self, alert: Option<&str>, target: &str) -> Response {
        sign_in::page(alert, self.provider.as_ref().map(|_| sign_in::provider_link(target)))
    }

    pub async fn slow_down(&self, peer: IpAddr) {
        tokio::time::sleep(self.throttle.fail(peer, Instant::now())).await;
    }
}
