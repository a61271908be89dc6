//! `doctor`: prints a line for each thing that an agent with these settings needs.

use std::process::ExitCode;

use agent::checks::{Checklist, doctor};
use clock::Clock;

use super::output::{exit_code, print_check};
use crate::settings::{Agent, Collectors, Common};

pub async fn run(common: &Common, collectors: &Collectors, agent: &Agent, clock: &Clock) -> anyhow::Result<ExitCode> {
    let mut list = Checklist::new(print_check);
    doctor::run(&mut list, &agent.config(common), collectors.named(), clock).await?;
    Ok(exit_code(!list.has_failures()))
}
