//! Takes a user's name from a proxy that has signed that user in.

use std::net::IpAddr;

use axum::http::{HeaderMap, HeaderName};
use ipnet::IpNet;
use service::auth::Identity;

pub struct TrustedProxy {
    /// The headers count only in requests from here. Loopback is not trusted unless it is named.
    networks: Vec<IpNet>,
    user_header: HeaderName,
    groups_header: Option<HeaderName>,
}

impl TrustedProxy {
    /// Returns `None` if a name cannot be that of a header.
    pub fn new(networks: Vec<IpNet>, user_header: &str, groups_header: Option<&str>) -> Option<Self> {
        let groups_header = groups_header.map(str::parse).transpose().ok()?;
        Some(Self { networks, user_header: user_header.parse().ok()?, groups_header })
    }

    pub(super) fn identify(&self, headers: &HeaderMap, peer: IpAddr) -> Option<Identity> {
        if !self.networks.iter().any(|network| network.contains(&peer.to_canonical())) {
            return None;
        }
        let name = only_value(headers, &self.user_header).filter(|name| !name.is_empty())?;
        let groups = self.groups_header.as_ref().and_then(|header| only_value(headers, header)).unwrap_or_default();
        let groups = groups.split(',').map(str::trim).filter(|group| !group.is_empty()).map(str::to_owned);
        Some(Identity::Person { name: name.to_owned(), groups: groups.collect() })
    }
}

/// If there are several, the proxy has added its header to the client's, and nobody can tell which is whose.
fn only_value<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    values
        .next()
        .filter(|_| values.next().is_none())
        .and_then(|value| str::from_utf8(value.as_bytes()).ok())
        .map(str::trim)
}
