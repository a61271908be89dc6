//! `open`: shows the event logs at one path, with no set-up.
//!
//! It runs a viewer that has no archive. Its token and its indexes are in a temporary directory, and its port is any
//! that is free, so it shares nothing with a server on the same machine.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use archive::Location;
use clap::Parser;
use service::export::Export;
use tokio::time::Instant;

use super::server::{Opened, Server};
use crate::settings::{self, Cli, Common, Open};
use crate::signals::{DRAIN_TIME, Signals};
use crate::terminal::remark;

pub async fn run(common: &Common, settings: &Open) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    if let Location::Local(path) = &settings.path {
        path.metadata().map_err(|cause| archive::Error::io(format_args!("open {}", settings.path), &cause))?;
    }
    let dir = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
    let dir = dir.context("cannot make a temporary directory; set TMPDIR to one that you may write")?;
    let start = async {
        let mut opened = match Export::at(&common.access()?, &settings.path).await? {
            Some(export) => open_export(common, settings, dir.path(), export).await?,
            None => Server::open(&common.with_data_only_in(dir.path()), &server_settings(settings)?).await?,
        };
        let found = opened.service.first_look().await?;
        if let Some(unreadable) = &found.unreadable {
            remark(unreadable);
        }
        if let Some(application) = &found.only_application {
            opened.url.set_path(&web::application_path(application));
        }
        Ok(Server::start(opened, true))
    };
    let server = signals.unless_stopped(Box::pin(start)).await?;
    signals.stop().await;
    server.stop(Instant::now() + DRAIN_TIME).await;
    Ok(ExitCode::SUCCESS)
}

/// An export unpacks to an archive. Its logs were masked before they left theirs, so they are shown.
async fn open_export(common: &Common, settings: &Open, dir: &Path, mut export: Export) -> anyhow::Result<Opened> {
    let mut common = common.with_data_only_in(dir);
    common.archive = Some(export.unpack(&dir.join("export")).await?);
    common.cluster = Some(export.cluster().to_owned());
    let server =
        settings::Server { history: Vec::new(), has_no_archive: false, show_logs: true, ..server_settings(settings)? };
    let opened = Server::open(&common, &server).await?;
    export.hand_to(&opened.service);
    Ok(opened)
}

/// All other settings keep their defaults, whatever the variables and the settings file say for a real server.
fn server_settings(settings: &Open) -> anyhow::Result<settings::Server> {
    let cli = Cli::try_parse_from(["howdah", "serve", "--read-only"])?;
    Ok(settings::Server {
        listen: Some(settings.listen),
        allow: settings.allow.clone(),
        memory: settings.memory,
        history: vec![settings.path.clone()],
        has_no_archive: true,
        ..cli.command.server().context("the viewer's settings name no server")?.clone()
    })
}
