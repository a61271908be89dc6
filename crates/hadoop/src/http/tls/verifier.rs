//! Checks a server's certificate, first by the rules of the web and then by Java's.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use webpki::RawPublicKeyEntity;
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{ExtendedKeyUsage, NameConstraints};
use x509_cert::{Certificate, Version};

use super::names;

#[derive(Debug)]
pub(super) struct Verifier {
    trusted: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut trusted = RootCertStore::empty();
        trusted.add_parsable_certificates(certificates);
        Self { trusted, algorithms: aws_lc_rs::default_provider().signature_verification_algorithms }
    }

    fn verify_by_web_rules(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(der)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &self.trusted, intermediates, now, self.algorithms.all)?;
        verify_server_name(&parsed, host)
    }

    fn verify_by_java_rules(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let certificate = parse(der)?;
        self.check_trust(der, &certificate, intermediates, now)?;
        check_dates(&certificate, now)?;
        check_purpose(&certificate)?;
        if names::alternative_names_decide(&certificate, host) {
            verify_server_name(&ParsedCertificate::try_from(der)?, host)
        } else if names::has_common_name(&certificate, host) {
            Ok(())
        } else {
            Err(CertificateError::NotValidForName.into())
        }
    }

    /// Checks that the certificate is itself trusted, or leads to a trusted authority.
    ///
    /// Authorities with name constraints are left out. Those constraints are only checked against alternative names,
    /// so a common name could evade them.
    fn check_trust(
        &self,
        der: &CertificateDer<'_>,
        certificate: &Certificate,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let unconstrained = self.trusted.roots.iter().filter(|anchor| anchor.name_constraints.is_none());
        let trusted: RootCertStore = unconstrained.cloned().collect();

        // The trust store may hold the server's own subject and key. The handshake proves that the server has that key.
        if webpki::anchor_from_trusted_cert(der).is_ok_and(|own| trusted.roots.contains(&own)) {
            return Ok(());
        }
        if certificate.tbs_certificate.version == Version::V1 {
            return self.check_signed_directly(certificate, &trusted);
        }
        let is_unconstrained = |der: &&CertificateDer<'_>| {
            parse(der).is_ok_and(|issuer| matches!(issuer.tbs_certificate.get::<NameConstraints>(), Ok(None)))
        };
        let intermediates: Vec<_> = intermediates.iter().filter(is_unconstrained).cloned().collect();
        let parsed = ParsedCertificate::try_from(der)?;
        let chain =
            verify_server_cert_signed_by_trust_anchor(&parsed, &trusted, &intermediates, now, self.algorithms.all);
        match chain {
            // `webpki` objects that an authority acts as a server, but what the user must fix is that it is not trusted.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if is_self_issued(certificate) => {
                Err(CertificateError::UnknownIssuer.into())
            }
            other => other,
        }
    }

    /// Checks that a trusted authority signed the certificate itself. `webpki` builds no chain for version 1.
    fn check_signed_directly(&self, certificate: &Certificate, trusted: &RootCertStore) -> Result<(), Error> {
        let signed_part = certificate.tbs_certificate.to_der().map_err(bad_encoding)?;
        let signature = certificate.signature.raw_bytes();
        let issuer = certificate.tbs_certificate.issuer.to_der().map_err(bad_encoding)?;
        // An anchor holds its subject without the outer tag and length.
        let issuer = AnyRef::from_der(&issuer).map_err(bad_encoding)?.value();
        let mut issuers = trusted.roots.iter().filter(|anchor| *anchor.subject == *issuer);
        let has_signed =
            |anchor| is_signed(&webpki::spki_for_anchor(anchor), self.algorithms.all, &signed_part, signature);
        if issuers.any(has_signed) { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify_by_web_rules(end_entity, intermediates, host, now)
            .or_else(|_| self.verify_by_java_rules(end_entity, intermediates, host, now))
            .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let mut schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        if schemes.any(|(_, algorithms)| is_signed(&key, algorithms, message, signed.signature())) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Returns a certificate's public key. `webpki` can only read a certificate of version 1 as a trust anchor.
fn public_key(der: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let anchor = webpki::anchor_from_trusted_cert(der).map_err(bad_encoding)?;
    Ok(webpki::spki_for_anchor(&anchor))
}

fn is_signed(
    key: &SubjectPublicKeyInfoDer<'_>,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let Ok(signer) = RawPublicKeyEntity::try_from(key) else { return false };
    algorithms.iter().any(|algorithm| signer.verify_signature(*algorithm, message, signature).is_ok())
}

fn is_self_issued(certificate: &Certificate) -> bool {
    certificate.tbs_certificate.issuer == certificate.tbs_certificate.subject
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

/// Checks that a certificate which lists its purposes may be used by a server.
fn check_purpose(certificate: &Certificate) -> Result<(), CertificateError> {
    match certificate.tbs_certificate.get::<ExtendedKeyUsage>().map_err(bad_encoding)? {
        Some((_, purposes)) if !purposes.0.contains(&ID_KP_SERVER_AUTH) => Err(CertificateError::InvalidPurpose),
        _ => Ok(()),
    }
}

pub(super) fn parse(der: &CertificateDer<'_>) -> Result<Certificate, CertificateError> {
    Certificate::from_der(der).map_err(bad_encoding)
}

fn bad_encoding<E>(_: E) -> CertificateError {
    CertificateError::BadEncoding
}
