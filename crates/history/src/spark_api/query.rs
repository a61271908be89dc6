//! Reads the parameters of a request, and words the errors of one that is wrong.

use std::str::FromStr;

use crate::error::Error;

/// The keys and values of a query string, in order.
pub struct Query(pub Vec<(String, String)>);

/// The statuses that a request asks for, in upper case. If it names none, it asks for all.
#[derive(Clone)]
pub(super) struct StatusFilter(Vec<String>);

impl Query {
    /// Returns the first value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values(key).next()
    }

    /// Parses the first value of `key`, in any letter case. Returns `default` if there is none.
    pub(super) fn parse_or<T: FromStr>(&self, key: &str, default: T) -> Result<T, Error> {
        let Some(text) = self.get(key) else { return Ok(default) };
        text.to_lowercase().parse().map_err(|_| bad_value(key, text))
    }

    /// Reads all values of `key`, each of which must be one of `known`.
    pub(super) fn status_filter(&self, key: &str, known: &[&str]) -> Result<StatusFilter, Error> {
        let given: Vec<String> = self.values(key).map(str::to_uppercase).collect();
        match given.iter().find(|status| !known.contains(&status.as_str())) {
            Some(other) => Err(Error::BadRequest(format!("{key} is {other}, and must be one of {}", known.join(", ")))),
            None => Ok(StatusFilter(given)),
        }
    }

    fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| name == key).map(|(_, value)| &**value)
    }
}

impl StatusFilter {
    pub fn allows_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn allows(&self, status: &str) -> bool {
        self.allows_all() || self.0.iter().any(|allowed| allowed == status)
    }
}

pub(super) fn not_found(what: &str, id: &str) -> Error {
    Error::NotFound(format!("unknown {what}: {id}"))
}

pub(super) fn bad_value(key: &str, value: &str) -> Error {
    Error::BadRequest(format!("{key} cannot be {value}"))
}
