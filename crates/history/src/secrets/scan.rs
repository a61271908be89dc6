//! The helpers for scanning bytes that all the rules share. They accept positions past the end of a text.

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

/// The text that replaces a secret. Spark writes the same.
pub(super) const MASK: &str = "*********(redacted)";

/// Builds a searcher for any of `words`. It takes a few kilobytes, where a regular expression takes hundreds.
pub(super) fn searcher<'a>(words: impl IntoIterator<Item = &'a str>, ignores_case: bool) -> AhoCorasick {
    AhoCorasick::builder()
        .ascii_case_insensitive(ignores_case)
        .match_kind(MatchKind::LeftmostLongest)
        .kind(Some(AhoCorasickKind::DFA))
        .build(words)
        .expect("the words are few and fixed")
}

/// Returns the byte at `at`. The end of the text counts as the end of a line.
pub(super) fn byte_at(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(b'\n')
}

/// Returns the byte before `at`. The start of the text counts as the start of a line.
pub(super) fn byte_before(text: &[u8], at: usize) -> u8 {
    at.checked_sub(1).map_or(b'\n', |before| byte_at(text, before))
}

/// Returns the text from `at` on.
pub(super) fn rest(text: &[u8], at: usize) -> &[u8] {
    text.get(at..).unwrap_or_default()
}

/// Returns the text up to `len` bytes after `at`, which bounds a search that may find nothing.
pub(super) fn within(text: &[u8], at: usize, len: usize) -> &[u8] {
    &text[..text.len().min(at + len)]
}

/// Returns the first position from `at` on whose byte is not `skipped`.
pub(super) fn skip(text: &[u8], at: usize, skipped: impl Fn(u8) -> bool) -> usize {
    at.min(text.len()) + rest(text, at).iter().take_while(|byte| skipped(**byte)).count()
}

/// Returns the start of the run of `skipped` bytes that ends at `at`.
pub(super) fn skip_back(text: &[u8], at: usize, skipped: impl Fn(u8) -> bool) -> usize {
    at - text[..at].iter().rev().take_while(|byte| skipped(**byte)).count()
}

pub(super) fn line_end(text: &[u8], at: usize) -> usize {
    skip(text, at, |byte| !is_line_break(byte))
}

/// Returns the letters, digits and underscores that begin at `at`.
pub(super) fn word_at(text: &[u8], at: usize) -> &[u8] {
    &text[at.min(text.len())..skip(text, at, is_word_byte)]
}

/// Returns the word that ends one space before `at`. It is empty if there is none.
pub(super) fn word_before(text: &[u8], at: usize) -> &[u8] {
    if byte_before(text, at) == b' ' { &text[skip_back(text, at - 1, is_word_byte)..at - 1] } else { &[] }
}

/// Whether `word` is one of `list`, in any letter case.
pub(super) fn is_one_of(word: &[u8], list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed.as_bytes()))
}

pub(super) fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub(super) fn is_line_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

pub(super) fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`')
}

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Whether `byte` can be in the name of a setting, a variable, a header or an option.
pub(super) fn is_name_byte(byte: u8) -> bool {
    is_word_byte(byte) || matches!(byte, b'.' | b'-')
}

/// Whether `byte` is in either alphabet of Base64.
pub(super) fn is_base64_byte(byte: u8) -> bool {
    is_word_byte(byte) || matches!(byte, b'+' | b'/' | b'=' | b'-')
}
