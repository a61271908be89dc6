//! A plain HTTP client that follows no redirect and uses no proxy.

use anyhow::Result;
use ureq::http::Request;

/// A whole reply.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    /// The body.
    pub bytes: Vec<u8>,
    /// The body as text, with invalid UTF-8 replaced.
    pub text: String,
}

impl Reply {
    /// The body of a 200, parsed.
    pub fn json(&self) -> Result<serde_json::Value> {
        anyhow::ensure!(self.status == 200, "the reply is {}: {}", self.status, self.text);
        Ok(serde_json::from_str(&self.text)?)
    }
}

/// A GET with these headers.
pub fn get(url: &str, headers: &[(&str, &str)]) -> Result<Reply> {
    send("GET", url, headers, b"")
}

/// A POST of JSON.
pub fn post(url: &str, body: &str) -> Result<Reply> {
    send("POST", url, &[("Content-Type", "application/json")], body.as_bytes())
}

/// A client that keeps its connections open.
pub(crate) fn client() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None).build().new_agent()
}

pub fn send(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Result<Reply> {
    let request = headers
        .iter()
        .fold(Request::builder().method(method).uri(url), |request, (name, value)| request.header(*name, *value));
    let (head, mut body) = client().run(request.body(body)?)?.into_parts();
    let bytes = body.read_to_vec()?;
    Ok(Reply {
        status: head.status.as_u16(),
        headers: head.headers,
        text: String::from_utf8_lossy(&bytes).into_owned(),
        bytes,
    })
}
