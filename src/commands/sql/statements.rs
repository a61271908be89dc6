//! Splits typed or piped text into statements.

use service::queries::{is_blank, split_statement};

/// The statements of a script, up to any that quits. The last one needs no semicolon.
pub fn of_script(script: &str) -> Vec<String> {
    let mut rest = format!("{}\n", script.trim_start_matches('\u{feff}'));
    let mut statements = take_complete(&mut rest);
    if !is_blank(&rest) {
        statements.push(rest);
    }
    statements.into_iter().take_while(|statement| !is_quit(statement)).collect()
}

/// Removes the complete statements from the start of `text`, and returns those that are not blank.
pub fn take_complete(text: &mut String) -> Vec<String> {
    let mut statements = Vec::new();
    let mut rest = text.as_str();
    while let Some((statement, more)) = split_statement(rest) {
        if !is_blank(statement) {
            statements.push(statement.to_owned());
        }
        rest = more;
    }
    *text = rest.to_owned();
    statements
}

pub fn is_quit(statement: &str) -> bool {
    ["!quit", "!q", "!exit", "quit", "exit"].contains(&&*statement.trim().trim_end_matches(';').to_lowercase())
}
