//! Tests of the verifier, on the certificates that `testdata/make.sh` makes.

use std::time::Duration;

use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};

use super::verifier::{Verifier, parse};
use crate::http::error::explain_certificate;

const HOST: &str = "ams.example.com";
const DAY_S: i64 = 86_400;

/// Pairs of a trusted certificate and a chain that a server may send.
const ACCEPTED: [(&str, &[&str]); 8] = [
    ("keytool", &["keytool"]),
    ("self-signed", &["self-signed"]),
    ("self-signed-with-names", &["self-signed-with-names"]),
    ("authority", &["version-1"]),
    ("authority", &["with-names"]),
    ("authority", &["with-address"]),
    ("authority", &["below-intermediate", "intermediate"]),
    ("below-intermediate", &["below-intermediate"]),
];

fn load(name: &str) -> CertificateDer<'static> {
    CertificateDer::from_pem_file(format!("{}/src/http/tls/testdata/{name}.pem", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Verifies `chain` at `days` after it was made. The error is the message that a user sees.
fn verify(trusted: &str, chain: &[&str], host: &str, days: i64) -> Result<(), String> {
    let chain: Vec<_> = chain.iter().map(|name| load(name)).collect();
    let made = parse(&chain[0]).unwrap().tbs_certificate.validity.not_before.to_unix_duration();
    let now = UnixTime::since_unix_epoch(Duration::from_secs(made.as_secs().saturating_add_signed(days * DAY_S)));
    let verifier = Verifier::new(vec![load(trusted)]);
    let verified = verifier.verify_server_cert(&chain[0], &chain[1..], &host.try_into().unwrap(), &[], now);
    verified.map(drop).map_err(|error| explain_certificate(&error).unwrap())
}

#[track_caller]
fn assert_refused(outcome: Result<(), String>, cause: &str, chain: &[&str]) {
    let message = outcome.expect_err(chain[0]);
    assert!(message.contains(cause), "{chain:?}: {message}");
}

#[test]
fn what_java_accepts_is_accepted() {
    for (trusted, chain) in ACCEPTED {
        assert_eq!(verify(trusted, chain, HOST, 1), Ok(()), "{chain:?}");
    }
    assert_eq!(verify("authority", &["with-address"], "192.0.2.1", 1), Ok(()));
}

#[test]
fn a_certificate_is_refused_for_another_name_outside_its_dates_and_without_trust() {
    for (trusted, chain) in ACCEPTED {
        // Two of them have this common name, which their alternative names overrule.
        assert_refused(verify(trusted, chain, "other.example.com", 1), "another name", chain);
        assert_refused(verify(trusted, chain, "192.0.2.2", 1), "another name", chain);
        assert_refused(verify(trusted, chain, HOST, 366), "has expired", chain);
        assert_refused(verify(trusted, chain, HOST, -1), "not valid yet", chain);
        // Each twin has the subject of a trusted certificate, and another key.
        for twin in ["self-signed-twin", "authority-twin"] {
            assert_refused(verify(twin, chain, HOST, 1), "not trusted", chain);
        }
    }
}

#[test]
fn a_common_name_evades_no_limit_that_a_certificate_sets() {
    for (trusted, chain, cause) in [
        ("constrained", &["below-constrained"][..], "not trusted"),
        ("authority", &["below-constrained-intermediate", "constrained-intermediate"], "not trusted"),
        ("authority", &["below-server", "with-names"], "cannot be used"),
        ("for-clients", &["for-clients"], "cannot be used"),
    ] {
        assert_refused(verify(trusted, chain, HOST, 1), cause, chain);
    }
}
