//! Matches a host against the names in a certificate, as Java does.

use std::net::IpAddr;

use rustls::pki_types::ServerName;
use x509_cert::Certificate;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

/// Whether the certificate has alternative names that decide about `host`, so that its common name does not count.
/// As in Java, a list of addresses alone says nothing about host names.
pub(super) fn alternative_names_decide(certificate: &Certificate, host: &ServerName<'_>) -> bool {
    let decides = |name: &GeneralName| match name {
        GeneralName::DnsName(_) => true,
        GeneralName::IpAddress(_) => matches!(host, ServerName::IpAddress(_)),
        _ => false,
    };
    match certificate.tbs_certificate.get::<SubjectAltName>() {
        Ok(None) => false,
        Ok(Some((_, names))) => names.0.iter().any(decides),
        // A list that cannot be read must not open the way to the common name.
        Err(_) => true,
    }
}

/// Whether the subject's common name matches `host`. If it has several, only the last and most specific one counts.
pub(super) fn has_common_name(certificate: &Certificate, host: &ServerName<'_>) -> bool {
    let mut attributes = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let common_name = attributes.rfind(|attribute| attribute.oid == COMMON_NAME);
    let common_name = common_name.and_then(|attribute| str::from_utf8(attribute.value.value()).ok());
    common_name.is_some_and(|name| matches(name, host))
}

/// Whether `name` matches `host`. A leading `*.` stands for exactly one label.
fn matches(name: &str, host: &ServerName<'_>) -> bool {
    match host {
        ServerName::IpAddress(address) => name.parse() == Ok(IpAddr::from(*address)),
        ServerName::DnsName(host) => {
            let host = host.as_ref().trim_end_matches('.');
            match (name.strip_prefix("*."), host.split_once('.')) {
                (Some(domain), Some((_, own_domain))) => {
                    domain.contains('.') && domain.eq_ignore_ascii_case(own_domain)
                }
                _ => name.eq_ignore_ascii_case(host),
            }
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_name_matches_in_any_case_and_a_wildcard_is_one_label() {
        for (name, host, expected) in [
            ("AMS.example.com", "ams.example.com.", true),
            ("ams", "ams.example.com", false),
            ("*.example.com", "ams.example.com", true),
            ("*.example.com", "a.b.example.com", false),
            ("*.example.com", "example.com", false),
            ("*.com", "example.com", false),
            ("192.0.2.1", "192.0.2.1", true),
            ("*.0.2.1", "192.0.2.1", false),
        ] {
            assert_eq!(matches(name, &host.try_into().unwrap()), expected, "{name} for {host}");
        }
    }
}
