//! Finds passwords after the short options of well-known programs. A letter such as `-p` means something else to
//! most other programs, so it counts only after the program's name.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::scan::{
    byte_at, byte_before, is_blank, is_line_break, is_quote, is_word_byte, rest, searcher, skip, within,
};
use super::values::{self, Reach};

/// How far after a program's name its option is looked for.
const MAX_COMMAND_LEN: usize = 1024;

/// Each program, and its options that take a password. Those of `curl` take `user:password`.
const OPTIONS: [(&str, &[&str]); 14] = [
    ("bcp", &["-P"]),
    ("beeline", &["-p"]),
    ("cqlsh", &["-p"]),
    ("curl", &["-u", "--user", "--proxy-user"]),
    ("docker login", &["-p"]),
    ("ldapsearch", &["-w"]),
    ("mariadb", &["-p"]),
    ("mongosh", &["-p"]),
    ("mysql", &["-p"]),
    ("mysqladmin", &["-p"]),
    ("mysqldump", &["-p"]),
    ("redis-cli", &["-a"]),
    ("sqlcmd", &["-P"]),
    ("sshpass", &["-p"]),
];

static SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| searcher(OPTIONS.map(|(program, _)| program), false));

/// Adds the ranges of the passwords on command lines to `secrets`.
pub(super) fn find_in_commands(text: &[u8], secrets: &mut Vec<Range<usize>>) {
    for found in SEARCHER.find_iter(text) {
        let (program, options) = OPTIONS[found.pattern().as_usize()];
        if is_word_byte(byte_before(text, found.start())) || !is_between_arguments(byte_at(text, found.end())) {
            continue;
        }
        let command = within(text, found.end(), MAX_COMMAND_LEN);
        let Some(value) = value_of(command, found.end(), options) else { continue };
        if program == "curl" {
            let colon = memchr::memchr(b':', &text[value.clone()]);
            secrets.extend(colon.map(|colon| value.start + colon + 1..value.end));
        } else {
            secrets.push(value);
        }
    }
}

/// Returns the value of the first of `options` in the command that goes on at `start`.
fn value_of(command: &[u8], start: usize, options: &[&str]) -> Option<Range<usize>> {
    let is_continued = |at: usize| byte_before(command, at) == b'\\';
    let line = (start..command.len()).take_while(|at| !is_line_break(command[*at]) || is_continued(*at));
    let mut dashes = line.filter(|at| command[*at] == b'-' && is_between_arguments(byte_before(command, *at)));
    let end = dashes.find_map(|at| {
        let option = options.iter().find(|option| rest(command, at).starts_with(option.as_bytes()))?;
        Some(at + option.len()).filter(|end| option.len() == 2 || byte_at(command, *end) != b'-')
    })?;
    // A printed list of arguments has `'-p', 'x'`.
    let is_in_list = is_quote(byte_at(command, end)) && byte_at(command, end + 1) == b',';
    let value = skip(command, if is_in_list { end + 2 } else { end }, |byte| is_blank(byte) || byte == b',');
    let is_another_option = value > end && byte_at(command, value) == b'-';
    (!is_another_option).then(|| values::at(command, value, Reach::Argument))
}

fn is_between_arguments(byte: u8) -> bool {
    is_blank(byte) || is_quote(byte) || byte == b','
}
