//! Makes text safe to show. Much of what howdah prints comes from users and from their logs.

/// Masks the secrets in `text`, and escapes its control characters.
pub fn sanitize(text: &str) -> String {
    escape_control(&history::mask(text))
}

/// Escapes control characters, so that `text` can neither start a new line nor send a command to a terminal.
pub fn escape_control(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}
