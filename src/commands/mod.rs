//! One module for each command, and for the parts that `up`, `serve` and `agent` are made of.

pub mod accept;
pub mod apps;
pub mod compact;
pub mod daemon;
pub mod demo;
pub mod doctor;
pub mod import;
mod log_shipping;
pub mod logs;
pub mod manual;
pub mod push;
mod sampling;
pub mod server;
pub mod sql;
pub mod status;
pub mod uuid;
pub mod verify;

use std::process::ExitCode;

/// The lock that an agent holds in its data directory.
const AGENT_LOCK: &str = "agent";

fn exit_code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
