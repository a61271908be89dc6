//! Queries from a terminal, with editing and history.

use std::path::Path;

use archive::disk;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use super::{Session, is_quit, show, take_statements};
use crate::settings::Format;
use crate::terminal::{complain, remark};

const HISTORY_FILE: &str = "sql-history";
const HISTORY_LEN: usize = 1000;

pub async fn converse(session: &Session, format: Format, data_dir: &Path) -> anyhow::Result<()> {
    let mut editor = DefaultEditor::with_config(Config::builder().max_history_size(HISTORY_LEN)?.build())?;
    // A prompt without history is better than none.
    let history = data_dir.join(HISTORY_FILE);
    disk::create_dir(data_dir).ok();
    editor.load_history(&history).ok();
    remark("End a query with a semicolon. !tables lists the tables, !describe TABLE shows one, and !quit leaves.");
    let mut typed = String::new();
    loop {
        match tokio::task::block_in_place(|| editor.readline(if typed.is_empty() { "howdah> " } else { "   ...> " })) {
            Ok(line) if typed.is_empty() && is_quit(&line) => return Ok(()),
            Ok(line) => typed.extend([&line, "\n"]),
            Err(ReadlineError::Interrupted) => typed.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        for statement in take_statements(&mut typed) {
            if is_quit(&statement) {
                return Ok(());
            }
            editor.add_history_entry(statement.trim())?;
            editor.append_history(&history).ok();
            let shown = tokio::select! {
                shown = show(session, &statement, format) => shown,
                _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("the query is stopped")),
            };
            shown.unwrap_or_else(|error| complain(&error.to_string()));
        }
        if sql::is_blank(&typed) {
            typed.clear();
        }
    }
}
