//! The two ways in which a browser hands over the token: in a link, or through the form on the 401 page.

use std::time::Duration;

use askama::Template;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
    WWW_AUTHENTICATE,
};
use axum::http::{Method, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use percent_encoding::percent_decode_str;
use tokio::time::timeout;

use crate::server::base_path;

pub(super) const BEGIN_PATH: &str = "/-/oidc/begin";
const FIELD: &str = "token=";
/// The form is read before its sender is known, so it gets little memory and little time.
const MAX_FORM_LEN: usize = 4096;
const FORM_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    alert: Option<&'a str>,
    provider_link: Option<String>,
    nonce: &'a str,
}

/// An address, taken apart into the tokens that it offers and the rest.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct SignInLink {
    pub tokens: Vec<Vec<u8>>,
    /// The path and the query without those tokens. It never leads to another site.
    pub target: String,
}

impl SignInLink {
    pub fn parse(uri: &Uri) -> Self {
        let mut tokens = Vec::new();
        let mut kept = Vec::new();
        for pair in uri.query().unwrap_or_default().split('&') {
            // People append `?token=` even to an address that already has a query.
            let appended = || pair.split_once("?token=");
            match pair.strip_prefix(FIELD).map(|token| ("", token)).or_else(appended) {
                Some((before, token)) => {
                    tokens.push(percent_decode_str(token).collect());
                    kept.push(before);
                }
                None => kept.push(pair),
            }
        }
        kept.retain(|pair| !pair.is_empty());
        // A browser takes `//host` and `/\host` for another site.
        let path = uri.path().trim_start_matches(['/', '\\']);
        let target = if kept.is_empty() { format!("/{path}") } else { format!("/{path}?{}", kept.join("&")) };
        Self { tokens, target: format!("{}{target}", base_path()) }
    }
}

/// Returns the token if `request` submits the sign-in form. Any other request keeps its body.
pub(super) async fn posted_token(request: &mut Request) -> Option<String> {
    if !may_be_sign_in_form(request) {
        return None;
    }
    let body = timeout(FORM_TIMEOUT, to_bytes(std::mem::take(request.body_mut()), MAX_FORM_LEN)).await.ok()?.ok()?;
    // `curl -d` sends SQL with the same media type, so any other body is put back.
    if !body.starts_with(FIELD.as_bytes()) {
        *request.body_mut() = Body::from(body);
        return None;
    }
    form_urlencoded::parse(&body).next().map(|(_, token)| token.trim().to_owned())
}

fn may_be_sign_in_form(request: &Request) -> bool {
    let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    let is_form =
        header(CONTENT_TYPE).is_some_and(|media_type| media_type.starts_with("application/x-www-form-urlencoded"));
    let is_short =
        header(CONTENT_LENGTH).and_then(|len| len.parse().ok()).is_some_and(|len: usize| len <= MAX_FORM_LEN);
    request.method() == Method::POST && is_form && is_short && header(AUTHORIZATION).is_none()
}

/// The address that leads through the provider, and then to `target`.
pub(super) fn provider_link(target: &str) -> String {
    let target = target.strip_prefix(base_path()).unwrap_or(target);
    let query = form_urlencoded::Serializer::new(String::new()).append_pair("next", target).finish();
    format!("{}{BEGIN_PATH}?{query}", base_path())
}

/// Returns the 401 page. Its form has no `action`, so it posts to the address that the browser shows.
pub(super) fn page(alert: Option<&str>, provider_link: Option<String>) -> Response {
    // The site's style sheet needs the token, so this page brings its own.
    let nonce = format!("{:032x}", rand::random::<u128>());
    let policy = format!(
        "default-src 'none'; style-src 'nonce-{nonce}'; img-src data:; form-action 'self'; base-uri 'none'; \
        frame-ancestors 'none'"
    );
    let headers = [
        (WWW_AUTHENTICATE, "Bearer"),
        (CONTENT_SECURITY_POLICY, &policy),
        (CACHE_CONTROL, "no-store"),
        // Under `no-referrer` a browser posts with `Origin: null`, which is refused as another site's.
        (REFERRER_POLICY, "same-origin"),
    ];
    match (SignInPage { alert, provider_link, nonce: &nonce }).render() {
        Ok(html) => (StatusCode::UNAUTHORIZED, headers, Html(html)).into_response(),
        Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string()).into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_loses_its_token_and_never_leads_to_another_site() {
        for (address, target) in [
            ("/?token=a%3Bb", "/"),
            ("/x?from=1&token=a;b&to=2", "/x?from=1&to=2"),
            ("/x?from=1&to=2?token=a;b", "/x?from=1&to=2"),
            ("/x?q=my_token=1&token=a;b", "/x?q=my_token=1"),
            ("//example.org/x?token=a;b", "/example.org/x"),
            (r"/\/example.org?token=a;b", "/example.org"),
            ("http://example.org//x?token=a;b", "/x"),
        ] {
            let expected = SignInLink { tokens: vec![b"a;b".to_vec()], target: target.to_owned() };
            assert_eq!(SignInLink::parse(&address.parse().unwrap()), expected, "{address}");
        }
    }
}
