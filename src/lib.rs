//! howdah, a flight recorder for Hadoop and Spark clusters. This crate is flags and wiring.

mod ams_site;
mod applications;
mod cgroup;
mod checklist;
mod commands;
mod control;
mod daemons;
mod exit;
mod former;
mod lag;
mod lease;
mod logging;
mod memory;
mod node;
mod plan;
mod settings;
mod shipping;
mod signals;
mod sources;
mod state;
mod systemd;
mod tables;
mod terminal;
mod viewing;

use std::convert::Infallible;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use commands::server::Server;
use settings::{Blame, Cli, Command};

/// The program with all its commands.
pub fn full() -> ! {
    main(async |cli| match &cli.command {
        Command::Up { .. } | Command::Serve { .. } => Box::pin(commands::daemon::run::<Server>(cli)).await,
        Command::Logs(logs) => Box::pin(commands::logs::run(&cli.common, logs)).await,
        Command::Sql(sql) => Box::pin(commands::sql::run(&cli.common, sql)).await,
        Command::Uuid(uuid) => Box::pin(commands::uuid::run(&cli.common, uuid)).await,
        Command::Compact(compact) => Box::pin(commands::compact::run(&cli.common, compact)).await,
        Command::Demo(demo) => Box::pin(commands::demo::run(demo)).await,
        Command::ImportAms(import) => Box::pin(commands::import::run(&cli.common, import)).await,
        Command::Completions { shell } => commands::manual::completions(*shell),
        Command::Manual { dir } => commands::manual::pages(dir),
        _ => run_on_a_node(cli).await,
    })
}

/// The commands that need no tables. The linker leaves out what they never call, which is most of the code.
pub fn slim() -> ! {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    memory::share_one_heap();
    main(run_on_a_node)
}

async fn run_on_a_node(cli: &Cli) -> anyhow::Result<ExitCode> {
    match &cli.command {
        Command::Agent { .. } => Box::pin(commands::daemon::run::<Infallible>(cli)).await,
        Command::Push(push) => Box::pin(commands::push::run(&cli.common, push)).await,
        Command::Verify(verify) => Box::pin(commands::verify::run(&cli.common, verify)).await,
        Command::Status(status) => commands::status::run(&cli.common, status).await,
        Command::Accept(accept) => Box::pin(commands::accept::run(&cli.common, accept)).await,
        Command::Doctor { collectors, agent } => Box::pin(commands::doctor::run(&cli.common, collectors, agent)).await,
        Command::Apps(apps) => Box::pin(commands::apps::run(&cli.common, apps)).await,
        _ => anyhow::bail!("howdah-slim has only agent, push, verify, status, accept, doctor and apps; run howdah"),
    }
}

fn main(command: impl AsyncFnOnce(&Cli) -> anyhow::Result<ExitCode>) -> ! {
    let code = match catch_unwind(AssertUnwindSafe(|| run(command))) {
        Ok(Ok(code)) => code,
        Ok(Err(error)) => {
            terminal::complain(&error.to_string());
            if Cli::is_status() { exit::NAGIOS_UNKNOWN.into() } else { ExitCode::FAILURE }
        }
        // The panic hook has printed the message.
        Err(_) => exit::PANIC.into(),
    };
    exit::immediately(code)
}

fn run(command: impl AsyncFnOnce(&Cli) -> anyhow::Result<ExitCode>) -> anyhow::Result<ExitCode> {
    let cli = Cli::load()?;
    logging::start(&cli.common).blame("log-file").map_err(|error| cli.locate(error))?;
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    memory::return_large_buffers();
    // Dropping a runtime waits for its threads. A read that hangs in the kernel must not keep the process alive,
    // even after a panic.
    let runtime = ManuallyDrop::new(tokio::runtime::Runtime::new()?);
    let outcome = runtime.block_on(command(&cli));
    ManuallyDrop::into_inner(runtime).shutdown_background();
    outcome.map_err(|error| cli.locate(error))
}
