//! The networks from which the routes that need no token may be used.

use std::net::IpAddr;

use ipnet::IpNet;

/// Loopback, and the networks that the operator has named.
#[derive(Clone)]
pub(crate) struct AllowedNetworks(pub Vec<IpNet>);

impl AllowedNetworks {
    pub fn contains(&self, peer: IpAddr) -> bool {
        // A socket on `[::]` shows IPv4 callers as mapped IPv6 addresses.
        let peer = peer.to_canonical();
        peer.is_loopback() || self.0.iter().any(|network| network.contains(&peer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_named_networks_are_allowed() {
        let allowed = AllowedNetworks(vec!["192.0.2.0/25".parse().unwrap()]);
        for (peer, expected) in [
            ("127.0.0.1", true),
            ("::1", true),
            ("192.0.2.127", true),
            ("::ffff:192.0.2.1", true),
            ("192.0.2.128", false),
            ("::ffff:192.0.2.128", false),
            ("2001:db8::1", false),
        ] {
            assert_eq!(allowed.contains(peer.parse().unwrap()), expected, "{peer}");
        }
    }
}
