//! Finds the name of a secret in free text, and then its value in each notation that logs use for such a pair.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input};

use super::names::{NameKind, STEMS};
use super::prose;
use super::scan::{
    byte_at, byte_before, is_base64_byte, is_blank, is_line_break, is_name_byte, is_one_of, is_quote, is_word_byte,
    line_end, rest, searcher, skip, skip_back, within, word_at, word_before,
};
use super::shapes::looks_generated;
use super::values::{self, Reach};

/// Of a longer name, only this many bytes at its end are looked at.
const MAX_NAME_LEN: usize = 200;
/// How much markup may lie between a name and the word `value`.
const MAX_MARKUP_LEN: usize = 120;
/// How far the end of an XML element or of a tuple is looked for.
const MAX_ELEMENT_LEN: usize = 8192;
/// The schemes of an `Authorization` header whose credentials are one word.
const SCHEMES: [&str; 6] = ["basic", "bearer", "negotiate", "ntlm", "token", "apikey"];
/// The methods of a data frame whose arguments name columns.
const COLUMN_METHODS: &[&str] =
    &["drop", "groupBy", "orderBy", "partitionBy", "select", "sort", "toDF", "withColumnRenamed"];

static STEM_SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| searcher(STEMS.iter().copied(), true));

/// The name of a secret, at its place in a text.
struct Name<'a> {
    text: &'a [u8],
    start: usize,
    end: usize,
    kind: NameKind,
}

/// Adds the ranges of each value that follows the name of a secret to `secrets`.
pub(super) fn find_by_name(text: &[u8], secrets: &mut Vec<Range<usize>>) {
    let mut at = 0;
    while let Some(stem) = STEM_SEARCHER.find(Input::new(text).range(at..)) {
        let start = at + skip_back(&text[at..], stem.start() - at, is_name_byte);
        at = skip(text, stem.end(), is_name_byte);
        // A full stop or the dash of `->` is no part of the name.
        let end = skip_back(text, at, |byte| matches!(byte, b'.' | b'-'));
        let start = start.max(end.saturating_sub(MAX_NAME_LEN));
        let secret = after_keyword(text, start..end).or_else(|| Name::at(text, start, end)?.secret());
        if let Some(secret) = secret {
            at = at.max(secret.end);
            secrets.push(secret);
        }
    }
}

/// Finds the secret in `Bearer x`, `IDENTIFIED BY x` and `IDENTIFIED WITH plugin BY x`.
fn after_keyword(text: &[u8], keyword: Range<usize>) -> Option<Range<usize>> {
    let next_word = |at: usize| skip(text, at + word_at(text, at).len(), is_blank);
    let mut start = skip(text, keyword.end, is_blank);
    if text[keyword.clone()].eq_ignore_ascii_case(b"bearer") && start > keyword.end {
        let is_challenge = is_one_of(prose::name_at(text, start), &["realm", "error", "token", "tokens"]);
        let is_prose = is_challenge || !is_base64_byte(byte_at(text, start)) || prose::starts_with_words(text, start);
        return (!is_prose).then(|| values::at(text, start, Reach::Word));
    }
    // In lowercase these are everyday words, so they count only before a quote.
    let is_sql = &text[keyword.clone()] == b"IDENTIFIED";
    if !text[keyword].eq_ignore_ascii_case(b"identified") {
        return None;
    }
    if is_one_of(word_at(text, start), &["with"]) {
        start = next_word(next_word(start));
    }
    if !is_one_of(word_at(text, start), &["by"]) {
        return None;
    }
    start = next_word(start);
    if is_one_of(word_at(text, start), &["password", "values"]) {
        start = next_word(start);
    }
    (is_sql || is_quote(byte_at(text, start))).then(|| values::at(text, start, Reach::Argument))
}

impl<'a> Name<'a> {
    /// Returns `None` unless the name at `start..end` is that of a secret.
    fn at(text: &'a [u8], mut start: usize, end: usize) -> Option<Self> {
        // People write "API key" as two words.
        let with_word_before = start - word_before(text, start).len().min(MAX_NAME_LEN) - usize::from(start > 0);
        if text[start..end].eq_ignore_ascii_case(b"key")
            && !word_before(text, start).is_empty()
            && NameKind::of(&text[with_word_before..end]).is_some_and(|kind| kind != NameKind::Ambiguous)
        {
            start = with_word_before;
        }
        Some(Self { text, start, end, kind: NameKind::of(&text[start..end])? })
    }

    /// Tries each notation in turn, and returns the value if it is a secret.
    fn secret(&self) -> Option<Range<usize>> {
        // The shell reads a variable here, and does not set it.
        if self.byte_before() == b'$' && byte_at(self.text, self.end) == b':'
            || prose::is_parsers_token(self.text, self.start)
        {
            return None;
        }
        if self.kind == NameKind::Ambiguous {
            return self.generated_value();
        }
        let value = self
            .in_xml_element()
            .or_else(|| self.in_xml_entry())
            .or_else(|| self.in_value_field())
            .or_else(|| self.assigned())
            .or_else(|| self.after_option())
            .or_else(|| self.in_tuple())
            .or_else(|| self.after_space())?;
        self.kind.is_secret(self.name(), &self.text[value.clone()]).then_some(value)
    }

    /// Finds the value of `maps.key=Zm9vYmFy...`, where only its form tells that it is a secret.
    fn generated_value(&self) -> Option<Range<usize>> {
        let near = within(self.text, self.end, 8);
        let start = skip(near, self.end, |byte| is_quote(byte) || is_blank(byte) || b"=:->".contains(&byte));
        if !self.text[self.end..start].iter().any(|byte| b"=:>".contains(byte)) {
            return None;
        }
        let value = start..skip(self.text, start, |byte| is_base64_byte(byte) && byte != b'=');
        let padded = start..skip(self.text, value.end, |byte| byte == b'=');
        looks_generated(&self.text[value]).then_some(padded)
    }

    /// Finds the value of `<password>x</password>`.
    fn in_xml_element(&self) -> Option<Range<usize>> {
        if !b"<:".contains(&self.byte_before()) {
            return None;
        }
        let near = within(self.text, self.end, MAX_MARKUP_LEN);
        let tag_end = skip(near, self.end, |byte| byte != b'>' && byte != b'<');
        if !b" >".contains(&byte_at(near, self.end)) || byte_at(near, tag_end) != b'>' {
            return None;
        }
        let start = tag_end + 1;
        let next_name =
            start + memchr::memmem::find(rest(within(self.text, start, MAX_ELEMENT_LEN), start), self.name())?;
        let prefix = skip_back(self.text, next_name, |byte| is_name_byte(byte) || byte == b':');
        self.text[..prefix].ends_with(b"</").then(|| start..prefix - 2)
    }

    /// Finds the value of `<entry key="password">x</entry>`, and that of a Hadoop property whose description comes
    /// first.
    fn in_xml_entry(&self) -> Option<Range<usize>> {
        let after_name = rest(within(self.text, self.end, MAX_ELEMENT_LEN), self.end);
        let find =
            |wanted: &str, from: usize| Some(from + memchr::memmem::find(&after_name[from..], wanted.as_bytes())?);
        let start = if after_name.starts_with(b"\">") && self.text[..self.start].ends_with(b"=\"") {
            // An element that holds further elements has its value in one of them.
            Some(2).filter(|start| {
                byte_at(after_name, skip(after_name, *start, |byte| byte.is_ascii_whitespace())) != b'<'
            })?
        } else if after_name.strip_prefix(b"</name>")?.trim_ascii_start().starts_with(b"<description>") {
            let property_end = find("</property>", 0).unwrap_or(after_name.len());
            find("<value>", 0).filter(|value| *value < property_end)? + "<value>".len()
        } else {
            return None;
        };
        Some(self.end + start..self.end + find("</", start)?)
    }

    /// Finds the value where the name is itself the value of a field, as in Hadoop's
    /// `<name>a.password</name><value>x</value>` or Kubernetes' `{"name": "PASSWORD", "value": "x"}`.
    fn in_value_field(&self) -> Option<Range<usize>> {
        let near = within(self.text, self.end, MAX_MARKUP_LEN);
        let is_markup = |byte: u8| byte.is_ascii_whitespace() || is_quote(byte) || b",</>".contains(&byte);
        let mut field = skip(near, self.end, is_markup);
        if self.text[..field].ends_with(b"</") {
            field = skip(near, field + word_at(near, field).len(), is_markup);
        }
        if field == self.end || !word_at(near, field).to_ascii_lowercase().ends_with(b"value") {
            return None;
        }
        let separator = skip(near, field + word_at(near, field).len(), |byte| is_quote(byte) || is_blank(byte));
        let start = skip(self.text, separator + 1, is_blank);
        let is_a_field_itself =
            self.text[self.start.saturating_sub(4)..self.start].iter().any(|byte| b"=:>".contains(byte));
        match byte_at(near, separator) {
            b'>' => {
                let element = rest(within(self.text, start, MAX_ELEMENT_LEN), start);
                let len = memchr::memmem::find(element, b"</value").or_else(|| memchr::memmem::find(element, b"</"));
                Some(start..len.map_or_else(|| line_end(self.text, start), |len| start + len))
            }
            b'=' | b':' if is_a_field_itself && !prose::is_type(self.text, start) => {
                let is_on_its_own_line = self.text[self.end..field].contains(&b'\n');
                Some(values::at(self.text, start, if is_on_its_own_line { Reach::Line } else { Reach::Item(b',') }))
            }
            _ => None,
        }
    }

    /// Finds the value after `=`, `:`, `->`, `=>` or `:=`.
    fn assigned(&self) -> Option<Range<usize>> {
        let text = self.text;
        let closed = skip(within(text, self.end, 2), self.end, |byte| is_quote(byte) || byte == b']');
        let separator = skip(text, closed, is_blank);
        let len = match rest(text, separator) {
            [b':', b':', ..] | [b'=', b'=', b' ', ..] => return None,
            [b'-' | b'=', b'>', ..] | [b':', b'=', ..] => 2,
            [b'=' | b':', ..] => 1,
            _ => return None,
        };
        let start = skip(text, separator + len, is_blank);
        let is_colon = text[separator] == b':' && len == 1;
        let is_spaced = start > separator + len;
        let is_in_quotes = is_quote(byte_at(text, self.end));

        // The end of a path is followed by a message about the file, or by where the file goes.
        let is_path = self.byte_before() == b'/' && (is_spaced || text[..self.start].ends_with(b"//"));
        let is_everyday_word = self.kind == NameKind::Parameter && !is_in_quotes && (is_colon || is_spaced);
        // In `arn:aws:secretsmanager:us-east-1:123:secret:name`, a secret is only named.
        let is_in_arn = is_colon && self.byte_before() == b':' && byte_before(text, self.start - 1).is_ascii_digit();
        if is_path || is_everyday_word || is_in_arn || is_colon && prose::is_type(text, start) {
            return None;
        }
        if let Some(block) = self.yaml_block(start).filter(|_| is_colon) {
            return Some(block);
        }
        if is_colon && is_line_break(byte_at(text, start)) {
            return on_next_line(text, start);
        }
        if let Some(credentials) = after_scheme(text, start) {
            return Some(credentials);
        }
        if is_spaced && (self.is_sentence(start, is_colon) || !is_colon && self.is_code(start)) {
            return None;
        }
        Some(values::at(text, start, self.reach(is_spaced)))
    }

    /// Finds the value of `--password x`, also in a printed list of arguments.
    fn after_option(&self) -> Option<Range<usize>> {
        let text = self.text;
        let closed = self.end + usize::from(is_quote(byte_at(text, self.end)));
        let is_in_list = byte_at(text, closed) == b',';
        let start = skip(text, closed + usize::from(is_in_list), is_blank);
        // A shell's line may go on after a backslash.
        let is_continued = byte_at(text, start) == b'\\' && is_line_break(byte_at(text, start + 1));
        let start = if is_continued { skip(text, start + 1, |byte| byte.is_ascii_whitespace()) } else { start };
        let is_another_option = rest(text, start).starts_with(b"--")
            || byte_at(text, start) == b'-'
                && word_at(text, start + 1).len() == 1
                && byte_at(text, start + 2).is_ascii_whitespace();
        let has_value = start > closed && !is_another_option && !prose::continues_sentence(text, start);
        (text[self.start] == b'-' && has_value).then(|| values::at(text, start, Reach::Argument))
    }

    /// Finds the value of `(password,x)`, `("password", "x")` and `setPassword("x")`. A longer list is one of columns.
    fn in_tuple(&self) -> Option<Range<usize>> {
        let text = within(self.text, self.end, MAX_ELEMENT_LEN);
        if byte_at(text, self.end) == b'(' && is_quote(byte_at(text, self.end + 1)) {
            return Some(values::quoted(self.text, self.end + 1));
        }
        let quotes = usize::from(is_quote(self.byte_before()));
        let opener = self.start - quotes - usize::from(text[..self.start].ends_with(b"u'"));
        if !b"([".contains(&byte_before(text, opener)) || byte_at(text, self.end + quotes) != b',' {
            return None;
        }
        let after_comma = self.end + quotes + 1;
        let start = skip(text, after_comma, is_blank);
        if quotes > 0 {
            if is_one_of(&text[skip_back(text, opener - 1, is_word_byte)..opener - 1], COLUMN_METHODS) {
                return None;
            }
            let value = values::at(text, start, Reach::Item(b'('));
            let closer = skip(text, value.end, |byte| is_quote(byte) || is_blank(byte));
            let is_column_list = !is_quote(byte_before(text, value.start)) && text[value.clone()].contains(&b',');
            return (b")]".contains(&byte_at(text, closer)) && !is_column_list).then_some(value);
        }
        // A plan has `EqualTo(token,x)`, and SQL has `(password, email)`. Scala prints a pair with no space.
        let is_call = byte_before(text, opener - 1).is_ascii_alphanumeric();
        let is_setting = self.name().contains(&b'.') || self.name().contains(&b'_');
        let is_pair = byte_before(text, opener) == b'(' && !is_call && (start == after_comma || is_setting);
        let value = values::at(text, start, Reach::Item(b'('));
        let is_column_list = start > after_comma && text[value.clone()].contains(&b',')
            || rest(text, value.end).starts_with(b") ")
                && is_one_of(word_at(text, value.end + 2), &["values", "select"]);
        (is_pair && !is_column_list).then_some(value)
    }

    /// Finds the value of SQL's `PASSWORD 'x'`, of a line of `spark-defaults.conf`, and of "password is hunter2".
    fn after_space(&self) -> Option<Range<usize>> {
        let text = self.text;
        let closed =
            self.end + usize::from(is_quote(self.byte_before()) && byte_at(text, self.end) == self.byte_before());
        let mut start = skip(text, closed, is_blank);
        if start == closed || self.byte_before() == b'/' || matches!(self.kind, NameKind::Parameter | NameKind::Header)
        {
            return None;
        }
        if rest(text, start).starts_with(b"is ") {
            start += 3;
        }
        if is_quote(byte_at(text, start)) {
            let value = values::quoted(text, start);
            // In `secret "db" not found`, the quotes hold the name of a secret.
            let is_only_named = self.name().eq_ignore_ascii_case(b"secret")
                && is_one_of(word_at(text, value.end + 2), &["not", "does"]);
            return (!is_only_named).then_some(value);
        }
        let value = values::at(within(text, start, MAX_ELEMENT_LEN), start, Reach::Argument);
        let word = &text[value.clone()];
        let is_setting = self.starts_its_line() && self.name().iter().filter(|byte| **byte == b'.').nth(1).is_some();
        let is_unlike_a_word = word.len() >= 6 && word[0].is_ascii_alphabetic() && word.iter().any(u8::is_ascii_digit);
        let is_password =
            self.name().to_ascii_lowercase().ends_with(b"password") && is_unlike_a_word && !word.contains(&b'=');
        let is_secret = is_setting && !prose::starts_with_words(text, start) || is_password || looks_generated(word);
        (is_secret && !prose::is_type(text, start)).then_some(value)
    }

    /// Finds the lines after `password: |`.
    fn yaml_block(&self, start: usize) -> Option<Range<usize>> {
        let end = skip(self.text, start + 1, |byte| b"+- ".contains(&byte));
        let is_block = b"|>".contains(&byte_at(self.text, start)) && is_line_break(byte_at(self.text, end));
        let indent = self.start - skip_back(self.text, self.start, is_blank);
        is_block.then(|| values::indented_block(self.text, end, indent))
    }

    /// Whether the text at `start` goes on with a sentence that has mentioned the name.
    fn is_sentence(&self, start: usize, is_colon: bool) -> bool {
        let is_in_sentence = is_colon && prose::follows_a_word(self.text, self.start);
        let is_explained = self.kind != NameKind::Password || prose::follows_complaint(self.text, self.start);
        let is_key_of_yaml =
            self.kind == NameKind::Password && self.starts_its_line() && !self.text[self.start].is_ascii_uppercase();
        prose::continues_sentence(self.text, start) && !is_key_of_yaml
            || is_in_sentence && is_explained && prose::starts_with_words(self.text, start)
            || is_colon && prose::is_exception(self.text, start)
    }

    /// Whether the text at `start` is an expression, as in `token = fetch()` or `a.token = b.token`.
    fn is_code(&self, start: usize) -> bool {
        let expression = &self.text[start..skip(self.text, start, is_name_byte)];
        let field = |name: &[u8]| name.rsplit(|byte| *byte == b'.').next().map(<[u8]>::to_ascii_lowercase);
        let is_same_field = expression.contains(&b'.') && field(expression) == field(self.name());
        let end = start + expression.len();
        let is_identifier =
            expression.first().is_some_and(u8::is_ascii_lowercase) && !expression.iter().any(u8::is_ascii_digit);
        let has_closer = rest(within(self.text, end, MAX_MARKUP_LEN), end).iter().any(|byte| b")]".contains(byte));
        is_same_field || is_identifier && b"([".contains(&byte_at(self.text, end)) && has_closer
    }

    /// Decides how far an unquoted value reaches, from the kind of name and from what comes before it.
    fn reach(&self, is_spaced: bool) -> Reach {
        let before = byte_before(self.text, skip_back(self.text, self.start, |byte| is_blank(byte) || is_quote(byte)));
        let is_in_list = b"({[,;?&".contains(&before);
        match self.kind {
            NameKind::Header if is_in_list && !is_spaced => Reach::Item(before),
            NameKind::Header => Reach::Line,
            _ if is_in_list => Reach::Item(before),
            NameKind::Password if is_spaced && self.starts_its_line() => Reach::Line,
            _ => Reach::Word,
        }
    }

    /// Whether only an indent, or the dash of a YAML list, comes before the name.
    fn starts_its_line(&self) -> bool {
        is_line_break(byte_before(self.text, skip_back(self.text, self.start, |byte| is_blank(byte) || byte == b'-')))
    }

    fn name(&self) -> &'a [u8] {
        &self.text[self.start..self.end]
    }

    fn byte_before(&self) -> u8 {
        byte_before(self.text, self.start)
    }
}

/// Finds a value that JSON or YAML has put, indented, on the line after its name. A line with a colon or a space is
/// more likely a nested map or a stack trace.
fn on_next_line(text: &[u8], line_break: usize) -> Option<Range<usize>> {
    let start = skip(text, line_break, |byte| byte.is_ascii_whitespace());
    if !is_blank(byte_before(text, start)) {
        return None;
    }
    if is_quote(byte_at(text, start)) {
        return Some(values::quoted(text, start)).filter(|value| byte_at(text, value.end + 1) != b':');
    }
    let end = skip(text, start, |byte| !byte.is_ascii_whitespace());
    (is_line_break(byte_at(text, end)) && byte_before(text, end) != b':').then_some(start..end)
}

/// Finds the credentials after a scheme such as `Basic`, which stays readable.
fn after_scheme(text: &[u8], start: usize) -> Option<Range<usize>> {
    let scheme = word_at(text, start);
    let credentials = start + scheme.len() + 1;
    let is_scheme = is_one_of(scheme, &SCHEMES) && byte_at(text, credentials - 1) == b' ';
    let is_placeholder =
        is_one_of(prose::name_at(text, credentials), &["token"]) || prose::continues_sentence(text, credentials);
    is_scheme.then(|| if is_placeholder { start..start } else { values::at(text, credentials, Reach::Word) })
}
