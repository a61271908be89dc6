//! Refuses requests that another site's page makes a browser send.
//!
//! A page may send requests to any address, which the check of `Origin` catches. It can also read the replies once its
//! site has pointed its own name at this server (DNS rebinding), which the check of `Host` catches.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderName, Method, Request};

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const FETCH_MODE: HeaderName = HeaderName::from_static("sec-fetch-mode");

/// The host names under which a server may be asked, in addition to IP addresses and `localhost`.
#[derive(Default)]
pub(super) struct ServerNames {
    pub names: Vec<String>,
    /// The origin at which a proxy shows the server.
    pub public_origin: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum OriginError {
    #[error("this request comes from another site's page")]
    OtherSite,
    #[error("the server does not know the name that this request uses for it; add that with --server-name")]
    UnknownName,
}

impl ServerNames {
    pub fn check<B>(&self, request: &Request<B>, peer: IpAddr, has_tls: bool) -> Result<(), OriginError> {
        let header = |name: HeaderName| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header(HOST);
        let origin = header(ORIGIN);
        // Another site may link to a page here, but it may not load one as an image, a script or the like.
        let is_embedded =
            header(FETCH_SITE).is_some_and(|site| site.ends_with("-site")) && header(FETCH_MODE) != Some("navigate");
        if is_embedded || origin.is_some_and(|origin| !self.is_own_origin(origin, host)) {
            return Err(OriginError::OtherSite);
        }
        // Sinks may know the collector by any alias, and they never send a refused batch again. A browser's POST always
        // has an origin, so it cannot pass for a sink's.
        let is_from_sink = !peer.to_canonical().is_loopback()
            && (request.method() == Method::POST && origin.is_none()
                || request.method() == Method::OPTIONS
                || request.uri().path().trim_end_matches('/') == "/ws/v1/timeline/metrics/livenodes");
        // With TLS, the browser has already checked the name against the certificate.
        if has_tls || is_from_sink || host.is_none_or(|host| self.is_own_name(&host_name(host))) {
            return Ok(());
        }
        Err(OriginError::UnknownName)
    }

    fn is_own_origin(&self, origin: &str, host: Option<&str>) -> bool {
        let authority = origin.split_once("://").map_or("", |(_, authority)| authority);
        // A proxy on the default port keeps the page's origin, but may rewrite the `Host` header.
        let is_own_proxy = self.is_listed(&host_name(authority)) && !authority.contains(':');
        let is_public = self.public_origin.as_ref().is_some_and(|public| public.eq_ignore_ascii_case(origin));
        host.is_some_and(|host| host.eq_ignore_ascii_case(authority)) || is_own_proxy || is_public
    }

    fn is_own_name(&self, name: &str) -> bool {
        name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || self.is_listed(name)
    }

    /// A fully qualified name in the list also stands for its first label.
    fn is_listed(&self, name: &str) -> bool {
        let is_same = |listed: &str| listed.trim_end_matches('.').eq_ignore_ascii_case(name);
        self.names.iter().any(|listed| is_same(listed) || listed.split('.').next().is_some_and(is_same))
    }
}

/// The host of `host:port` in lower case. A malformed authority gives a name that matches nothing.
fn host_name(authority: &str) -> String {
    let parsed = Authority::try_from(authority).ok().filter(|_| !authority.contains('@'));
    parsed.map_or_else(|| "?".to_owned(), |authority| authority.host().trim_end_matches('.').to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_own_names_and_own_pages_pass_but_no_sink_is_turned_away() {
        let names = ServerNames { names: vec!["Node1.example.com".into()], public_origin: None };
        for (method, host, origin, peer, passes) in [
            ("GET", "127.0.0.1:6188", "", "127.0.0.1", true),
            ("GET", "[::1]:6188", "", "::1", true),
            ("GET", "LOCALHOST:9", "", "127.0.0.1", true),
            ("GET", "node1:6188", "", "192.0.2.1", true),
            ("GET", "node1.example.com.", "", "192.0.2.1", true),
            ("GET", "node1.example.org", "", "192.0.2.1", false),
            ("GET", "localhost.example.org", "", "127.0.0.1", false),
            ("POST", "alias.example.org", "", "192.0.2.1", true),
            ("POST", "alias.example.org", "", "127.0.0.1", false),
            ("POST", "alias.example.org", "http://alias.example.org", "192.0.2.1", false),
            ("POST", "localhost:6188", "http://localhost:6188", "127.0.0.1", true),
            ("POST", "localhost:6188", "http://localhost:8080", "127.0.0.1", false),
            ("POST", "localhost:6188", "null", "127.0.0.1", false),
            ("GET", "127.0.0.1:6188", "https://node1.example.com", "127.0.0.1", true),
            ("GET", "node1:6188", "http://node1:8088", "192.0.2.1", false),
        ] {
            let request = Request::builder().method(method).header(HOST, host);
            let request = if origin.is_empty() { request } else { request.header(ORIGIN, origin) };
            let verdict = names.check(&request.body(()).unwrap(), peer.parse().unwrap(), false);
            assert_eq!(verdict.is_ok(), passes, "{method} {host} {origin} {peer}");
        }
    }
}
