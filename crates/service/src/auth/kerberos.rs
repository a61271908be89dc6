//! SPNEGO as Hadoop's authentication filter does it: a client shows a Kerberos ticket once, and gets a signed cookie.

use std::path::Path;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use clock::Clock;
use hadoop::{Acceptor, TokenError};

use crate::error::ConfigError;

/// Every keytab file starts with this byte.
const KEYTAB_MAGIC: u8 = 5;
/// Hadoop's default for `hadoop.http.authentication.token.validity`.
const COOKIE_LIFETIME_S: i64 = 36_000;

/// Admits any principal that the keytab's realm vouches for, as AMS does.
pub struct Negotiator {
    acceptor: Acceptor,
    signer: CookieSigner,
}

/// Makes and checks cookie values of the form `<expiry>.<signature>`.
struct CookieSigner {
    /// The key is new at each start. A client whose cookie is refused sends a fresh ticket.
    key: hmac::Key,
    clock: Clock,
}

impl Negotiator {
    /// `keytab` holds the key of the principal `HTTP/<this host>`.
    pub fn new(keytab: &Path, clock: Clock) -> Result<Self, ConfigError> {
        let bytes = std::fs::read(keytab)
            .map_err(|cause| archive::Error::io(format_args!("read the keytab {}", keytab.display()), &cause))?;
        if bytes.first() != Some(&KEYTAB_MAGIC) {
            return Err(ConfigError::NotAKeytab(keytab.to_owned()));
        }
        Ok(Self { acceptor: Acceptor::new(keytab)?, signer: CookieSigner::new(clock) })
    }

    /// Checks a client's SPNEGO token, and returns the token by which the server proves its own identity.
    pub fn accept(&self, token: &[u8]) -> Result<Vec<u8>, TokenError> {
        tokio::task::block_in_place(|| self.acceptor.accept_token(token))
    }

    /// The value of a cookie for a client whose ticket was just accepted.
    pub fn issue_cookie(&self) -> String {
        self.signer.issue()
    }

    pub fn is_valid_cookie(&self, value: &str) -> bool {
        self.signer.is_valid(value)
    }
}

impl CookieSigner {
    fn new(clock: Clock) -> Self {
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>()), clock }
    }

    fn issue(&self) -> String {
        let expiry = (self.clock.now().timestamp() + COOKIE_LIFETIME_S).to_string();
        let signature = BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&self.key, expiry.as_bytes()));
        format!("{expiry}.{signature}")
    }

    fn is_valid(&self, value: &str) -> bool {
        let Some((expiry, signature)) = value.split_once('.') else { return false };
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap_or_default();
        hmac::verify(&self.key, expiry.as_bytes(), &signature).is_ok()
            && expiry.parse().is_ok_and(|expiry: i64| expiry > self.clock.now().timestamp())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use chrono::DateTime;

    use super::*;

    #[test]
    fn a_cookie_is_valid_for_ten_hours_and_only_where_it_was_issued() {
        let clock = Clock::manual(DateTime::UNIX_EPOCH);
        let signer = CookieSigner::new(clock.clone());
        let cookie = signer.issue();
        assert!(!CookieSigner::new(clock.clone()).is_valid(&cookie));
        assert!(!signer.is_valid(&format!("9{cookie}")));
        clock.advance(Duration::from_secs(35_999));
        assert!(signer.is_valid(&cookie));
        clock.advance(Duration::from_secs(1));
        assert!(!signer.is_valid(&cookie));
    }
}
