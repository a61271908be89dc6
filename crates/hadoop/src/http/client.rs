//! Sends requests, and authenticates with SPNEGO when a server asks for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use cookie::Cookie;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, AUTHORIZATION, COOKIE, HeaderMap, SET_COOKIE};
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};

use super::error::HttpError;
use super::tls::tls_config;
use crate::identity::Identity;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// The cookie that Hadoop's servers set once a client has authenticated.
const AUTH_COOKIE: &str = "hadoop.auth";

/// An HTTP client that uses no proxy and follows no redirect. Clones share their connections and cookies.
#[derive(Clone)]
pub struct Http {
    client: reqwest::Client,
    identity: Identity,
    /// The `Cookie` header for each origin. Sending it saves a Kerberos exchange.
    cookies: Arc<Mutex<HashMap<String, String>>>,
}

impl Http {
    /// Returns a client that authenticates as `identity` to a server that asks for Kerberos.
    pub fn new(identity: Identity) -> Result<Self, HttpError> {
        let client = reqwest::Client::builder()
            .no_proxy()
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .tls_backend_preconfigured(tls_config()?)
            .build()?;
        Ok(Self { client, identity, cookies: Arc::default() })
    }

    /// Sends a request, and returns the reply whatever its status is.
    ///
    /// `customize` adds the headers, the body and the timeout. If the server answers 401, the request is built again
    /// and sent once more with a Kerberos ticket.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        customize: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, HttpError> {
        let origin = url.origin().ascii_serialization();
        let new_request = || customize(self.client.request(method.clone(), url.clone()));

        let cookie = self.cookies.lock().get(&origin).cloned();
        let request = match cookie {
            Some(cookie) => new_request().header(COOKIE, cookie),
            None => new_request(),
        };
        let reply = request.send().await?;
        if reply.status() != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }

        let authorization = self.authorization(url).await?;
        let reply = new_request().header(AUTHORIZATION, authorization).send().await?;
        if let Some(cookie) = auth_cookie(reply.headers()) {
            self.cookies.lock().insert(origin, cookie);
        }
        Ok(reply)
    }

    /// Asks `url` for JSON, and returns the body of the reply. Fails unless the status is 200 and the body has at most
    /// `max_len` bytes.
    pub async fn get(&self, url: &Url, timeout: Duration, max_len: usize) -> Result<String, HttpError> {
        self.get_as("application/json", url, timeout, max_len).await
    }

    /// Like [`Self::get`], for text of another `media_type`.
    pub async fn get_as(
        &self,
        media_type: &str,
        url: &Url,
        timeout: Duration,
        max_len: usize,
    ) -> Result<String, HttpError> {
        let customize = |request: RequestBuilder| request.header(ACCEPT, media_type).timeout(timeout);
        let mut reply = self.send(Method::GET, url, customize).await?;
        if reply.status() != StatusCode::OK {
            return Err(HttpError::Status(reply.status()));
        }
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await? {
            if body.len() + chunk.len() > max_len {
                return Err(HttpError::TooLong(max_len));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    /// Returns the `Authorization` header with a Kerberos ticket for the host of `url`.
    async fn authorization(&self, url: &Url) -> Result<String, HttpError> {
        let identity = self.identity.clone();
        let host = url.host_str().unwrap_or_default().to_owned();
        let token = tokio::task::spawn_blocking(move || identity.spnego_token(&host))
            .await
            .map_err(|panic| HttpError::Failed(panic.to_string()))?
            .map_err(|error| HttpError::Failed(error.to_string()))?;
        Ok(format!("Negotiate {}", BASE64_STANDARD.encode(token)))
    }
}

/// Returns the `name=value` of the last [`AUTH_COOKIE`] that a reply sets.
fn auth_cookie(headers: &HeaderMap) -> Option<String> {
    let mut cookies = headers.get_all(SET_COOKIE).iter().filter_map(|header| Cookie::parse(header.to_str().ok()?).ok());
    cookies.rfind(|cookie| cookie.name() == AUTH_COOKIE).map(|cookie| cookie.stripped().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_auth_cookie_is_sent_back_as_it_was_written() {
        let mut headers = HeaderMap::new();
        assert_eq!(auth_cookie(&headers), None);
        for header in [
            "hadoop.auth=; Path=/; Expires=Thu, 01-Jan-1970 00:00:00 GMT",
            r#"hadoop.auth="u=a&p=a/h@R&t=kerberos&e=1&s=x+/%2F="; Path=/; HttpOnly"#,
            "hadoop.auth2=other",
        ] {
            headers.append(SET_COOKIE, header.parse().unwrap());
        }
        assert_eq!(auth_cookie(&headers).unwrap(), r#"hadoop.auth="u=a&p=a/h@R&t=kerberos&e=1&s=x+/%2F=""#);
    }
}
