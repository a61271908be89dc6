//! The secret that admits to the page.

use std::io;
use std::path::Path;
use std::sync::Arc;

use archive::disk::{self, Existing};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use subtle::ConstantTimeEq;

use crate::StartError;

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

    /// One that nobody can guess.
    pub fn random() -> Self {
        Self(format!("{:032x}", rand::random::<u128>()).into())
    }

    /// The token in `file`, which is made with mode 0600 at first use.
    pub fn from_file(file: &Path) -> Result<Self, StartError> {
        let text = match std::fs::read_to_string(file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                let text = format!("{}\n", Self::random().0);
                disk::publish_bytes(file, text.as_bytes(), Existing::Keep).map(|()| text)
            }
            read => read,
        };
        let file = file.display().to_string();
        Self::new(&text.map_err(|cause| archive::Error::io(format_args!("use {file}"), &cause))?, &file)
    }

    /// The secret, for an `Authorization` header.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// The secret, safe inside a link or a cookie.
    pub fn reveal_encoded(&self) -> String {
        utf8_percent_encode(&self.0, NON_ALPHANUMERIC).to_string()
    }

    pub(crate) fn equals(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}
