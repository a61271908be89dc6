//! Prints lines for people and scripts, with secrets masked and control characters escaped.
//!
//! A failure to print is ignored. It means that the reader has closed the pipe, as `head` does.

use std::io::Write;

pub use agent::count;

use crate::escape::{escape_control, sanitize};

/// Prints a line to standard output.
pub fn say(line: &str) {
    say_unmasked(&history::mask(line));
}

/// Prints `value` to standard output as one line of JSON.
pub fn say_json(value: &impl serde::Serialize) -> serde_json::Result<()> {
    say_unmasked(&history::mask_json(&serde_json::to_string(value)?));
    Ok(())
}

/// Prints a line whose purpose is to hand over a secret, such as the link that signs in to the page.
pub fn say_unmasked(line: &str) {
    writeln!(std::io::stdout(), "{}", escape_control(line)).ok();
}

/// Prints an error as one line to standard error, and also to the log file if there is one.
pub fn complain(message: &str) {
    writeln!(std::io::stderr(), "howdah: {}", sanitize(message)).ok();
    if crate::logging::has_file() {
        tracing::error!("{message}");
    }
}

/// Prints a line to standard error, which keeps it out of output that goes into a file or a pipe.
pub fn remark(line: &str) {
    writeln!(std::io::stderr(), "{}", sanitize(line)).ok();
}
