//! HTTP to collectors and daemons, with Kerberos where they ask for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hadoop::Identity;
use reqwest::header::{ACCEPT, AUTHORIZATION, COOKIE, SET_COOKIE};
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};

use crate::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const AUTH_COOKIE: &str = "hadoop.auth=";

/// Clones share connections, certificates and cookies.
#[derive(Clone)]
pub struct Http {
    client: reqwest::Client,
    identity: Identity,
    /// By origin. A cookie saves a Kerberos exchange.
    cookies: Arc<Mutex<HashMap<String, String>>>,
}

/// Why a server gave no usable reply.
#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    /// Nothing listens there.
    #[error("the connection is refused")]
    Refused,
    /// It answers, but not with 200.
    #[error("it answers {0}")]
    Status(StatusCode),
    /// Its reply passes a limit of so many bytes.
    #[error("its reply is longer than {} MiB", .0 >> 20)]
    TooLong(usize),
    /// Any other cause.
    #[error("{0}")]
    Failed(String),
}

impl Http {
    /// `identity` serves a server that asks for Kerberos.
    pub fn new(identity: Identity) -> Result<Self, HttpError> {
        let client = reqwest::Client::builder().no_proxy().redirect(Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        let client = client.tls_backend_preconfigured(tls::tls_config()?).build()?;
        Ok(Self { client, identity, cookies: Arc::default() })
    }

    /// Sends the request that `finish` makes, and once more with a ticket if the server asks for one.
    pub(crate) async fn send(
        &self,
        method: Method,
        url: &Url,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, HttpError> {
        let (origin, request) =
            (url.origin().ascii_serialization(), || finish(self.client.request(method.clone(), url.clone())));
        let cookie = self.cookies().get(&origin).cloned();
        let reply = cookie.into_iter().fold(request(), |request, cookie| request.header(COOKIE, cookie)).send().await?;
        if reply.status() != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }
        let (identity, host) = (self.identity.clone(), url.host_str().unwrap_or_default().to_owned());
        let token =
            tokio::task::spawn_blocking(move || identity.spnego_token(&host).map_err(|error| error.to_string()));
        let token = token.await.unwrap_or_else(|panic| Err(panic.to_string())).map_err(HttpError::Failed)?;
        let reply =
            request().header(AUTHORIZATION, format!("Negotiate {}", BASE64_STANDARD.encode(token))).send().await?;
        let given =
            reply.headers().get_all(SET_COOKIE).iter().filter_map(|value| value.to_str().ok()?.split(';').next());
        self.cookies().extend(
            given.filter(|cookie| cookie.starts_with(AUTH_COOKIE)).map(|cookie| (origin.clone(), cookie.to_owned())),
        );
        Ok(reply)
    }

    /// The text of a reply of 200 that is no longer than `max_len`.
    pub async fn get(&self, url: &Url, timeout: Duration, max_len: usize) -> Result<String, HttpError> {
        let (mut reply, mut body) = (
            self.send(Method::GET, url, |request| request.header(ACCEPT, "application/json").timeout(timeout)).await?,
            Vec::new(),
        );
        if reply.status() != StatusCode::OK {
            return Err(HttpError::Status(reply.status()));
        }
        while let Some(piece) = reply.chunk().await? {
            if body.len() + piece.len() > max_len {
                return Err(HttpError::TooLong(max_len));
            }
            body.extend_from_slice(&piece);
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    fn cookies(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.cookies.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &(dyn std::error::Error + 'static)), |error| error.source());
        let root = causes.last().unwrap_or(&error);
        match root.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
            Some(std::io::ErrorKind::ConnectionRefused) => Self::Refused,
            _ => Self::Failed(tls_error(root).and_then(tls::explain).unwrap_or_else(|| root.to_string())),
        }
    }
}

/// An I/O error does not give the error that it wraps as its source, so this unwraps each by hand.
fn tls_error<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    match error.downcast_ref::<std::io::Error>() {
        Some(wrapper) => tls_error(wrapper.get_ref()?),
        None => error.downcast_ref(),
    }
}
