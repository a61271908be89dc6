//! The secret that admits to the page.

use std::io;
use std::path::Path;
use std::sync::Arc;

use archive::disk::{self, Existing};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use subtle::ConstantTimeEq;

use crate::StartError;

/// The length of a random token, and the least that a server accepts.
pub(crate) const MIN_LEN: usize = 32;

/// Has no `Debug` and no `Display`, so that it cannot slip into a log.
#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    /// A token of the user's choice. `origin` names where it came from, for errors.
    pub fn new(text: &str, origin: &str) -> Result<Self, StartError> {
        let text = text.trim();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(StartError::BadToken(origin.to_owned()));
        }
        Ok(Self(text.into()))
    }

    /// Refuses a token that is short enough to be guessed. A server calls this, and a client need not.
    pub fn require_strength(self, origin: &str) -> Result<Self, StartError> {
        if self.0.len() < MIN_LEN {
            return Err(StartError::ShortToken(origin.to_owned()));
        }
        Ok(self)
    }

    /// One that nobody can guess.
    pub fn random() -> Self {
        Self(format!("{:0MIN_LEN$x}", rand::random::<u128>()).into())
    }

    /// The token in `file`, which is made with mode 0600 at first use. One that was cut short could be guessed.
    pub fn from_file(file: &Path) -> Result<Self, StartError> {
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

    /// The secret, for an `Authorization` header.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// The secret, safe inside a link.
    pub fn reveal_encoded(&self) -> String {
        utf8_percent_encode(&self.0, NON_ALPHANUMERIC).to_string()
    }

    pub(crate) fn equals(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}
