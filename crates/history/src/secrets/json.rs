//! Masks a JSON document one string at a time, so that it stays valid and nothing recurses however deep it is.

use std::borrow::Cow;

use serde_bytes::ByteBuf;

use super::masking::mask;
use super::names::is_secret_field;
use super::scan::MASK;

/// Masks the strings of a valid JSON document. A field that has the name of a secret is masked whole.
pub fn mask_json(json: &str) -> Cow<'_, str> {
    let mut masked = String::new();
    let mut copied_until = 0;
    let mut previous = Cow::Borrowed("");
    let mut at = 0;
    while let Some(gap) = json[at..].find('"') {
        let start = at + gap;
        let is_value_of_previous = json[at..start].trim_ascii() == ":";
        let Some(end) = string_end(json, start) else { break };
        let text = decode(&json[start..end]);
        let is_secret = is_value_of_previous && is_secret_field(&previous, &text);
        let shown = if is_secret { Cow::Borrowed(MASK) } else { mask(&text) };
        if shown != text {
            masked.push_str(&json[copied_until..start]);
            masked.push_str(&serde_json::Value::from(shown).to_string());
            copied_until = end;
        }
        previous = text;
        at = end;
    }
    if copied_until == 0 { Cow::Borrowed(json) } else { Cow::Owned(masked + &json[copied_until..]) }
}

/// Returns the position after the string whose opening quote is at `start`.
fn string_end(json: &str, start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', json.as_bytes().get(at..)?)?;
        if json.as_bytes()[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// Reads a string as bytes, because Java can write half of a surrogate pair, which is not valid text.
fn decode(literal: &str) -> Cow<'_, str> {
    let inside = &literal[1..literal.len() - 1];
    match inside.contains('\\').then(|| serde_json::from_str::<ByteBuf>(literal)) {
        Some(Ok(bytes)) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        _ => Cow::Borrowed(inside),
    }
}
