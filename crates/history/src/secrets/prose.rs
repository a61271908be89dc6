//! Tells a sentence or a schema that mentions a password from text that gives one.

use super::scan::{byte_at, byte_before, is_name_byte, is_one_of, is_quote, skip, skip_back, word_at, word_before};

/// Words with which a sentence goes on after "password:" or "--token". Nobody's secret is one of them.
const COMMON_WORDS: &[&str] = &[
    "a",
    "access",
    "an",
    "and",
    "are",
    "argument",
    "as",
    "at",
    "authentication",
    "but",
    "can",
    "cannot",
    "connection",
    "could",
    "does",
    "empty",
    "error",
    "expected",
    "expired",
    "failed",
    "file",
    "flag",
    "for",
    "from",
    "has",
    "if",
    "in",
    "invalid",
    "is",
    "it",
    "kind",
    "may",
    "missing",
    "must",
    "needs",
    "no",
    "not",
    "of",
    "on",
    "option",
    "or",
    "permission",
    "please",
    "required",
    "requires",
    "should",
    "that",
    "the",
    "this",
    "to",
    "too",
    "unable",
    "unknown",
    "user",
    "value",
    "was",
    "when",
    "will",
    "with",
    "you",
    "your",
];
/// After one of these, a name is the subject of a complaint: "failed to read password: disk error".
const COMPLAINTS: &[&str] = &[
    "bad",
    "cancel",
    "column",
    "decrypt",
    "expired",
    "fetch",
    "field",
    "find",
    "get",
    "incorrect",
    "invalid",
    "load",
    "missing",
    "no",
    "obtain",
    "parse",
    "read",
    "refresh",
    "renew",
    "resolve",
    "retrieve",
    "the",
    "wrong",
];
/// After one of these, "token" is a piece of a parser's input.
const PARSERS_WORDS: &[&str] =
    &["current", "expected", "illegal", "near", "next", "offending", "unexpected", "unknown", "unrecognized"];
/// The types of SQL, Spark, Scala and Python.
const TYPES: &[&str] = &[
    "array",
    "bigint",
    "binary",
    "bool",
    "boolean",
    "bytes",
    "char",
    "chararray",
    "date",
    "decimal",
    "double",
    "float",
    "int",
    "int32",
    "int64",
    "integer",
    "long",
    "map",
    "nvarchar",
    "object",
    "option",
    "optional",
    "smallint",
    "str",
    "string",
    "stringtype",
    "struct",
    "text",
    "timestamp",
    "tinyint",
    "utf8",
    "uuid",
    "varbinary",
    "varchar",
    "varchar2",
    "void",
];

/// Whether the text at `at` is the type of a column, as in `password:string` or `token: varchar(20)`.
pub(super) fn is_type(text: &[u8], at: usize) -> bool {
    let word = word_at(text, at);
    is_one_of(word, TYPES) && b" \t\r\n,;<>()[]}\"'\\".contains(&byte_at(text, at + word.len()))
}

/// Whether a sentence goes on at `at`, to judge by its next word alone.
pub(super) fn continues_sentence(text: &[u8], at: usize) -> bool {
    is_one_of(word_at(text, at), COMMON_WORDS) && starts_with_words(text, at)
}

/// Whether the text at `at` begins with a plain word that more text follows.
pub(super) fn starts_with_words(text: &[u8], at: usize) -> bool {
    let word = word_at(text, at);
    let is_plain =
        matches!(word, [first, rest @ ..] if first.is_ascii_alphabetic() && rest.iter().all(u8::is_ascii_lowercase));
    let end = at + word.len();
    let is_followed =
        byte_at(text, end) == b' ' || b":,".contains(&byte_at(text, end)) && byte_at(text, end + 1) == b' ';
    is_plain && is_followed
}

/// Whether the text at `at` is the name of an exception, as the cause of a failure often is.
pub(super) fn is_exception(text: &[u8], at: usize) -> bool {
    let name = name_at(text, at);
    name.ends_with(b"Exception") || name.ends_with(b"Error")
}

/// Returns the name that begins at `at`, without the full stop that may end its sentence.
pub(super) fn name_at(text: &[u8], at: usize) -> &[u8] {
    let name = &text[at.min(text.len())..skip(text, at, is_name_byte)];
    name.strip_suffix(b".").unwrap_or(name)
}

/// Whether the name at `name_start` follows a word such as "invalid".
pub(super) fn follows_complaint(text: &[u8], name_start: usize) -> bool {
    let start = skip_back(text, name_start, is_quote);
    is_one_of(word_before(text, start), COMPLAINTS)
}

/// Whether a parser speaks of its input, as in "Unexpected token: }".
pub(super) fn is_parsers_token(text: &[u8], name_start: usize) -> bool {
    word_at(text, name_start).eq_ignore_ascii_case(b"token") && is_one_of(word_before(text, name_start), PARSERS_WORDS)
}

/// Whether the name at `name_start` follows another word, so that it may be in a sentence.
pub(super) fn follows_a_word(text: &[u8], name_start: usize) -> bool {
    let start = skip_back(text, name_start, is_quote);
    byte_before(text, start) == b' ' && byte_before(text, start - 1).is_ascii_alphabetic()
}
