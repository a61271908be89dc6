//! The requests that a server sends on its own, to the addresses that its operator has named.

use std::time::Duration;

use hadoop::HttpError;
use reqwest::Client;
use reqwest::redirect::Policy;
use serde_json::Value;
use url::Url;

use crate::error::ConfigError;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A client that follows no redirect, since that could lead a secret elsewhere. It honours `HTTPS_PROXY` and `NO_PROXY`.
pub(crate) fn client() -> Result<Client, ConfigError> {
    let tls = hadoop::tls_config().map_err(ConfigError::Client)?;
    let builder = Client::builder().redirect(Policy::none()).timeout(TIMEOUT).tls_backend_preconfigured(tls);
    builder.build().map_err(|error| ConfigError::Client(error.into()))
}

/// Posts JSON. The error never shows `url`, whose path or password may be a secret.
pub(crate) async fn post_json(client: &Client, url: Url, body: &Value) -> Result<(), HttpError> {
    let status = client.post(url).json(body).send().await.map_err(reqwest::Error::without_url)?.status();
    if status.is_success() { Ok(()) } else { Err(HttpError::Status(status)) }
}
