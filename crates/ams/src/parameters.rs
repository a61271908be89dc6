//! Query strings.

use crate::Failure;

/// Decoded leniently: a `%` that starts no escape is a `%`, as dashboards rely on.
pub struct Parameters(Vec<(String, String)>);

impl Parameters {
    /// An `instance` from the path wins over the parameter.
    pub fn parse(query: &str, instance: Option<String>) -> Self {
        let from_path = instance.map(|instance| ("instanceId".to_owned(), instance));
        Self(from_path.into_iter().chain(form_urlencoded::parse(query.as_bytes()).into_owned()).collect())
    }

    /// The first of several values counts.
    pub(crate) fn written(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// A blank value is no value.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.written(name).filter(|value| !value.trim().is_empty())
    }

    /// Trimmed. Grafana sends the word "undefined" for a variable with no value.
    pub(crate) fn defined(&self, name: &str) -> Option<&str> {
        self.get(name).map(str::trim).filter(|value| !value.eq_ignore_ascii_case("undefined"))
    }

    /// Any value but `true` is false.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.get(name).map(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    pub(crate) fn number(&self, name: &str) -> Result<Option<i64>, Failure> {
        let number = self.written(name).map(|text| text.trim().parse()).transpose();
        number.map_err(|_| Failure::BadRequest(format!("{name} must be a whole number")))
    }

    /// One of `choices`, in any letter case.
    pub(crate) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, Failure> {
        let Some(text) = self.get(name) else { return Ok(None) };
        let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
        let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
        found
            .map(|(_, choice)| Some(*choice))
            .ok_or_else(|| Failure::BadRequest(format!("{name} must be one of {}", words())))
    }
}
