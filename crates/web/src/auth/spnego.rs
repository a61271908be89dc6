//! The HTTP side of Kerberos authentication on the AMS API, which behaves like Hadoop's authentication filter.

use axum::extract::Request;
use axum::http::header::{SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use service::auth::Negotiator;

use super::cookies;
use super::headers::credentials;
use crate::bodies::MAX_BODY_LEN;
use crate::error::ApiError;

const COOKIE: &str = "hadoop.auth";

/// Runs the request if it has a valid Kerberos ticket, or a cookie from an earlier request that had one.
pub(super) async fn admit(negotiator: &Negotiator, request: Request, next: Next) -> Response {
    let offered = credentials(request.headers(), "negotiate").next();
    let Some(token) = offered.map(|encoded| BASE64_STANDARD.decode(encoded).unwrap_or_default()) else {
        if cookies::values(request.headers(), COOKIE).iter().any(|value| negotiator.is_valid_cookie(value)) {
            return next.run(request).await;
        }
        return challenge(request, "it needs a Kerberos ticket, sent by SPNEGO".into()).await;
    };
    let reply_token = match negotiator.accept(&token) {
        Ok(reply_token) => reply_token,
        Err(cause) => return challenge(request, cause.to_string()).await,
    };
    // Java's clients fetch their cookie with an OPTIONS request.
    let reply = if request.method() == Method::OPTIONS { ().into_response() } else { next.run(request).await };
    let headers = [
        (SET_COOKIE, format!("{COOKIE}=\"{}\"; Path=/; HttpOnly", negotiator.issue_cookie())),
        (WWW_AUTHENTICATE, format!("Negotiate {}", BASE64_STANDARD.encode(reply_token))),
    ];
    (headers, reply).into_response()
}

/// Answers 401. A sink writes its whole body before it reads and would miss an earlier reply, so the body is read first.
async fn challenge(request: Request, cause: String) -> Response {
    let mut body = request.into_body().into_data_stream();
    let mut len = 0;
    while let Some(Ok(chunk)) = body.next().await.filter(|_| len <= MAX_BODY_LEN) {
        len += chunk.len();
    }
    ([(WWW_AUTHENTICATE, "Negotiate")], ApiError::new(StatusCode::UNAUTHORIZED, cause)).into_response()
}
