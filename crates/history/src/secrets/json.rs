//! Masks a JSON document one string at a time, so that it stays valid and nothing recurses however deep it is.

use std::borrow::Cow;

use serde_bytes::ByteBuf;

use super::masking::mask;
use super::names::{is_secret_field, is_secret_setting};
use super::scan::MASK;

const SURROGATE_FIRST_BYTE: u8 = 0xED;
const SETTINGS_OF_EVENTS: [&str; 6] = [
    "Spark Properties",
    "Hadoop Properties",
    "System Properties",
    "Metrics Properties",
    "Properties",
    "modifiedConfigs",
];

/// Masks the strings of a valid JSON document. A field that has the name of a secret is masked whole. A lone surrogate
/// becomes U+FFFD, so that any parser can read the result.
pub fn mask_json(json: &str) -> Cow<'_, str> {
    mask_fields(json, &[])
}

/// Masks an event of Spark. Its settings are masked by the stricter rules that hold for those on the page.
pub(crate) fn mask_event(json: &str) -> Cow<'_, str> {
    mask_fields(json, &SETTINGS_OF_EVENTS)
}

/// `settings` names the objects whose fields are settings. Those hold no further objects.
fn mask_fields<'a>(json: &'a str, settings: &[&str]) -> Cow<'a, str> {
    let mut is_in_settings = false;
    let mut masked = String::new();
    let mut copied_until = 0;
    let mut previous = Cow::Borrowed("");
    let mut at = 0;
    while let Some(gap) = json[at..].find('"') {
        let start = at + gap;
        let between = json[at..start].trim_ascii();
        let is_value_of_previous = between == ":";
        is_in_settings =
            !between.contains('}') && (is_in_settings || between.ends_with('{') && settings.contains(&&*previous));
        let Some(end) = string_end(json, start) else { break };
        let (text, had_surrogate) = decode(&json[start..end]);
        let is_secret = is_value_of_previous
            && if is_in_settings { is_secret_setting(&previous, &text) } else { is_secret_field(&previous, &text) };
        let shown = if is_secret { Cow::Borrowed(MASK) } else { mask(&text) };
        if had_surrogate || shown != text {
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

/// Reads a string as bytes, because Java can write half of a surrogate pair, which is not valid text. Also returns
/// whether there was one.
fn decode(literal: &str) -> (Cow<'_, str>, bool) {
    let inside = &literal[1..literal.len() - 1];
    let Some(Ok(bytes)) = inside.contains('\\').then(|| serde_json::from_str::<ByteBuf>(literal)) else {
        return (Cow::Borrowed(inside), false);
    };
    match String::from_utf8(bytes.into_vec()) {
        Ok(text) => (Cow::Owned(text), false),
        Err(error) => {
            let mut text = String::new();
            for chunk in error.as_bytes().utf8_chunks() {
                text.push_str(chunk.valid());
                // Each of a surrogate's three bytes is invalid by itself, and they share one stand-in.
                text.extend((chunk.invalid() == [SURROGATE_FIRST_BYTE]).then_some(char::REPLACEMENT_CHARACTER));
            }
            (Cow::Owned(text), true)
        }
    }
}
