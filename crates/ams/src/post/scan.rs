//! The quick way through a body as senders really write it: one pass, and no allocation.
//!
//! It gives up at anything else, such as an escape or an entry that is wrong. The JSON library then reads the body.

use series::{Point, SeriesHeader};

use super::entry::{self, Entry};

/// With no more digits than this, a decimal is one exact division of two doubles.
const EXACT_DIGITS: usize = 15;
const POWERS_OF_TEN: [f64; EXACT_DIGITS + 1] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
const EACH_BYTE: u64 = u64::from_le_bytes([1; 8]);

struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

/// Hands each entry to `take`. After `None`, what it has handed over is void.
pub(super) fn entries<'a>(text: &'a str, mut take: impl FnMut(&mut Entry<'a>)) -> Option<()> {
    let (mut scanner, mut entry) = (Scanner { text, at: 0 }, Entry::default());
    scanner.expect(b'{')?;
    (scanner.key()? == "metrics").then_some(())?;
    scanner.list(*b"[]", |scanner| scanner.entry(&mut entry).map(|()| take(&mut entry)))?;
    scanner.expect(b'}')?;
    scanner.peek().is_none().then_some(())
}

impl<'a> Scanner<'a> {
    fn entry(&mut self, entry: &mut Entry<'a>) -> Option<()> {
        (entry.heading, entry.empty_values) = (SeriesHeader::default(), 0);
        entry.points.clear();
        let mut seen = 0_u8;
        self.list(*b"{}", |scanner| {
            let (field, read) = match scanner.key()? {
                "metricname" => (0, scanner.name(&mut entry.heading.name)),
                "appid" => (1, scanner.name(&mut entry.heading.app)),
                "hostname" => (2, scanner.name(&mut entry.heading.host)),
                "instanceid" => (3, scanner.name(&mut entry.heading.instance)),
                "type" => (4, scanner.name(&mut entry.heading.kind)),
                "units" => (5, scanner.name(&mut entry.heading.units)),
                "metrics" => (6, scanner.list(*b"{}", |scanner| scanner.point(entry))),
                "metadata" => (7, scanner.hints(&mut entry.heading)),
                _ => return scanner.plain_value().map(drop),
            };
            let is_first = seen & 1 << field == 0;
            seen |= 1 << field;
            read.filter(|()| is_first)
        })
    }

    fn name(&mut self, name: &mut &'a str) -> Option<()> {
        *name = if self.peek()? == b'"' { self.string()? } else { (self.plain_value()? == "null").then_some("")? };
        Some(())
    }

    fn hints(&mut self, heading: &mut SeriesHeader) -> Option<()> {
        let mut hint = None;
        self.list(*b"{}", |scanner| {
            let (key, value) = (scanner.key()?, scanner.plain_value()?);
            (key != "skipAggregation" || hint.replace(value).is_none()).then_some(())
        })?;
        heading.skips_aggregation = hint.is_some_and(entry::is_true);
        Some(())
    }

    #[inline]
    fn point(&mut self, entry: &mut Entry) -> Option<()> {
        self.expect(b'"')?;
        let (len, time_ms) = self.digits(0);
        ((1..=EXACT_DIGITS).contains(&len) && self.eat(b'"')).then_some(())?;
        self.expect(b':')?;
        let value = if let b'-' | b'0'..=b'9' = self.peek()? {
            self.number().map(|value| Some(value).filter(|value| value.is_finite()))?
        } else {
            entry::value(self.plain_value()?).ok()?
        };
        match value {
            Some(value) => entry.points.push(Point { time_ms: time_ms.cast_signed(), value }),
            None => entry.empty_values += 1,
        }
        Some(())
    }

    /// Calls `member` for each member between the two brackets.
    #[inline]
    fn list(&mut self, [open, close]: [u8; 2], mut member: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.expect(open)?;
        if self.peek()? != close {
            member(self)?;
            while self.expect(b',').is_some() {
                member(self)?;
            }
        }
        self.expect(close)
    }

    #[inline]
    fn key(&mut self) -> Option<&'a str> {
        self.string().filter(|_| self.expect(b':').is_some())
    }

    /// The text of a value that is no list or object.
    fn plain_value(&mut self) -> Option<&'a str> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'"' => _ = self.string()?,
            b'-' | b'0'..=b'9' => _ = self.number()?,
            _ => self.at += ["null", "true", "false"].iter().find(|word| self.text[start..].starts_with(**word))?.len(),
        }
        Some(&self.text[start..self.at])
    }

    /// Looks at eight bytes at a time for a quote, a backslash or a control character.
    #[inline]
    fn string(&mut self) -> Option<&'a str> {
        self.expect(b'"')?;
        let start = self.at;
        while let Some(bytes) = self.text.as_bytes()[self.at..].first_chunk() {
            let is_below = |word: u64, bound: u64| word.wrapping_sub(EACH_BYTE * bound) & !word & EACH_BYTE << 7;
            let word = u64::from_le_bytes(*bytes);
            let (quotes, backslashes) = (word ^ (EACH_BYTE * u64::from(b'"')), word ^ (EACH_BYTE * u64::from(b'\\')));
            let found = is_below(word, 0x20) | is_below(quotes, 1) | is_below(backslashes, 1);
            if found != 0 {
                self.at += found.trailing_zeros() as usize / 8;
                break;
            }
            self.at += 8;
        }
        while self.byte().is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)) {
            self.at += 1;
        }
        self.eat(b'"').then(|| &self.text[start..self.at - 1])
    }

    #[inline]
    fn number(&mut self) -> Option<f64> {
        let (start, is_negative) = (self.at, self.eat(b'-'));
        let (starts_with_zero, (whole_len, mut digits), mut fraction_len) = (self.byte()? == b'0', self.digits(0), 0);
        (whole_len == 1 || whole_len > 1 && !starts_with_zero).then_some(())?;
        if self.eat(b'.') {
            (fraction_len, digits) = Some(self.digits(digits)).filter(|(len, _)| *len > 0)?;
        }
        if self.eat(b'E') || self.eat(b'e') {
            _ = self.eat(b'-') || self.eat(b'+');
            self.digits(0);
        } else if whole_len + fraction_len <= EXACT_DIGITS {
            let size = digits as f64 / POWERS_OF_TEN[fraction_len];
            return Some(if is_negative { -size } else { size });
        }
        self.text[start..self.at].parse().ok()
    }

    /// How many follow, and `number` with them added at its end.
    #[inline]
    fn digits(&mut self, mut number: u64) -> (usize, u64) {
        let start = self.at;
        while let Some(digit @ b'0'..=b'9') = self.byte() {
            number = number.wrapping_mul(10).wrapping_add((digit - b'0').into());
            self.at += 1;
        }
        (self.at - start, number)
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.eat(byte) || self.peek().is_some() && self.eat(byte)).then_some(())
    }

    /// The next byte that is no space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        while let b' ' | b'\t' | b'\r' | b'\n' = self.byte()? {
            self.at += 1;
        }
        self.byte()
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let is_there = self.byte() == Some(byte);
        if is_there {
            self.at += 1;
        }
        is_there
    }

    #[inline]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NUMBER: &str = r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?([eE][-+]?[0-9]{1,3})?";

    /// As text, so that the sign of a zero counts.
    fn scanned(body: &str) -> Option<Vec<String>> {
        let mut all = Vec::new();
        entries(body, |entry| all.push(format!("{entry:?}"))).map(|()| all)
    }

    fn parsed(body: &str) -> Option<Vec<String>> {
        let mut all = Vec::new();
        entry::parse_each(body.as_bytes(), |entry| all.push(format!("{:?}", entry.ok().map(|entry| &*entry)))).ok()?;
        all.iter().map(|text| Some(text.strip_prefix("Some(")?.strip_suffix(')')?.to_owned())).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(3000))]

        #[test]
        fn the_quick_way_finds_what_the_library_finds_or_gives_up(
            (name, numbers, space) in (r#"[^~"\\\x00-\x1f]{0,20}"#, prop::array::uniform2(NUMBER), r"[ \r\n]?"),
            (at, damage) in (any::<prop::sample::Index>(), r#"[-+.0e"\\,:{}\[\] \x01é]?"#),
        ) {
            let [first, second] = numbers;
            let entry = format!(
                r#"{{"timestamp":{first},"metadata":{{"skipAggregation":"true"}},"metricname":~"{name}",~"units":null,~
                "metrics":{{"17"~:~{first}~,"1800000000000":{second},"3":"{second}","4":null}},"appid":"a"}}"#
            );
            let body = format!(r#"~{{"metrics":~[{entry},~{{}}]~}}~"#).replace('~', &space);
            prop_assert!(scanned(&body).is_some() && scanned(&body) == parsed(&body));

            let mut characters: Vec<char> = body.chars().collect();
            let at = at.index(characters.len());
            characters.splice(at..=at, damage.chars());
            let damaged = String::from_iter(characters);
            prop_assert!(scanned(&damaged).is_none_or(|found| Some(found) == parsed(&damaged)), "{damaged}");
        }
    }
}
