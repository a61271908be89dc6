//! The routes by which a browser signs in through a provider of `OpenID Connect`, and signs out.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{ConnectInfo, Query};
use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::get;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use service::Error;
use service::auth::{OidcProvider, PendingSignIn};

use super::headers::token_required;
use super::sign_in::{BEGIN_PATH, SignInLink};
use super::user::UserAuth;
use crate::error::status_of;
use crate::server::base_path;
use crate::state::Routes;

/// The provider must know this path.
pub const OIDC_CALLBACK_PATH: &str = "/-/oidc/callback";
const PENDING_COOKIE: &str = "oidc";
const PENDING_LIFETIME: Duration = Duration::from_mins(10);
/// The target must fit into a cookie.
const MAX_TARGET_LEN: usize = 2000;

type Users = Extension<Arc<UserAuth>>;
type Parameters = Query<HashMap<String, String>>;

pub(crate) fn routes() -> Routes {
    vec![
        (BEGIN_PATH.into(), get(begin)),
        (OIDC_CALLBACK_PATH.into(), get(finish)),
        ("/-/sign-out".into(), get(sign_out)),
    ]
}

async fn begin(Extension(users): Users, Query(parameters): Parameters) -> Response {
    let Some(provider) = &users.provider else { return token_required() };
    let next = parameters.get("next").filter(|next| next.len() <= MAX_TARGET_LEN).and_then(|next| next.parse().ok());
    match provider.begin(SignInLink::parse(&next.unwrap_or_default()).target).await {
        Ok((url, pending)) => {
            let value = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&pending).unwrap_or_default());
            let cookie = users.cookie(PENDING_COOKIE, &value, PENDING_LIFETIME);
            ([(SET_COOKIE, cookie)], Redirect::to(url.as_str())).into_response()
        }
        Err(error) => failure(&error),
    }
}

async fn finish(
    Extension(users): Users,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Query(parameters): Parameters,
) -> Response {
    let Some(provider) = &users.provider else { return token_required() };
    let reply = match signed_in(&users, provider, &headers, &parameters).await {
        Ok(reply) => reply,
        Err(error) => {
            users.slow_down(peer.ip()).await;
            failure(&error)
        }
    };
    (AppendHeaders([(SET_COOKIE, users.cookie(PENDING_COOKIE, "", Duration::ZERO))]), reply).into_response()
}

async fn signed_in(
    users: &UserAuth,
    provider: &OidcProvider,
    headers: &HeaderMap,
    parameters: &HashMap<String, String>,
) -> Result<Response, Error> {
    let refused = |cause: &str| Error::Forbidden(format!("The sign-in has failed: {cause}"));
    let decode = |value: &String| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(value).ok()?).ok();
    let pending: Option<PendingSignIn> = users.cookies(headers, PENDING_COOKIE).iter().find_map(decode);
    let pending =
        pending.ok_or_else(|| refused("it has taken too long, or was begun at another address than --public-url"))?;
    let (code, state) = parameters
        .get("code")
        .zip(parameters.get("state"))
        .ok_or_else(|| refused("the provider has not granted it"))?;
    let identity = provider.finish(&pending, code, state).await?;
    // Another port of this host may have set the cookie, so its target is checked again.
    let target = pending.target.strip_prefix(base_path()).and_then(|target| target.parse().ok());
    Ok(users.begin_session(headers, identity, &SignInLink::parse(&target.unwrap_or_default()).target))
}

async fn sign_out(Extension(users): Users, headers: HeaderMap) -> Response {
    users.session_ids(&headers).iter().for_each(|id| users.sessions.end(id));
    let cookie = users.cookie("session", "", Duration::ZERO);
    ([(SET_COOKIE, cookie)], Redirect::to(&format!("{}/", base_path()))).into_response()
}

fn failure(error: &Error) -> Response {
    (status_of(error), format!("{}\n", history::mask(&error.to_string()))).into_response()
}
