//! The name of this machine, and whether a name in a configuration refers to it.

use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::LazyLock;

use dns_lookup::{AddrInfoHints, getaddrinfo};

/// The flag that asks `getaddrinfo` for the canonical name. It has this value on both Linux and macOS.
const AI_CANONNAME: i32 = 2;

/// The host's name as Ambari knows it: with its domain, in lower case. It is looked up once.
pub fn full_host_name() -> String {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let name = gethostname::gethostname().to_string_lossy().into_owned();
        let canonical = if name.contains('.') { None } else { canonical_name(&name) };
        canonical.unwrap_or(name).to_lowercase()
    });
    NAME.clone()
}

fn canonical_name(short_name: &str) -> Option<String> {
    let hints = AddrInfoHints { flags: AI_CANONNAME, ..AddrInfoHints::default() };
    let name = getaddrinfo(Some(short_name), None, Some(hints)).ok()?.find_map(|info| info.ok()?.canonname)?;
    // Some hosts files make every name of the machine an alias of localhost.
    (!name.starts_with("localhost")).then_some(name)
}

/// Whether `name`, a host name or an address, refers to this machine, which is called `own_name`.
pub fn is_this_host(name: &str, own_name: &str) -> bool {
    let normalize = |name: &str| name.trim().trim_end_matches('.').to_lowercase();
    let name = normalize(name);
    if names_match(&name, &normalize(own_name)) {
        return true;
    }
    // Only an address of this machine can be bound.
    let is_own = |address: SocketAddr| UdpSocket::bind(address).is_ok();
    (name.trim_matches(['[', ']']), 0).to_socket_addrs().is_ok_and(|mut addresses| addresses.any(is_own))
}

/// Whether two names differ only in case, or in that one lacks its domain.
pub fn names_match(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other) || is_short_for(one, other) || is_short_for(other, one)
}

fn is_short_for(short: &str, full: &str) -> bool {
    full.split('.').next().is_some_and(|first_label| first_label.eq_ignore_ascii_case(short))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_matches_its_full_name_and_two_domains_do_not_match() {
        assert!(names_match("node1", "NODE1.example.com"));
        assert!(names_match("node1.example.com", "node1"));
        assert!(!names_match("node1.example.com", "node1.example.org"));
        assert!(!names_match("node1", "node10"));
    }
}
