//! Finds where a value ends, once its start is known.
//!
//! A password may hold any character, so punctuation ends a value only where the text around it shows that something
//! else begins.

use std::ops::Range;

use super::scan::{
    MASK, byte_at, byte_before, is_blank, is_line_break, is_name_byte, is_quote, line_end, rest, skip, skip_back,
    within,
};

/// How far a closing bracket, or the next item of a list, is looked for.
const MAX_ITEM_LEN: usize = 256;
/// How far the end of an object or an array is looked for.
const MAX_OBJECT_LEN: usize = 4096;

/// How far a value without quotes or brackets reaches.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// The value ends at the next space, or at the next `name=` of an address.
    Word,
    /// The value is an argument on a command line, so `&`, `;` and `,` do not end it, and the next space does.
    Argument,
    /// The value may hold spaces, and ends at the next item of a list or at the list's end. The byte is the one before
    /// the item's name, which tells what separates the items.
    Item(u8),
    /// The value takes the rest of the line.
    Line,
}

/// Returns the value that begins at `start`, without its quotes or brackets.
pub(super) fn at(text: &[u8], start: usize, reach: Reach) -> Range<usize> {
    let first = byte_at(text, start);
    let after_backslashes = skip(text, start, |byte| byte == b'\\');
    if rest(text, start).starts_with(MASK.as_bytes()) {
        return start..start + MASK.len();
    }
    if is_quote(first) {
        return quoted(text, start);
    }
    // The value is in escaped quotes. It is found once that layer of escapes is undone.
    if first == b'\\' && is_quote(byte_at(text, after_backslashes)) {
        return start..start;
    }
    // Python writes b'...' and u'...', and SQL writes N'...' and E'...'.
    if matches!(first, b'b' | b'u' | b'N' | b'E') && byte_at(text, start + 1) == b'\'' {
        return quoted(text, start + 1);
    }
    if let Some(inside) = bracketed(text, start) {
        return inside;
    }
    let end = match reach {
        Reach::Word => word_end(text, start, true),
        Reach::Argument => word_end(text, start, false),
        Reach::Item(opener) => item_end(text, start, opener).unwrap_or_else(|| word_end(text, start, true)),
        Reach::Line => rest_of_line_end(text, start),
    };
    start..end.max(start)
}

/// Returns what is inside the quotes that open at `start`. If they never close, the value ends with its line.
pub(super) fn quoted(text: &[u8], start: usize) -> Range<usize> {
    let quote = text[start];
    let is_empty = byte_at(text, start + 1) == quote && byte_at(text, start + 2) != quote;
    let mut end = start + 1;
    while !is_empty && !is_line_break(byte_at(text, end)) {
        let next = byte_at(text, end + 1);
        match text[end] {
            b'\\' if !is_line_break(next) => end += 2,
            // SQL doubles a quote to escape it.
            byte if byte == quote && next == quote => end += 2,
            // Programs that print a value in quotes often escape nothing.
            byte if byte == quote && is_after_value(next) => break,
            _ => end += 1,
        }
    }
    start + 1..end
}

/// Returns the lines after the line end at `end` that are indented further than `indent`, as those of a YAML block are.
pub(super) fn indented_block(text: &[u8], mut end: usize, indent: usize) -> Range<usize> {
    let start = skip(text, end, |byte| byte.is_ascii_whitespace());
    loop {
        let line = skip(text, end, is_line_break);
        if skip(text, line, is_blank) - line <= indent {
            return start.min(end)..end;
        }
        end = line_end(text, line);
    }
}

/// Returns what is inside the brackets that open at `start`, if they close where the value can end.
fn bracketed(text: &[u8], start: usize) -> Option<Range<usize>> {
    let opener = byte_at(text, start);
    let closer = closer_of(opener)?;
    let mut depth = 0;
    for (at, byte) in within(text, start, MAX_OBJECT_LEN).iter().enumerate().skip(start) {
        depth += i32::from(*byte == opener) - i32::from(*byte == closer);
        let next = byte_at(text, at + 1);
        // ODBC escapes a closing brace by doubling it.
        let is_doubled = closer == b'}' && next == closer && byte_at(text, at + 2).is_ascii_alphanumeric();
        if *byte == closer && depth <= 0 && is_after_value(next) && !is_doubled {
            return Some(start + 1..at);
        }
    }
    None
}

/// Finds the end of a value that holds no space.
fn word_end(text: &[u8], start: usize, may_be_in_a_list: bool) -> usize {
    let mut end = start;
    while !byte_at(text, end).is_ascii_whitespace() && !ends_enclosing_text(text, end) {
        if may_be_in_a_list && b"&;,".contains(&text[end]) && starts_a_pair(text, end + 1) {
            return end;
        }
        end += 1;
    }
    without_closing_punctuation(text, start, end)
}

/// Finds the end of an item in `Map(a -> b, c -> d)`, `{a=b, c=d}`, `(a=b)(c=d)`, `a=b;c=d` or `?a=b&c=d`.
fn item_end(text: &[u8], start: usize, opener: u8) -> Option<usize> {
    let delimiter = match opener {
        b';' => b';',
        b'?' | b'&' => b'&',
        _ => b',',
    };
    let mut depth = 0;
    for at in start..text.len().min(start + MAX_ITEM_LEN) {
        let next = byte_at(text, at + 1);
        match text[at] {
            byte if is_line_break(byte) => return None,
            // Another address begins, so the next `&` is not of this one.
            b':' if delimiter == b'&' && rest(text, at).starts_with(b"://") => return None,
            byte if byte == delimiter && starts_a_pair(text, skip(text, at + 1, is_blank)) => return Some(at),
            b';' if delimiter == b';' && (is_line_break(next) || is_quote(next)) => return Some(at),
            // A remark in brackets may follow the value. Its closing bracket does not end a list.
            b'(' | b'[' | b'{' if byte_before(text, at) == b' ' => depth += 1,
            b')' | b']' | b'}' if depth > 0 => depth -= 1,
            b')' | b']' | b'}' if delimiter == b',' && ends_a_list(text, at + 1) => return Some(at),
            _ => {}
        }
    }
    None
}

fn rest_of_line_end(text: &[u8], start: usize) -> usize {
    let is_end =
        |at: &usize| is_line_break(text[*at]) || ends_enclosing_text(text, *at) && is_last_quote(text, start, *at);
    let end = (start..text.len()).find(is_end).unwrap_or(text.len());
    skip_back(text, end, is_blank)
}

/// Whether the quote at `at` has no partner inside the value, as that of `Cookie: a="b"` has.
fn is_last_quote(text: &[u8], start: usize, at: usize) -> bool {
    let near = &text[start.max(at.saturating_sub(MAX_ITEM_LEN))..at];
    let partner = near.iter().rposition(|byte| *byte == text[at]);
    partner.is_none_or(|partner| byte_before(near, partner) != b'=')
}

/// Whether the quotes or the XML element that hold the name and the value end at `at`.
fn ends_enclosing_text(text: &[u8], at: usize) -> bool {
    let quote = skip(within(text, at, 8), at, |byte| byte == b'\\');
    let is_end_tag = rest(text, at).starts_with(b"</")
        && byte_at(text, skip(text, at + 2, |byte| is_name_byte(byte) || byte == b':')) == b'>';
    is_end_tag || is_quote(byte_at(text, quote)) && ends_a_list(text, quote + 1)
}

/// Whether the text at `at` is what follows a closing bracket or quote, and so not the rest of a password.
fn ends_a_list(text: &[u8], at: usize) -> bool {
    let end = skip(within(text, at, 16), at, |byte| b")]}>,.;:/\\".contains(&byte));
    let next = byte_at(text, end);
    let is_in_json = end > at && (is_quote(next) || next == b'{');
    next.is_ascii_whitespace() || is_in_json || next == b'(' && starts_a_pair(text, end + 1)
}

/// Whether a name and `=`, `->` or a colon begin at `at`.
pub(super) fn starts_a_pair(text: &[u8], at: usize) -> bool {
    let at = if rest(text, at).starts_with(b"amp;") { at + 4 } else { at };
    let at = at + usize::from(is_quote(byte_at(text, at)));
    let near = within(text, at, MAX_ITEM_LEN / 2);
    let mut end = skip(near, at, is_name_byte);
    // Connection strings have names such as `User ID`.
    if byte_at(near, end) == b' ' && byte_at(near, end + 1).is_ascii_uppercase() {
        end = skip(near, end + 1, is_name_byte);
    }
    let separators: [&[u8]; 6] = [b"=", b" = ", b" -> ", b": ", b"\":", b"':"];
    let has_separator = separators.iter().any(|separator| rest(near, end).starts_with(separator));
    end > at + 1 && byte_at(near, at).is_ascii_alphabetic() && has_separator
}

/// Returns the end of the value without the punctuation that ends a sentence or a list. A closing bracket stays if the
/// value itself has opened it.
fn without_closing_punctuation(text: &[u8], start: usize, end: usize) -> usize {
    let kept = skip_back(text, end, |byte| b")]},;.".contains(&byte)).max(start);
    let closes_its_own = text[start..kept].iter().any(|byte| closer_of(*byte) == Some(byte_at(text, kept)));
    kept + usize::from(kept < end && closes_its_own)
}

/// Whether `byte` can follow the closing quote or bracket of a value.
fn is_after_value(byte: u8) -> bool {
    byte.is_ascii_whitespace() || is_quote(byte) || b",;:.)]}>&/\\<@".contains(&byte)
}

fn closer_of(opener: u8) -> Option<u8> {
    match opener {
        b'(' => Some(b')'),
        b'[' => Some(b']'),
        b'{' => Some(b'}'),
        _ => None,
    }
}
