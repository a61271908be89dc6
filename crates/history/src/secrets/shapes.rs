//! Finds secrets that are known by their own form, with no name beside them.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input};

use super::scan::{
    byte_at, byte_before, is_base64_byte, is_line_break, is_name_byte, is_word_byte, line_end, rest, searcher, skip,
    skip_back, within,
};

/// The shortest text that can pass for a generated secret.
const MIN_GENERATED_LEN: usize = 20;
/// How far the other end of a private key is looked for. An RSA key of 16,384 bits takes 13 KB.
const MAX_KEY_LEN: usize = 32 * 1024;
const AWS_KEY_ID_LEN: usize = 20;
const AWS_SECRET_KEY_LEN: usize = 40;

#[derive(Clone, Copy)]
enum Shape {
    /// The prefix is proof enough, if at least this many more characters of a name follow it.
    Prefixed(usize),
    /// Ordinary names begin like this too, so a long unbroken run of letters and digits must follow.
    ShortPrefixed,
    /// A long text in Base64, whose first bytes are always the same.
    Base64,
    /// The path of a URL that gives access to whoever knows it, such as a webhook.
    Path,
    AwsKeyId,
    Jwt,
    PrivateKey,
}

/// Each text that is searched for, and the shape that it is a part of.
const SHAPES: &[(&str, Shape)] = &[
    ("PRIVATE KEY-----", Shape::PrivateKey),
    ("PRIVATE KEY BLOCK-----", Shape::PrivateKey),
    ("eyJ", Shape::Jwt),
    // AWS's key ids and session tokens
    ("AKIA", Shape::AwsKeyId),
    ("ASIA", Shape::AwsKeyId),
    ("IQoJb3JpZ2lu", Shape::Base64),
    ("FwoGZXIvYXdz", Shape::Base64),
    ("FQoGZXIvYXdz", Shape::Base64),
    // Google
    ("AIza", Shape::Prefixed(30)),
    ("ya29.", Shape::Prefixed(20)),
    ("GOCSPX-", Shape::Prefixed(20)),
    // GitHub and GitLab
    ("ghp_", Shape::Prefixed(20)),
    ("gho_", Shape::Prefixed(20)),
    ("ghr_", Shape::Prefixed(20)),
    ("ghs_", Shape::Prefixed(20)),
    ("ghu_", Shape::Prefixed(20)),
    ("github_pat_", Shape::Prefixed(20)),
    ("glpat-", Shape::Prefixed(20)),
    // Slack
    ("xoxa-", Shape::Prefixed(10)),
    ("xoxb-", Shape::Prefixed(10)),
    ("xoxp-", Shape::Prefixed(10)),
    ("xoxr-", Shape::Prefixed(10)),
    ("xoxs-", Shape::Prefixed(10)),
    ("xapp-1-", Shape::Prefixed(10)),
    ("hooks.slack.com/services/", Shape::Path),
    // Stripe
    ("sk_live_", Shape::Prefixed(16)),
    ("sk_test_", Shape::Prefixed(16)),
    ("rk_live_", Shape::Prefixed(16)),
    // OpenAI, Anthropic and Hugging Face
    ("sk-", Shape::ShortPrefixed),
    ("sk-proj-", Shape::Prefixed(20)),
    ("sk-ant-", Shape::Prefixed(20)),
    ("hf_", Shape::ShortPrefixed),
    // howdah's own named tokens
    ("howdah_", Shape::ShortPrefixed),
    // Databricks, Vault, SendGrid, npm, PyPI and Docker Hub
    ("dapi", Shape::ShortPrefixed),
    ("hvs.", Shape::Prefixed(24)),
    ("SG.", Shape::Prefixed(60)),
    ("npm_", Shape::ShortPrefixed),
    ("pypi-AgE", Shape::Prefixed(20)),
    ("dckr_pat_", Shape::Prefixed(20)),
];

static SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| searcher(SHAPES.iter().map(|(text, _)| *text), false));

/// Adds the ranges of the tokens and keys that have a known form to `secrets`.
pub(super) fn find_by_shape(text: &[u8], secrets: &mut Vec<Range<usize>>) {
    let mut at = 0;
    while let Some(found) = SEARCHER.find(Input::new(text).range(at..)) {
        let secret = match SHAPES[found.pattern().as_usize()].1 {
            Shape::PrivateKey => private_key(text, at, found.range()),
            _ if byte_before(text, found.start()).is_ascii_alphanumeric() => None,
            shape => token(text, found.range(), shape),
        };
        at = found.end();
        if let Some(secret) = secret {
            at = at.max(secret.end);
            secrets.push(secret);
        }
    }
}

/// Whether `value` looks like random bytes in Base64, and unlike a name, a path, a UUID or a checksum.
pub(super) fn looks_generated(value: &[u8]) -> bool {
    if value.len() < MIN_GENERATED_LEN || !value.iter().all(|byte| is_base64_byte(*byte)) {
        return false;
    }
    // Of random characters, two in five are capitals and as many are small. Words have far fewer of one or the other.
    let is_common = |class: fn(&u8) -> bool| value.iter().filter(|byte| class(byte)).count() * 5 >= value.len();
    let separators = value.iter().filter(|byte| b"_-/".contains(byte)).count();
    is_common(u8::is_ascii_uppercase)
        && is_common(u8::is_ascii_lowercase)
        && value.iter().any(u8::is_ascii_digit)
        && separators * 8 <= value.len()
}

/// Returns the token that begins with `prefix`, if what follows has the right shape.
fn token(text: &[u8], prefix: Range<usize>, shape: Shape) -> Option<Range<usize>> {
    // The test looks only a short way ahead, so that a long run of prefixes costs no more than other text.
    let near = within(text, prefix.end, 512);
    let len_of = |allowed: fn(u8) -> bool| skip(near, prefix.end, allowed) - prefix.end;
    let whole = |allowed: fn(u8) -> bool| {
        let end = skip_back(text, skip(text, prefix.end, allowed), |byte| byte == b'.');
        prefix.start..end
    };
    match shape {
        Shape::Prefixed(min_len) => (len_of(is_name_byte) >= min_len).then(|| whole(is_name_byte)),
        Shape::ShortPrefixed => (len_of(|byte| byte.is_ascii_alphanumeric()) >= 30).then(|| whole(is_name_byte)),
        Shape::Base64 => Some(whole(is_base64_byte)),
        Shape::Path => Some(prefix.end..whole(is_base64_byte).end),
        Shape::AwsKeyId => aws_keys(text, prefix.start),
        Shape::Jwt => {
            // The header, the claims and the signature have full stops between them.
            let header_end = skip(near, prefix.end, |byte| is_word_byte(byte) || byte == b'-' || byte == b'=');
            let has_more = byte_at(near, header_end) == b'.' && is_name_byte(byte_at(near, header_end + 1));
            let is_long = header_end == near.len() && header_end - prefix.end >= 512;
            (header_end - prefix.end >= 8 && has_more || is_long)
                .then(|| whole(|byte| is_name_byte(byte) || byte == b'='))
        }
        Shape::PrivateKey => None,
    }
}

/// Returns a key id, with the secret key that often stands directly after it.
fn aws_keys(text: &[u8], start: usize) -> Option<Range<usize>> {
    let id = &text[start..skip(within(text, start, AWS_KEY_ID_LEN + 1), start, |byte| byte.is_ascii_alphanumeric())];
    if id.len() != AWS_KEY_ID_LEN || id.iter().any(u8::is_ascii_lowercase) {
        return None;
    }
    let id_end = start + AWS_KEY_ID_LEN;
    let key = skip(within(text, id_end, 4), id_end, |byte| b" \t,:'\"".contains(&byte));
    let is_in_key = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/';
    let key_end = skip(within(text, key, AWS_SECRET_KEY_LEN + 1), key, is_in_key);
    Some(start..if key > id_end && key_end - key == AWS_SECRET_KEY_LEN { key_end } else { id_end })
}

/// Returns the body of a key in PEM's form. `label` is the end of its first or its last line, and the text before
/// `searched_from` has been dealt with. A text that was cut has only one of these lines.
fn private_key(text: &[u8], searched_from: usize, label: Range<usize>) -> Option<Range<usize>> {
    let words = skip_back(text, label.start, |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b' ');
    let body = if rest(text, words).starts_with(b"BEGIN") {
        let near = rest(within(text, label.end, MAX_KEY_LEN), label.end);
        let end_line = memchr::memmem::find(near, b"-----").filter(|at| near[*at..].starts_with(b"-----END"));
        label.end..end_line.map_or_else(|| key_lines_end(text, label.end), |len| label.end + len)
    } else if rest(text, words).starts_with(b"END") {
        let end = skip_back(text, words, |byte| byte == b'-').max(searched_from);
        searched_from + key_lines_start(&text[searched_from..end])..end
    } else {
        return None;
    };
    let start = skip(text, body.start, |byte| byte.is_ascii_whitespace());
    Some(start..skip_back(text, body.end, |byte| byte.is_ascii_whitespace()))
}

/// Returns the end of the lines of a key that begin at `start`.
fn key_lines_end(text: &[u8], start: usize) -> usize {
    let mut end = start;
    while end < text.len() {
        let line = skip(text, end, is_line_break);
        let line_end = line_end(within(text, line, MAX_KEY_LEN), line);
        if !is_key_line(&text[line..line_end]) {
            // The line on which the key was cut may go on with other text.
            let word = skip(text, line, |byte| byte == b' ');
            let word_end = skip(text, word, is_base64_byte);
            return if word_end - word >= MIN_GENERATED_LEN { word_end } else { end };
        }
        end = line_end;
    }
    end
}

/// Returns the start of the lines of a key with which `text` ends.
fn key_lines_start(text: &[u8]) -> usize {
    let lines = text.rsplit(|byte| *byte == b'\n').take_while(|line| is_key_line(line));
    text.len().saturating_sub(lines.map(|line| line.len() + 1).sum())
}

/// Whether `line` can belong to the body of a key. A logger may have put its prefix before each line, and an
/// encrypted key begins with headers.
fn is_key_line(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    let last_word = &line[skip_back(line, line.len(), is_base64_byte)..];
    let is_header =
        ["Proc-Type:", "DEK-Info:", "Version:", "Comment:"].iter().any(|name| line.starts_with(name.as_bytes()));
    let is_label = memchr::memmem::find(line, b"-----").is_some();
    !is_label && (is_header || last_word.len() == line.len() || last_word.len() >= 2 * MIN_GENERATED_LEN)
}
