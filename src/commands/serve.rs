//! `serve`, which runs a server until a signal, and `up`, which runs an agent beside it.

use std::process::ExitCode;

use agent::{Plan, SampleTarget};
use archive::StartupRetries;
use clock::Clock;
use tokio::time::Instant;

use super::agent::{RunningAgent, begin_stop};
use super::output::exit_code;
use super::server::Server;
use crate::settings::{self, Cli, Common};
use crate::signals::{DRAIN_TIME, Signals};
use crate::systemd;

pub async fn serve(common: &Common, settings: &settings::Server) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let start = async {
        // A server cannot start without its archive, so it retries one that does not answer.
        let _retries = StartupRetries::begin();
        let opened = Server::open(common, settings).await?;
        Ok(Server::start(opened, false))
    };
    let server = signals.unless_stopped(Box::pin(start)).await?;
    systemd::announce_ready();
    signals.stop().await;

    let deadline = begin_stop();
    Ok(exit_code(signals.unless_interrupted(Box::pin(server.stop(deadline))).await))
}

pub async fn up(
    cli: &Cli,
    server_settings: &settings::Server,
    agent_settings: &settings::Agent,
    clock: Clock,
) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let start = start_both(&cli.common, server_settings, agent_settings, clock);
    let (server, mut agent) = signals.unless_stopped(Box::pin(start)).await?;
    systemd::announce_ready();
    agent.run_until_stop(cli, &mut signals).await;

    let deadline = begin_stop();
    // The agent's last samples must reach the server before that flushes, and the flush needs its share of the time.
    let sign_off_by = Instant::now() + DRAIN_TIME / 2;
    let stop = agent.stop(deadline, sign_off_by, server.stop(deadline));
    Ok(exit_code(signals.unless_interrupted(Box::pin(stop)).await))
}

/// Starts both parts in an order that makes a failure harmless. The agent's settings and rights are checked before
/// the server writes anything, and the server acknowledges and prints nothing until the agent is known to work.
async fn start_both(
    common: &Common,
    server_settings: &settings::Server,
    agent_settings: &settings::Agent,
    clock: Clock,
) -> anyhow::Result<(Server, RunningAgent)> {
    let _retries = StartupRetries::begin();
    let config = agent_settings.config(common);
    let plan = Plan::checked(config.clone(), &clock).await?;
    anyhow::ensure!(!server_settings.read_only, "`up` records this host; to change nothing, run `serve --read-only`");
    let opened = Server::open(common, server_settings).await?;
    let mut agent = RunningAgent::start_shipping(&config, plan, clock.clone()).await?;
    let server = Server::start(opened, true);
    agent.start_sampling(&config, server.collector().map_or(SampleTarget::Default, SampleTarget::InProcess), clock)?;
    Ok((server, agent))
}
