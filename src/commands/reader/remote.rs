//! Sends requests to a running server.

use std::time::Duration;

use anyhow::{anyhow, bail};
use hadoop::HttpError;
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::settings::TOKEN_VARIABLE;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Remote {
    client: Client,
    pub url: Url,
    token: String,
    /// The cluster that the user has named. `None` stands for the server's own.
    pub cluster: Option<String>,
}

impl Remote {
    pub fn new(url: Url, token: String, cluster: Option<String>) -> anyhow::Result<Self> {
        let mut builder = Client::builder().no_proxy().redirect(Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        if url.scheme() != "https" {
            // The system's certificates are slow to load, and may be missing.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self { client: builder.build()?, url, token, cluster })
    }

    /// `path` goes below that of the server's address, which has one behind a proxy.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        self.client.request(method, url).bearer_auth(&self.token)
    }

    /// Returns the JSON that the server answers with.
    pub async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        self.reply_to(request).await?.json().await.map_err(|cause| self.no_answer(cause))
    }

    fn no_answer(&self, cause: reqwest::Error) -> anyhow::Error {
        anyhow!("the server at {} does not answer ({}); check --server", self.url, HttpError::from(cause))
    }

    /// Returns the reply if it is a success.
    pub async fn reply_to(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let url = &self.url;
        let reply = request.send().await.map_err(|cause| self.no_answer(cause))?;
        match reply.status() {
            StatusCode::OK => Ok(reply),
            StatusCode::UNAUTHORIZED => bail!("{url} refuses the token; put that server's in {TOKEN_VARIABLE}"),
            StatusCode::PAYLOAD_TOO_LARGE => bail!("the query is longer than 1 MiB"),
            status => match reply.json::<Value>().await.unwrap_or_default()["message"].as_str() {
                Some(message) => bail!("{message}"),
                None => bail!("{url} answers {status}; check that it is a howdah server, and as new as this command"),
            },
        }
    }
}
