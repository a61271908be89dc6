//! The types that hold a log's text. They mask it as they are made, so they cannot hold a secret.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize};

use super::json::mask_json;
use super::masking::mask;
use super::names::is_secret_setting;
use super::scan::MASK;

/// Free text from a log, with its secrets masked.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Redacted(String);

/// Settings from a log. The value of a secret setting is masked whole, and any other value as free text.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Properties(pub BTreeMap<Redacted, Redacted>);

impl Redacted {
    /// Masks `text`.
    pub fn new(text: String) -> Self {
        match mask(&text) {
            Cow::Owned(masked) => Self(masked),
            Cow::Borrowed(_) => Self(text),
        }
    }

    /// Masks a JSON document and leaves it valid.
    pub(crate) fn from_json(json: &str) -> Self {
        Self(mask_json(json).into_owned())
    }
}

impl<'de> Deserialize<'de> for Redacted {
    /// Text from JSON is masked. Text from a binary format comes from an index, and has been masked already.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wrap = if deserializer.is_human_readable() { Self::new } else { Self };
        String::deserialize(deserializer).map(wrap)
    }
}

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return BTreeMap::deserialize(deserializer).map(Self);
        }
        let mask_setting = |(name, value): (Redacted, Option<String>)| {
            let value = value.unwrap_or_default();
            let shown = if is_secret_setting(&name, &value) { Redacted(MASK.to_owned()) } else { Redacted::new(value) };
            (name, shown)
        };
        let settings = Option::<BTreeMap<Redacted, Option<String>>>::deserialize(deserializer)?;
        Ok(Self(settings.into_iter().flatten().map(mask_setting).collect()))
    }
}

impl Borrow<str> for Redacted {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Deref for Redacted {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
