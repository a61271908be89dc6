//! Admits users: programs by the token, and browsers by a session that they begin with the token.

use std::time::Duration;

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, SET_COOKIE};
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use service::auth::{SESSION_LIFETIME, Sessions, Token};

use super::cookies;
use super::headers::{has_token, private, token_required};
use super::sign_in::{self, SignInLink};

/// A browser has at most a few cookies of one name. Each is compared with every session, so a flood is not tried.
const MAX_TRIED_COOKIES: usize = 8;

pub(super) struct UserAuth {
    pub token: Token,
    pub sessions: Sessions,
    pub port: u16,
    pub has_tls: bool,
}

impl UserAuth {
    /// Runs the request if its sender is known. Otherwise a browser is asked to sign in, and a program is refused.
    pub async fn admit(&self, mut request: Request, next: Next) -> Response {
        let link = SignInLink::parse(request.uri());
        if link.tokens.iter().any(|token| self.token.matches(token)) {
            return self.sign_in(request.headers(), &link.target);
        }
        match sign_in::posted_token(&mut request).await {
            Some(token) if self.token.matches(token.as_bytes()) => {
                return self.sign_in(request.headers(), &link.target);
            }
            Some(_) => return sign_in::page(true),
            None => {}
        }
        if has_token(request.headers(), &self.token) || self.has_session(request.headers()) {
            return private(next.run(request).await);
        }
        let is_from_program = request.method() != Method::GET || request.headers().contains_key(AUTHORIZATION);
        if is_from_program { token_required() } else { sign_in::page(!link.tokens.is_empty()) }
    }

    fn has_session(&self, headers: &HeaderMap) -> bool {
        let ids = cookies::values(headers, &self.session_cookie());
        ids.iter().take(MAX_TRIED_COOKIES).any(|id| self.sessions.is_live(id))
    }

    /// Begins a session and redirects the browser to `target`. The redirect takes the token out of the address bar, so
    /// that the address can be shared.
    fn sign_in(&self, headers: &HeaderMap, target: &str) -> Response {
        let id = self.sessions.begin();
        let mut new_cookies = vec![cookies::header(&self.session_cookie(), &id, SESSION_LIFETIME, self.has_tls)];
        // An older howdah kept the token itself in this cookie, which the browser would keep sending to every port.
        let token_cookie = format!("howdah_token_{}", self.port);
        if !cookies::values(headers, &token_cookie).is_empty() {
            new_cookies.push(cookies::header(&token_cookie, "", Duration::ZERO, self.has_tls));
        }
        let set_cookies = AppendHeaders(new_cookies.into_iter().map(|cookie| (SET_COOKIE, cookie)));
        private((set_cookies, Redirect::to(target)).into_response())
    }

    /// The cookie's name includes the port, because a browser shares cookies among all ports of a host.
    fn session_cookie(&self) -> String {
        format!("howdah_session_{}", self.port)
    }
}
