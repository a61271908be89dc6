//! A view's address. All that a view shows follows from it, so it can be shared.

use std::fmt;

use axum::http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone, Default)]
pub(super) struct Address {
    parts: Vec<String>,
    pairs: Vec<(String, String)>,
}

impl Address {
    pub fn of(uri: &Uri) -> Self {
        let parts = uri.path().split('/').filter(|part| !part.is_empty());
        let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        Self { pairs, ..Self::new(parts.map(|part| percent_decode_str(part).decode_utf8_lossy())) }
    }

    pub fn new(parts: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::default().join(parts)
    }

    /// The same query at another path.
    pub fn at(&self, parts: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { pairs: self.pairs.clone(), ..Self::new(parts) }
    }

    pub fn join(&self, parts: impl IntoIterator<Item = impl ToString>) -> Self {
        let parts = self.parts.iter().cloned().chain(parts.into_iter().map(|part| part.to_string()));
        Self { parts: parts.collect(), pairs: self.pairs.clone() }
    }

    /// An empty value takes the key away.
    #[expect(clippy::needless_pass_by_value, reason = "most values are numbers and literals")]
    pub fn with(&self, key: &str, value: impl ToString) -> Self {
        let (mut address, value) = (self.clone(), value.to_string());
        address.pairs.retain(|(known, _)| known != key);
        address.pairs.extend((!value.is_empty()).then(|| (key.to_owned(), value)));
        address
    }

    pub fn parts(&self) -> Vec<&str> {
        self.parts.iter().map(String::as_str).collect()
    }

    /// A form sends its empty fields too, and they count as absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.pairs
            .iter()
            .find(|(known, _)| known == key)
            .map(|(_, value)| value.trim())
            .filter(|value| !value.is_empty())
    }

    pub fn path(&self) -> String {
        format!(
            "/{}",
            self.parts.iter().map(|part| utf8_percent_encode(part, ESCAPED).to_string()).collect::<Vec<_>>().join("/")
        )
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.pairs).finish();
        write!(f, "{}{}{query}", self.path(), if query.is_empty() { "" } else { "?" })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_name_comes_back_from_its_link(part in ".+", value in "\\S(.*\\S)?") {
            let parsed = Address::of(&Address::new(["a", &part]).with("key", &value).to_string().parse()?);
            prop_assert_eq!((parsed.parts(), parsed.get("key")), (vec!["a", &part], Some(&*value)));
        }
    }
}
