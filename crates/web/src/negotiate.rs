//! SPNEGO on the AMS API, in the manner of Hadoop's filter: a Kerberos token once, then a cookie.

use std::sync::Arc;

use ams::Failure;
use aws_lc_rs::hmac;
use axum::extract::{Request, State};
use axum::http::header::{SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use chrono::Utc;
use futures::StreamExt;
use hadoop::Acceptor;

use crate::access::{cookies, credentials};
use crate::bodies::MAX_BODY_LEN;
use crate::timeline::Refusal;

const COOKIE: &str = "hadoop.auth";
/// Hadoop's default.
const COOKIE_LIFE_S: i64 = 36_000;

/// Admits any principal that the keytab's realm vouches for, as AMS does.
pub struct Negotiator {
    acceptor: Acceptor,
    /// New at each start. Clients answer a 401 with a fresh token.
    cookie_key: hmac::Key,
}

impl Negotiator {
    /// With no cookie handed out yet.
    pub fn new(acceptor: Acceptor) -> Self {
        Self { acceptor, cookie_key: hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>()) }
    }

    fn cookie(&self) -> String {
        let expiry = (Utc::now().timestamp() + COOKIE_LIFE_S).to_string();
        let signature = BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&self.cookie_key, expiry.as_bytes()));
        format!("{COOKIE}=\"{expiry}.{signature}\"; Path=/; HttpOnly")
    }

    fn has_cookie(&self, headers: &HeaderMap) -> bool {
        cookies::values(headers, COOKIE).iter().filter_map(|value| value.split_once('.')).any(|(expiry, signature)| {
            let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap_or_default();
            hmac::verify(&self.cookie_key, expiry.as_bytes(), &signature).is_ok()
                && expiry.parse().is_ok_and(|expiry: i64| expiry > Utc::now().timestamp())
        })
    }
}

pub(crate) async fn require_ticket(
    State(negotiator): State<Arc<Negotiator>>,
    request: Request,
    next: Next,
) -> Response {
    let token = credentials(request.headers(), "negotiate").next().map(|token| BASE64_STANDARD.decode(token));
    let reply_token = match token {
        None if negotiator.has_cookie(request.headers()) => return next.run(request).await,
        None => Err("it needs a Kerberos ticket, sent by SPNEGO".to_owned()),
        Some(token) => tokio::task::block_in_place(|| negotiator.acceptor.accept(&token.unwrap_or_default())),
    };
    match reply_token {
        Ok(token) => {
            let proof = format!("Negotiate {}", BASE64_STANDARD.encode(token));
            // Java's clients fetch their cookie with OPTIONS.
            let reply = if request.method() == Method::OPTIONS { ().into_response() } else { next.run(request).await };
            ([(SET_COOKIE, negotiator.cookie()), (WWW_AUTHENTICATE, proof)], reply).into_response()
        }
        Err(cause) => {
            // A sink writes its whole body before it reads, and would miss a reply that came sooner.
            let (mut body, mut len) = (request.into_body().into_data_stream(), 0);
            while let Some(Ok(piece)) = body.next().await.filter(|_| len <= MAX_BODY_LEN) {
                len += piece.len();
            }
            ([(WWW_AUTHENTICATE, "Negotiate")], Refusal(Failure::Other(401, cause))).into_response()
        }
    }
}
