//! Finds the password in an address. Such passwords are seldom encoded as they should be, so they may hold `@`, `/`
//! or any other character.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::scan::{
    byte_at, is_line_break, is_name_byte, is_one_of, is_quote, is_word_byte, rest, searcher, skip, skip_back, within,
};
use super::values::starts_a_pair;

const MAX_USER_LEN: usize = 256;
const MAX_PASSWORD_LEN: usize = 2048;
/// How far past a space the `@` is looked for.
const MAX_PHRASE_LEN: usize = 40;
/// A user name of at least this length, with no password after it, is taken for a token.
const MIN_TOKEN_LEN: usize = 24;

/// The paths of these schemes name a database, so they hold no `@`.
const DATABASES: &[&str] = &["amqp", "amqps", "mongodb", "mysql", "postgres", "postgresql", "redis", "rediss"];

const URL: &str = "://";
/// Go's drivers write `user:password@tcp(host)/database`.
const GO_DSN: &str = "@tcp(";
/// After each of these comes Oracle's `user/password@database`.
const ORACLE: [&str; 7] = [":oracle:thin:", ":oracle:oci:", ":oracle:oci8:", "sqlplus ", "expdp ", "impdp ", "userid="];

static SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| searcher([URL, GO_DSN].into_iter().chain(ORACLE), true));

/// Adds the ranges of the passwords in URLs and in connection strings to `secrets`.
pub(super) fn find_in_addresses(text: &[u8], secrets: &mut Vec<Range<usize>>) {
    for found in SEARCHER.find_iter(text) {
        secrets.extend(match found.pattern().as_usize() {
            0 => in_url(text, found.start(), found.end()),
            1 => in_go_dsn(text, found.start()),
            _ => in_oracle_address(text, found.end()),
        });
    }
}

/// Finds the password in `scheme://user:password@host`, or the token in `https://token@host`. `start` is after `://`.
fn in_url(text: &[u8], scheme_end: usize, start: usize) -> Option<Range<usize>> {
    let is_in_user = |byte: u8| !byte.is_ascii_whitespace() && !b":/?#\"[(;,".contains(&byte);
    let user_end = skip(within(text, start, MAX_USER_LEN), start, is_in_user);
    if byte_at(text, user_end) != b':' {
        let token = start..skip(text, start, is_word_byte);
        let is_http = text[..scheme_end].ends_with(b"https") || text[..scheme_end].ends_with(b"http");
        return (is_http && token.len() >= MIN_TOKEN_LEN && byte_at(text, token.end) == b'@').then_some(token);
    }
    let start = user_end + 1;
    let password = password_from(text, start)?;
    let digits = skip(text, start, |byte| byte.is_ascii_digit()) - start;
    if !(1..=5).contains(&digits) {
        return Some(password);
    }
    // The digits may be a port, and then the `@` is in a parameter, in a path or in the text after the address.
    let between = &text[password.clone()];
    let scheme = &text[skip_back(text, scheme_end, is_word_byte)..scheme_end];
    let is_in_path = between.get(digits) == Some(&b'/') && !is_one_of(scheme, DATABASES);
    let ends_a_port = between.get(digits).is_some_and(|byte| !byte.is_ascii_alphanumeric());
    let is_in_other_text = ends_a_port && between.iter().any(|byte| b"= \t".contains(byte) || is_quote(*byte));
    (!is_in_path && !is_in_other_text).then_some(password)
}

/// Finds the password in the `user/password@database` at `start`.
fn in_oracle_address(text: &[u8], mut start: usize) -> Option<Range<usize>> {
    // An option such as `-s` may come first.
    if byte_at(text, start) == b'-' {
        start = skip(text, start + 1, is_word_byte) + 1;
    }
    let is_in_user = |byte: u8| is_name_byte(byte) || b"$#[]\"".contains(&byte);
    let user_end = skip(within(text, start, MAX_USER_LEN), start, is_in_user);
    if user_end <= start || byte_at(text, user_end) != b'/' {
        return None;
    }
    password_from(text, user_end + 1)
}

/// Finds the password in the `user:password` that ends at `end`.
fn in_go_dsn(text: &[u8], end: usize) -> Option<Range<usize>> {
    let near = end.saturating_sub(MAX_USER_LEN);
    let start = near + skip_back(&text[near..], end - near, |byte| !byte.is_ascii_whitespace());
    let word = &text[start..end];
    let user = memchr::memmem::find(word, URL.as_bytes()).map_or(0, |at| at + URL.len());
    Some(start + user + memchr::memchr(b':', &word[user..])? + 1..end)
}

/// Returns the text from `start` to the last `@` that can be the one before the host.
fn password_from(text: &[u8], start: usize) -> Option<Range<usize>> {
    let mut last_at_sign = None;
    let mut limit = text.len().min(start + MAX_PASSWORD_LEN);
    let mut at = start;
    while at < limit && !is_line_break(text[at]) && !rest(text, at).starts_with(URL.as_bytes()) {
        match text[at] {
            b'@' => last_at_sign = Some(at),
            // What follows the host is a parameter, a neighbour in a list or other text. An `@` there is unrelated.
            b' ' | b'\t' if last_at_sign.is_some() => break,
            b'?' | b';' if last_at_sign.is_some() && starts_a_pair(text, at + 1) => break,
            b'"' | b'\'' if last_at_sign.is_some() && b",:".contains(&byte_at(text, at + 1)) => break,
            // After a path or punctuation, a space ends an address that has no password.
            b' ' | b'\t' if at == start || text[start..at].contains(&b'/') || b",.;:\"'".contains(&text[at - 1]) => {
                break;
            }
            b' ' | b'\t' => limit = limit.min(at + MAX_PHRASE_LEN),
            _ => {}
        }
        at += 1;
    }
    Some(start..last_at_sign?)
}
