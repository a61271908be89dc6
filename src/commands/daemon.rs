//! `up`, `serve` and `agent`: start the parts, wait for a signal, and stop them in order.

use std::process::ExitCode;
use std::time::Duration;

use archive::disk::Lock;
use tokio::time::{Instant, timeout};

use super::log_shipping::LogShipping;
use super::sampling::{Sampling, Target};
use super::server::Server;
use super::{AGENT_LOCK, exit_code};
use crate::settings::{Agent, Cli, Command};
use crate::signals::{DRAIN_TIME, Request, Signals};

pub async fn run(cli: &Cli) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let data_dir = cli.common.data_dir()?;
    let _lock = cli.command.agent().map(|_| Lock::acquire(&data_dir, AGENT_LOCK, "run an agent")).transpose()?;
    let (server, mut shipping, sampling) = tokio::select! {
        parts = start(cli) => parts?,
        () = signals.stop() => anyhow::bail!("stopped before the start was complete"),
    };

    let looking_interval = cli.command.agent().map_or(Duration::from_hours(24), Agent::looking_interval);
    loop {
        match (timeout(looking_interval, signals.next()).await, &mut shipping) {
            (Ok(Request::Stop), _) => break,
            (Ok(Request::Reload), Some(shipping)) => shipping.reload(cli).await,
            (Err(_), Some(shipping)) => shipping.look_for_work().await,
            (_, None) => {}
        }
    }

    tracing::info!("stopping once all is in the archive");
    let deadline = Instant::now() + DRAIN_TIME;
    // The last samples must reach a server in this process before that flushes.
    let metrics = async {
        let is_sent = if let Some(sampling) = sampling { sampling.stop().await } else { true };
        is_sent & if let Some(server) = server { server.stop(deadline).await } else { true }
    };
    let logs = async { if let Some(shipping) = shipping { shipping.drain(deadline).await } else { true } };
    Ok(exit_code(signals.unless_interrupted(Box::pin(async { tokio::join!(metrics, logs) == (true, true) })).await))
}

/// Nothing is acknowledged or printed until every part is known to be able to start.
async fn start(cli: &Cli) -> anyhow::Result<(Option<Server>, Option<LogShipping>, Option<Sampling>)> {
    let common = &cli.common;
    let opened = match cli.command.server() {
        Some(settings) => Some(Server::open(common, settings).await?),
        None => None,
    };
    let Some(agent) = cli.command.agent() else {
        return Ok((opened.map(|server| server.start(false)), None, None));
    };
    let shipping = LogShipping::start(common, agent).await?;
    let server = opened.map(|server| server.start(true));
    let target = match (&cli.command, &server) {
        (_, Some(server)) => Target::InProcess(server.collector()),
        (Command::Agent { collectors, .. }, None) => collectors.named().map_or(Target::Default, Target::Named),
        _ => Target::Default,
    };
    Ok((server, Some(shipping), Sampling::start(common, agent, target)?))
}
