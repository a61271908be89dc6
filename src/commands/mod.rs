//! One module for each command. A command turns its settings into calls of `agent` or `service`, and prints the result.
//!
//! To add a command:
//!
//! 1. Add a variant to `Command` in `settings/cli.rs`, and its flags to a file beside that.
//! 2. Put its logic into the crate `service`, or into `agent` if it concerns one node.
//! 3. Add a module here with a `run` function, and call that from `run_full`. Call it from [`run_slim`] instead if
//!    every node needs it and it needs no store.

mod accept;
mod agent;
mod apps;
mod clusters;
mod doctor;
mod output;
mod push;
mod status;
mod verify;

#[cfg(feature = "server")]
mod compact;
#[cfg(feature = "server")]
mod demo;
#[cfg(feature = "server")]
mod explain;
#[cfg(feature = "server")]
mod export;
#[cfg(feature = "server")]
mod import;
#[cfg(feature = "server")]
mod logs;
#[cfg(feature = "server")]
mod manual;
#[cfg(feature = "server")]
mod mcp;
#[cfg(feature = "server")]
mod open;
#[cfg(feature = "server")]
mod reader;
#[cfg(feature = "server")]
mod serve;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "server")]
mod sql;
#[cfg(feature = "server")]
mod token;
#[cfg(feature = "server")]
mod uuid;

use std::process::ExitCode;

use clock::Clock;
use output::exit_code;

use crate::settings::{Cli, Command};

/// Runs any command. Each future is boxed, so that this function's own future does not grow to the largest of them.
#[cfg(feature = "server")]
pub async fn run_full(cli: &Cli) -> anyhow::Result<ExitCode> {
    let common = &cli.common;
    match &cli.command {
        Command::Up { server, agent } => Box::pin(serve::up(cli, server, agent, Clock::system())).await,
        Command::Serve { server } => Box::pin(serve::serve(common, server)).await,
        Command::Open(settings) => Box::pin(open::run(common, settings)).await,
        Command::Apps(settings) => Box::pin(apps::run_with_summaries(common, settings)).await,
        Command::Explain(settings) => Box::pin(explain::run(cli, settings)).await,
        Command::Export(settings) => Box::pin(export::run(cli, settings)).await,
        Command::Mcp(settings) => Box::pin(mcp::run(cli, settings)).await,
        Command::Token(action) => token::run(common, action),
        Command::Logs(settings) => Box::pin(logs::run(common, settings)).await,
        Command::Sql(settings) => Box::pin(sql::run(cli, settings)).await,
        Command::Uuid(settings) => Box::pin(uuid::run(common, settings)).await,
        Command::Compact(settings) => Box::pin(compact::run(common, settings)).await,
        Command::Demo(settings) => Box::pin(demo::run(settings)).await,
        Command::ImportAms(settings) => Box::pin(import::run(common, settings)).await,
        Command::Completions { shell } => manual::completions(*shell),
        Command::Manual { dir } => manual::pages(dir),
        _ => run_slim(cli).await,
    }
}

/// Runs the commands of `howdah-slim`. The linker leaves out all code that this function does not reach, and an
/// agent's memory is mostly the pages of its code. So nothing here may call the store, SQL or the server.
pub async fn run_slim(cli: &Cli) -> anyhow::Result<ExitCode> {
    let common = &cli.common;
    let clock = Clock::system();
    match &cli.command {
        Command::Agent { collectors, agent } => Box::pin(agent::run(cli, collectors, agent, clock)).await,
        Command::Push(settings) => Box::pin(push::run(common, settings)).await,
        Command::Verify(settings) => Box::pin(verify::run(common, settings, &clock)).await,
        Command::Status(settings) => Box::pin(status::run(common, settings, &clock)).await,
        Command::Accept(settings) => Box::pin(accept::run(common, settings, &clock)).await,
        Command::Doctor { collectors, agent } => Box::pin(doctor::run(common, collectors, agent, &clock)).await,
        Command::Apps(settings) => Box::pin(apps::run(common, settings)).await,
        _ => anyhow::bail!("howdah-slim has only agent, push, verify, status, accept, doctor and apps; run howdah"),
    }
}
