//! `sql`: one query, a script, or a prompt.

mod output;
mod prompt;
mod session;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Context;
pub use output::print;
pub use session::Session;
use tokio::time::Instant;

use crate::settings::{Common, Format, Sql};
use crate::terminal::{count, remark};

pub async fn run(common: &Common, settings: &Sql) -> anyhow::Result<ExitCode> {
    let (session, format) = (Session::open(common, &settings.reading).await?, settings.reading.format);
    match &settings.query {
        Some(query) => show(&session, query, format).await?,
        None if std::io::stdin().is_terminal() => prompt::converse(&session, format, &common.data_dir()?).await?,
        None => {
            let script = std::io::read_to_string(std::io::stdin()).context("cannot read the queries as UTF-8")?;
            let mut rest = format!("{}\n", script.trim_start_matches('\u{feff}'));
            let mut statements = take_statements(&mut rest);
            statements.extend(Some(rest).filter(|rest| !sql::is_blank(rest)));
            for statement in statements.iter().take_while(|statement| !is_quit(statement)) {
                show(&session, statement, format).await?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn show(session: &Session, query: &str, format: Format) -> anyhow::Result<()> {
    let start = Instant::now();
    let answer = session.ask(query).await?;
    let seconds = start.elapsed().as_secs_f64();
    print(&answer, format)?;
    if format == Format::Table && std::io::stderr().is_terminal() {
        let [rows, rows_read] = [answer.rows.len(), answer.rows_read].map(|rows| count(rows, "row"));
        remark(&format!("{rows} in {seconds:.3} s; read {rows_read} of {}", count(answer.files_read, "file")));
    }
    Ok(())
}

/// Leaves in `text` what follows its last whole statement.
fn take_statements(text: &mut String) -> Vec<String> {
    let (mut statements, mut rest) = (Vec::new(), text.as_str());
    while let Some((statement, more)) = sql::split_statement(rest) {
        statements.extend((!sql::is_blank(statement)).then(|| statement.to_owned()));
        rest = more;
    }
    *text = rest.to_owned();
    statements
}

fn is_quit(statement: &str) -> bool {
    ["!quit", "!q", "!exit", "quit", "exit"].contains(&&*statement.trim().trim_end_matches(';').to_lowercase())
}
