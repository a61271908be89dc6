//! The interactive prompt, with line editing and a history of earlier queries.

use std::path::Path;

use archive::disk;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use service::queries::is_blank;

use super::session::Session;
use super::statements::{is_quit, take_complete};
use crate::settings::Format;
use crate::terminal::{complain, remark};

const HISTORY_FILE: &str = "sql-history";
const HISTORY_LEN: usize = 1000;

pub async fn run(session: &Session, format: Format, data_dir: &Path) -> anyhow::Result<()> {
    let mut editor = DefaultEditor::with_config(Config::builder().max_history_size(HISTORY_LEN)?.build())?;
    // Failures to read or write the history are ignored, because the prompt is useful without it.
    let history = data_dir.join(HISTORY_FILE);
    disk::create_dir(data_dir).ok();
    editor.load_history(&history).ok();
    remark("End a query with a semicolon. !tables lists the tables, !describe TABLE shows one, and !quit leaves.");
    let mut typed = String::new();
    loop {
        let prompt = if typed.is_empty() { "howdah> " } else { "   ...> " };
        match tokio::task::block_in_place(|| editor.readline(prompt)) {
            Ok(line) if typed.is_empty() && is_quit(&line) => return Ok(()),
            Ok(line) => typed.extend([&line, "\n"]),
            Err(ReadlineError::Interrupted) => typed.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        for statement in take_complete(&mut typed) {
            if is_quit(&statement) {
                return Ok(());
            }
            editor.add_history_entry(statement.trim())?;
            editor.append_history(&history).ok();
            let shown = tokio::select! {
                shown = session.run_and_print(&statement, format) => shown,
                _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("the query is stopped")),
            };
            shown.unwrap_or_else(|error| complain(&error.to_string()));
        }
        if is_blank(&typed) {
            typed.clear();
        }
    }
}
