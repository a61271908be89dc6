//! Text for people. Much of it comes from users, so its secrets are masked and none of it may act as a terminal code.

use std::io::Write;

/// Prints a line. A closed pipe is the reader's choice, and no error.
pub fn say(line: &str) {
    say_unmasked(&history::mask(line));
}

/// Prints `value` as one line of JSON, with its secrets masked.
pub fn say_json(value: &impl serde::Serialize) -> serde_json::Result<()> {
    say_unmasked(&history::mask_json(&serde_json::to_string(value)?));
    Ok(())
}

/// Prints a line whose purpose is to hand over a secret, such as the link that signs in to the page.
pub fn say_unmasked(line: &str) {
    writeln!(std::io::stdout(), "{}", inert(line)).ok();
}

/// Prints an error as one line, and puts it in the log file if there is one.
pub fn complain(message: &str) {
    writeln!(std::io::stderr(), "howdah: {}", safe(message)).ok();
    if crate::logging::has_file() {
        tracing::error!("{message}");
    }
}

/// Prints a line beside the output, where it does not get into a file or a pipe.
pub fn remark(line: &str) {
    writeln!(std::io::stderr(), "{}", safe(line)).ok();
}

/// Such as "1 file" or "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Masks the secrets in `text`, and then makes it [`inert`].
pub fn safe(text: &str) -> String {
    inert(&history::mask(text))
}

/// Escapes control characters, so that `text` neither starts a line nor acts on a terminal.
pub fn inert(text: &str) -> String {
    text.chars().flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] }).collect()
}
