//! `demo`: a recording of a real slow job, served from a temporary archive.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use archive::disk::{self, Existing};
use clap::Parser;
use tokio::time::Instant;

use super::server::Server;
use crate::settings::{Cli, Demo};
use crate::signals::{DRAIN_TIME, Signals};
use crate::terminal::say;

/// `cargo xtask demo` records both.
const EVENT_LOG: &[u8] = include_bytes!("../../demo/events.zstd");
/// The body of a POST to the AMS API.
const METRICS: &[u8] = include_bytes!("../../demo/metrics.json.zst");

pub async fn run(settings: &Demo) -> anyhow::Result<ExitCode> {
    let (mut signals, dir) = (Signals::listen()?, tempfile::tempdir().context("cannot make a temporary directory")?);
    disk::publish_bytes(&dir.path().join("archive/demo/sparklogs/nightly-report.zstd"), EVENT_LOG, Existing::Replace)?;
    let cli = own_settings(dir.path(), settings)?;
    let opened = Server::open(&cli.common, cli.command.server().context("it is no server")?).await?;
    opened.accept(zstd::decode_all(METRICS)?).await?;
    say(
        "This is a recording of a real Spark job and of the host that ran it. Ctrl-C ends it, and leaves nothing behind.",
    );
    let server = Server::start(opened, true);
    signals.stop().await;
    server.stop(Instant::now() + DRAIN_TIME).await;
    Ok(ExitCode::SUCCESS)
}

/// Neither variables nor a file of settings are read, so it can never reach a real archive.
fn own_settings(dir: &Path, settings: &Demo) -> anyhow::Result<Cli> {
    let (data, listen) = (format!("--data={}", dir.display()), format!("--listen={}", settings.listen));
    Ok(Cli::try_parse_from(["howdah", "serve", "--cluster=demo", "--retention=raw=100years", &data, &listen])?)
}
