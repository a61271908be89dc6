//! howdah, a flight recorder for Hadoop and Spark clusters. This crate is flags and wiring.

mod ams_site;
mod applications;
mod checklist;
mod commands;
mod control;
mod daemons;
mod logging;
mod memory;
mod node;
mod settings;
mod shipping;
mod signals;
mod sources;
mod state;
mod terminal;

use std::process::ExitCode;

use settings::{Cli, Command};

/// Nagios reads 1 and 2 as verdicts, so `status` says "unknown" when it cannot give one.
const UNKNOWN: u8 = 3;

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        terminal::complain(&error.to_string());
        if Cli::is_status() { UNKNOWN.into() } else { ExitCode::FAILURE }
    })
}

fn run() -> anyhow::Result<ExitCode> {
    let cli = Cli::load()?;
    logging::start(&cli.common)?;
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        memory::return_large_buffers();
        memory::release_start_up_pages();
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        match &cli.command {
            Command::Up { .. } | Command::Serve { .. } | Command::Agent { .. } => {
                Box::pin(commands::daemon::run(&cli)).await
            }
            Command::Push(push) => Box::pin(commands::push::run(&cli.common, push)).await,
            Command::Verify(verify) => Box::pin(commands::verify::run(&cli.common, verify)).await,
            Command::Status(status) => commands::status::run(&cli.common, status).await,
            Command::Doctor { collectors, agent } => {
                Box::pin(commands::doctor::run(&cli.common, collectors, agent)).await
            }
            Command::Apps(apps) => Box::pin(commands::apps::run(&cli.common, apps)).await,
            Command::Compact(compact) => Box::pin(commands::compact::run(&cli.common, compact)).await,
        }
    });
    // A read that hangs in the kernel must not keep the process from ending.
    runtime.shutdown_background();
    outcome
}
