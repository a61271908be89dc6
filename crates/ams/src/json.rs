//! JSON as senders write it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;

use crate::Failure;

/// A string, or a number that JSON lacks and Python writes all the same.
static STRING_OR_NON_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|NaN|-?Infinity"#).expect("it is valid"));

/// Reads a bare NaN or infinity as an empty string. The result then borrows from `mended`.
pub fn parse_json<'a, T: Deserialize<'a>>(text: &'a str, mended: &'a mut String) -> Result<T, Failure> {
    let text = text.trim_start_matches('\u{feff}');
    if let Ok(parsed) = serde_json::from_str(text) {
        return Ok(parsed);
    }
    // Of the same length, so that an error's column stays right.
    let blank = |found: &Captures| match &found[0] {
        string if string.starts_with('"') => string.to_owned(),
        word => format!("{:1$}", r#""""#, word.len()),
    };
    *mended = STRING_OR_NON_NUMBER.replace_all(text, blank).into_owned();
    serde_json::from_str(mended).map_err(|error| Failure::malformed(&error))
}
