//! `completions` and `manual`: generate a shell's completions and the manual pages from the flags.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::{Generator, Shell};

use crate::settings::Cli;

pub fn completions(shell: Shell) -> anyhow::Result<ExitCode> {
    let mut command = Cli::command().bin_name("howdah");
    command.build();
    shell.try_generate(&command, &mut std::io::stdout())?;
    Ok(ExitCode::SUCCESS)
}

pub fn pages(dir: &Path) -> anyhow::Result<ExitCode> {
    clap_mangen::generate_to(Cli::command(), dir).with_context(|| format!("cannot write in {}", dir.display()))?;
    Ok(ExitCode::SUCCESS)
}
