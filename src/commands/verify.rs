//! `verify`: prints a line for each check, and then whether the cluster may be terminated.

use std::process::ExitCode;

use agent::checks::{Checklist, verify};
use clock::Clock;
use shipper::{Origin, Route};

use super::output::{exit_code, print_check};
use crate::settings::{Common, Verify};
use crate::terminal::say;

pub async fn run(common: &Common, settings: &Verify, clock: &Clock) -> anyhow::Result<ExitCode> {
    let config = settings.config(common);
    let mut list = Checklist::new(print_check);
    if let (Some(source), Some(destination)) = (&settings.source, &settings.destination) {
        let route = Route { origin: Origin::Directory(source.clone()), destination: destination.clone() };
        verify::route(&mut list, &config, &route, clock).await?;
    } else {
        verify::node(&mut list, &config, clock).await?;
        if list.has_failures() {
            say("Do not terminate the cluster.");
        } else {
            say("All that this node knows of is in the archive.");
        }
    }
    Ok(exit_code(!list.has_failures()))
}
