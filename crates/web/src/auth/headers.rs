//! Reads the `Authorization` header, and adds the headers that protect a private reply.

use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use service::auth::Token;

const TOKEN_REQUIRED: &str = "This needs howdah's token, in the header Authorization: Bearer TOKEN. \
    `howdah token create` makes one. The server's own is its HOWDAH_TOKEN, or else in the file `token` of its data directory.\n";

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; form-action 'self'; \
    base-uri 'none'; frame-ancestors 'none'";

/// Returns what follows `scheme` in each `Authorization` header.
pub(super) fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> impl Iterator<Item = &'a str> {
    let offers = headers.get_all(AUTHORIZATION).iter().filter_map(|value| value.to_str().ok()?.split_once(' '));
    offers.filter(|(offered, _)| offered.eq_ignore_ascii_case(scheme)).map(|(_, credentials)| credentials.trim())
}

/// Returns each bearer token of the request, and each password of Basic authentication. Some clients, such as an old
/// Grafana, can send only the latter.
pub(super) fn offered_tokens(headers: &HeaderMap) -> impl Iterator<Item = Vec<u8>> {
    let password = |encoded: &str| {
        BASE64_STANDARD.decode(encoded).ok()?.splitn(2, |byte| *byte == b':').nth(1).map(<[u8]>::to_vec)
    };
    credentials(headers, "bearer").map(Vec::from).chain(credentials(headers, "basic").filter_map(password))
}

pub(super) fn has_token(headers: &HeaderMap, token: &Token) -> bool {
    offered_tokens(headers).any(|offered| token.matches(&offered))
}

/// The 401 reply for a program.
pub(super) fn token_required() -> Response {
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], TOKEN_REQUIRED).into_response()
}

/// Keeps a reply out of caches and frames, and stops it from running scripts. Anything behind a token may quote text
/// that a user of the cluster chose.
pub(super) fn private(reply: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, reply).into_response()
}
