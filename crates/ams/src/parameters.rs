//! The parameters in a request's query string, read as leniently as AMS reads them.

use crate::failure::Failure;

/// A decoded query string. A `%` that starts no escape stays a `%`, because dashboards send patterns unescaped.
pub struct Parameters(Vec<(String, String)>);

impl Parameters {
    /// Decodes `query`. An `instance` from the path takes the place of the parameter `instanceId`.
    pub fn parse(query: &str, instance: Option<String>) -> Self {
        let from_path = instance.map(|instance| ("instanceId".to_owned(), instance));
        Self(from_path.into_iter().chain(form_urlencoded::parse(query.as_bytes()).into_owned()).collect())
    }

    /// Returns the value as it was written. Of several values, the first counts.
    fn raw(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Returns the value unless it is blank.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.raw(name).filter(|value| !value.trim().is_empty())
    }

    /// Returns the trimmed value unless it is blank or "undefined", which Grafana sends for a variable with no value.
    pub(crate) fn defined(&self, name: &str) -> Option<&str> {
        self.get(name).map(str::trim).filter(|value| !value.eq_ignore_ascii_case("undefined"))
    }

    /// Reads a boolean. Any value but `true` is false.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.get(name).map(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    pub(crate) fn number(&self, name: &str) -> Result<Option<i64>, Failure> {
        let number = self.raw(name).map(|text| text.trim().parse()).transpose();
        number.map_err(|_| Failure::BadRequest(format!("{name} must be a whole number")))
    }

    /// Reads one of the words in `choices`, in any letter case, and returns what stands beside it.
    pub(crate) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, Failure> {
        let Some(text) = self.get(name) else { return Ok(None) };
        if let Some((_, choice)) = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim())) {
            return Ok(Some(*choice));
        }
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        Err(Failure::BadRequest(format!("{name} must be one of {}", words.join(", "))))
    }
}
