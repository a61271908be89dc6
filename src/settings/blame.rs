//! Ties a failure to the setting behind it, so that the message can say where that was set.

use std::fmt;

use super::Cli;

#[derive(Debug)]
struct Blamed {
    flag: &'static str,
    cause: anyhow::Error,
}

pub trait Blame<T> {
    /// A failure is the fault of this setting, unless it is known to be another's.
    fn blame(self, flag: &'static str) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> Blame<T> for Result<T, E> {
    fn blame(self, flag: &'static str) -> anyhow::Result<T> {
        self.map_err(Into::into)
            .map_err(|cause| if cause.is::<Blamed>() { cause } else { Blamed { flag, cause }.into() })
    }
}

impl Cli {
    /// Puts the file and the key, or the variable, before the message.
    pub fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref::<Blamed>().and_then(|blamed| self.origins.get(blamed.flag)) {
            Some(origin) => anyhow::anyhow!("{origin}: {error}"),
            None => error,
        }
    }
}

impl fmt::Display for Blamed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl std::error::Error for Blamed {}
