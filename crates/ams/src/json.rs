//! Parses JSON as AMS's senders write it, which is not always valid JSON.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;

use crate::failure::Failure;

/// Python writes NaN and infinities bare, though JSON has none. Strings match too, so that words in them are skipped.
static STRING_OR_NON_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|NaN|-?Infinity"#).expect("it is valid"));

/// Parses `text`, and reads a bare NaN or infinity as an empty string. In that case the result borrows from `repaired`.
pub fn parse_json<'a, T: Deserialize<'a>>(text: &'a str, repaired: &'a mut String) -> Result<T, Failure> {
    let text = text.trim_start_matches('\u{feff}');
    if let Ok(parsed) = serde_json::from_str(text) {
        return Ok(parsed);
    }
    // The empty string is padded to the length of the word, so that the column in an error stays right.
    let blank = |found: &Captures| match &found[0] {
        string if string.starts_with('"') => string.to_owned(),
        word => format!("{:1$}", r#""""#, word.len()),
    };
    *repaired = STRING_OR_NON_NUMBER.replace_all(text, blank).into_owned();
    serde_json::from_str(repaired).map_err(|error| Failure::BadRequest(format!("malformed JSON: {error}")))
}
