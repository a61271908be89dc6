//! The secret that gives access to the page, to SQL and to Spark's history API.

use std::io;
use std::path::Path;
use std::sync::Arc;

use archive::disk::{self, Existing};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use subtle::ConstantTimeEq;

use crate::error::ConfigError;

/// The length of a random token, which is also the shortest that a server accepts.
const MIN_LEN: usize = 32;

/// A bearer token. It implements neither `Debug` nor `Display`, so that it cannot slip into a log.
#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    /// Takes a token that the user chose. `origin` says in an error where the token came from.
    pub fn new(text: &str, origin: &str) -> Result<Self, ConfigError> {
        let text = text.trim();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(ConfigError::BadToken(origin.to_owned()));
        }
        Ok(Self(text.into()))
    }

    /// Refuses a token that is short enough to be guessed. A server calls this, and a client need not.
    pub fn require_strength(self, origin: &str) -> Result<Self, ConfigError> {
        if self.0.len() < MIN_LEN {
            return Err(ConfigError::ShortToken { origin: origin.to_owned(), min_len: MIN_LEN });
        }
        Ok(self)
    }

    pub fn random() -> Self {
        Self(format!("{:0MIN_LEN$x}", rand::random::<u128>()).into())
    }

    /// Reads the token in `file`. If there is none, it writes a random one there with mode 0600. A file that was cut
    /// short is replaced too, because what is left of its token could be guessed.
    pub fn from_file(file: &Path) -> Result<Self, ConfigError> {
        let failed = |cause| archive::Error::io(format_args!("use {}", file.display()), &cause);
        match std::fs::read(file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            read => match Self::new(&String::from_utf8_lossy(&read.map_err(failed)?), "") {
                Ok(token) if token.0.len() >= MIN_LEN => return Ok(token),
                _ => disk::set_aside(file, "a new token is made")?,
            },
        }
        let token = Self::random();
        disk::publish_bytes(file, format!("{}\n", token.0).as_bytes(), Existing::Keep).map_err(failed)?;
        Ok(token)
    }

    /// The secret itself, for an `Authorization` header.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// The secret, percent-encoded for a link.
    pub fn reveal_encoded(&self) -> String {
        utf8_percent_encode(&self.0, NON_ALPHANUMERIC).to_string()
    }

    /// Compares in constant time, so that the time of a refusal tells nothing about the secret.
    pub fn matches(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}
