//! Wording that many messages share.

/// Formats a number with its noun, such as "1 file" or "1200 files". Scripts read these messages, so the digits are
/// not grouped as they are on the page.
pub fn count(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{plural}")
}
