//! Undoes one layer of backslash escapes, percent-encoding and XML entities, so that the other rules need to know
//! only the plain form of each notation.

use std::ops::Range;

const ENTITIES: [(&str, u8); 5] =
    [("&quot;", b'"'), ("&apos;", b'\''), ("&amp;", b'&'), ("&lt;", b'<'), ("&gt;", b'>')];

/// A text with one layer of escapes undone.
pub(super) struct Unescaped {
    pub text: Vec<u8>,
    /// For the end of each escape, its position in `text` and its position in the original.
    escape_ends: Vec<(usize, usize)>,
}

impl Unescaped {
    /// Returns `None` if `original` has no escapes.
    pub fn of(original: &[u8]) -> Option<Self> {
        let mut text = Vec::new();
        let mut escape_ends = Vec::new();
        let mut copied_until = 0;
        let mut follows_percent = false;
        for at in memchr::memchr3_iter(b'\\', b'%', b'&', original) {
            if at < copied_until {
                continue;
            }
            let Some((byte, len)) = escape(&original[at..]) else { continue };
            copy(&original[copied_until..at], follows_percent, &mut text);
            text.push(byte);
            copied_until = at + len;
            escape_ends.push((text.len(), copied_until));
            follows_percent = original[at] == b'%';
        }
        if escape_ends.is_empty() {
            return None;
        }
        copy(&original[copied_until..], follows_percent, &mut text);
        Some(Self { text, escape_ends })
    }

    /// Returns the bytes of the original that stand for `range` of the unescaped text.
    pub fn original_range(&self, range: Range<usize>) -> Range<usize> {
        self.original_position(range.start)..self.original_position(range.end)
    }

    fn original_position(&self, position: usize) -> usize {
        let escapes_before = self.escape_ends.partition_point(|(end, _)| *end <= position);
        self.escape_ends[..escapes_before].last().map_or(position, |(end, original_end)| original_end + position - end)
    }
}

/// Copies bytes that hold no escape. In the word of a percent escape, a plus stands for a space.
fn copy(plain: &[u8], follows_percent: bool, text: &mut Vec<u8>) {
    let start = text.len();
    text.extend_from_slice(plain);
    if follows_percent {
        let word = text[start..].iter_mut().take_while(|byte| !byte.is_ascii_whitespace());
        word.filter(|byte| **byte == b'+').for_each(|byte| *byte = b' ');
    }
}

/// Returns the byte that the escape at the start of `text` stands for, and the escape's length.
fn escape(text: &[u8]) -> Option<(u8, usize)> {
    match text {
        [b'\\', b'n', ..] => Some((b'\n', 2)),
        [b'\\', b'r', ..] => Some((b'\r', 2)),
        [b'\\', b't', ..] => Some((b'\t', 2)),
        [b'\\', b'u', digits @ ..] => Some((number(digits.get(..4)?, 16)?, 6)),
        [b'\\', b'x', digits @ ..] => Some((number(digits.get(..2)?, 16)?, 4)),
        [b'\\', byte @ (b'\\' | b'"' | b'\'' | b'/' | b'=' | b':'), ..] => Some((*byte, 2)),
        [b'%', digits @ ..] => Some((number(digits.get(..2)?, 16)?, 3)),
        [b'&', b'#', reference @ ..] => {
            let len = reference.iter().take(5).position(|byte| *byte == b';')?;
            let byte = match &reference[..len] {
                [b'x' | b'X', digits @ ..] => number(digits, 16),
                digits => number(digits, 10),
            };
            Some((byte?, len + 3))
        }
        _ => {
            let (entity, byte) = ENTITIES.iter().find(|(entity, _)| text.starts_with(entity.as_bytes()))?;
            Some((*byte, entity.len()))
        }
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}
