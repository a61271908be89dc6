//! Keeps other sites' pages out. A browser lets one send requests here, and read the replies too once
//! that site has pointed its own name at this address.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderName, Method, Request};

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const FETCH_MODE: HeaderName = HeaderName::from_static("sec-fetch-mode");

/// The names under which a server may be asked, beside addresses and `localhost`.
#[derive(Clone, Default)]
pub struct OwnNames(pub Vec<String>);

impl OwnNames {
    /// Why `request` is refused, if it is. A browser checks the name against the certificate, where there is one.
    pub(crate) fn check<B>(&self, request: &Request<B>, peer: IpAddr, has_tls: bool) -> Result<(), &'static str> {
        let header = |name: HeaderName| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let (host, origin) = (header(HOST), header(ORIGIN));
        let is_own_origin = |origin: &str| {
            let authority = origin.split_once("://").map_or("", |(_, authority)| authority);
            // A proxy before the server keeps the page's origin, and may rewrite the host.
            host.is_some_and(|host| host.eq_ignore_ascii_case(authority))
                || self.lists(&name_in(authority)) && !has_port(authority)
        };
        let is_embedded =
            header(FETCH_SITE).is_some_and(|site| site.ends_with("-site")) && header(FETCH_MODE) != Some("navigate");
        if is_embedded || origin.is_some_and(|origin| !is_own_origin(origin)) {
            return Err("this request comes from another site's page");
        }
        // Sinks may know the collector by any alias, and never send a batch again. A browser's POST has an origin.
        let is_of_a_sink = !peer.to_canonical().is_loopback()
            && (request.method() == Method::POST && origin.is_none()
                || request.method() == Method::OPTIONS
                || request.uri().path().trim_end_matches('/') == "/ws/v1/timeline/metrics/livenodes");
        if has_tls || is_of_a_sink || host.is_none_or(|host| self.covers(&name_in(host))) {
            return Ok(());
        }
        Err("the server does not know the name that this request uses for it; add that with --server-name")
    }

    fn covers(&self, name: &str) -> bool {
        name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || self.lists(name)
    }

    /// A full name covers its first part too.
    fn lists(&self, name: &str) -> bool {
        let is_meant = |own: &str| own.trim_end_matches('.').eq_ignore_ascii_case(name);
        self.0.iter().any(|own| is_meant(own) || own.split('.').next().is_some_and(is_meant))
    }
}

fn name_in(authority: &str) -> String {
    let parsed = Authority::try_from(authority).ok().filter(|_| !authority.contains('@'));
    parsed.map_or_else(|| "?".to_owned(), |authority| authority.host().trim_end_matches('.').to_lowercase())
}

fn has_port(authority: &str) -> bool {
    authority.contains(':')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_own_names_and_own_pages_pass_but_no_sink_is_turned_away() {
        let names = OwnNames(vec!["Node1.example.com".into()]);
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
