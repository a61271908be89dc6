//! Which recorded host a name in an event log stands for.

use std::net::{IpAddr, Ipv4Addr};

use series::Name;

/// The outcome of [`match_host`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HostMatch {
    /// One machine, under each spelling that it has reported with. The best comes first.
    One(Vec<Name>),
    /// A short name that several machines have.
    Ambiguous(Vec<Name>),
    /// No such host has reported.
    Unknown,
}

/// Letter case never counts. A short name matches a full one, and an address matches EC2's name for it.
pub fn match_host(logged: &str, known: &[Name]) -> HostMatch {
    let name = logged.trim_end_matches('.');
    let by_address = name.parse::<Ipv4Addr>().ok().map(|_| format!("ip-{}", name.replace('.', "-")));
    let is_same = |host: &str| host.eq_ignore_ascii_case(name);
    let is_alias = |host: &str| match &by_address {
        Some(alias) => short(host).eq_ignore_ascii_case(alias),
        None => is_same(short(host)) || host.eq_ignore_ascii_case(short(name)),
    };
    let mut found: Vec<Name> = known.iter().filter(|host| is_same(host) || is_alias(host)).cloned().collect();
    found.sort_by_key(|host| (!is_same(host), host.bytes().any(|byte| byte.is_ascii_uppercase())));
    // A short name may belong to any machine that has it.
    let shared_short = short(found.first().map_or(name, |host| host));
    let mut full = known.iter().filter(|host| host.contains('.') && short(host).eq_ignore_ascii_case(shared_short));
    let is_shared = full.next().is_some_and(|first| full.any(|other| !other.eq_ignore_ascii_case(first)));
    if is_shared && found.first().is_some_and(|best| is_same(best)) {
        found.retain(|host| is_same(host));
    } else if is_shared && !found.is_empty() {
        return HostMatch::Ambiguous(found);
    }
    if found.is_empty() { HostMatch::Unknown } else { HostMatch::One(found) }
}

fn short(host: &str) -> &str {
    if host.parse::<IpAddr>().is_ok() { host } else { host.split('.').next().unwrap_or(host) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_machine_are_joined_and_no_machine_is_guessed() {
        let names = |text: &str| text.split(' ').map(Name::from).collect::<Vec<_>>();
        let known = names("Node1.Example.COM node1.example.com n2.a.com n2.b.com n3 ip-10-0-0-4.ec2.internal 10.1.1.1");
        for (logged, expected) in [
            ("node1", HostMatch::One(names("node1.example.com Node1.Example.COM"))),
            ("NODE1.example.com.", HostMatch::One(names("node1.example.com Node1.Example.COM"))),
            ("node1.other.com", HostMatch::Unknown),
            ("n2", HostMatch::Ambiguous(names("n2.a.com n2.b.com"))),
            ("n2.b.com", HostMatch::One(names("n2.b.com"))),
            ("n3.example.com", HostMatch::One(names("n3"))),
            ("10.0.0.4", HostMatch::One(names("ip-10-0-0-4.ec2.internal"))),
            ("10.9.9.9", HostMatch::Unknown),
            ("10", HostMatch::Unknown),
        ] {
            assert_eq!(match_host(logged, &known), expected, "{logged}");
        }
    }
}
