//! `agent`: starts log shipping and sampling, runs them until a signal, and stops them in order. `up` does the same
//! beside a server.

use std::process::ExitCode;

use agent::{AgentConfig, LogShipping, Plan, SampleTarget, Sampling};
use archive::StartupRetries;
use archive::disk::Lock;
use clock::Clock;
use tokio::time::{Instant, timeout_at};

use super::output::{exit_code, report_drain};
use crate::settings::{self, Cli, Collectors};
use crate::signals::{DRAIN_TIME, Request, Signals};
use crate::systemd;

pub struct RunningAgent {
    shipping: LogShipping,
    sampling: Option<Sampling>,
    lock: Lock,
}

pub async fn run(
    cli: &Cli,
    collectors: &Collectors,
    settings: &settings::Agent,
    clock: Clock,
) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let config = settings.config(&cli.common);
    let start = async {
        // A new agent must prove its settings, so it retries an archive that does not answer. One that has run before
        // starts at once, so that it samples and holds its logs open during an outage.
        let _retries = (!agent::has_run(config.node.data_dir()?)).then(StartupRetries::begin);
        let plan = Plan::checked(config.clone(), &clock).await?;
        let mut agent = RunningAgent::start_shipping(&config, plan, clock.clone()).await?;
        agent.start_sampling(&config, collectors.named().map_or(SampleTarget::Default, SampleTarget::Named), clock)?;
        Ok(agent)
    };
    let mut agent = signals.unless_stopped(Box::pin(start)).await?;
    systemd::announce_ready();
    agent.run_until_stop(cli, &mut signals).await;

    let deadline = begin_stop();
    let stop = agent.stop(deadline, deadline, async { true });
    Ok(exit_code(signals.unless_interrupted(Box::pin(stop)).await))
}

/// Announces that the process is stopping, and returns the deadline for its drain.
pub fn begin_stop() -> Instant {
    systemd::announce_stopping();
    tracing::info!("stopping once all is in the archive");
    Instant::now() + DRAIN_TIME
}

impl RunningAgent {
    pub async fn start_shipping(config: &AgentConfig, plan: Plan, clock: Clock) -> anyhow::Result<Self> {
        let lock = agent::lock_data_dir(config.node.data_dir()?)?;
        Ok(Self { shipping: LogShipping::start(plan, clock).await?, sampling: None, lock })
    }

    /// This is a separate step because `up` starts its server in between, and then sends the samples there.
    pub fn start_sampling(&mut self, config: &AgentConfig, target: SampleTarget, clock: Clock) -> anyhow::Result<()> {
        self.sampling = Sampling::start(config, target, clock)?;
        Ok(())
    }

    /// Follows changes of the cluster and of the settings. `cli` holds the settings that the process started with.
    pub async fn run_until_stop(&mut self, cli: &Cli, signals: &mut Signals) {
        loop {
            tokio::select! {
                request = signals.next() => match request {
                    Request::Stop => return,
                    Request::Reload => match self.reload(cli).await {
                        Ok(()) => tracing::info!("settings reloaded"),
                        Err(error) => tracing::warn!("the old settings stay: {error}"),
                    },
                },
                change = self.shipping.next_change() => self.shipping.apply(change).await,
            }
        }
    }

    async fn reload(&mut self, started_with: &Cli) -> anyhow::Result<()> {
        if let Some(sampling) = &self.sampling {
            sampling.rediscover_daemons();
        }
        let cli = Cli::load()?;
        let Some(settings) = cli.command.agent() else { return Ok(()) };
        if let Some(setting) = cli.needs_restart(started_with) {
            anyhow::bail!("a change of {setting} needs a restart");
        }
        Ok(self.shipping.reload(settings.config(&cli.common)).await?)
    }

    /// Drains the logs and the samples side by side, and returns whether everything was delivered.
    ///
    /// The agent signs off with its collector only if the logs are drained by `sign_off_by`. `after_samples` runs once
    /// the last sample is sent, and its result counts too.
    pub async fn stop(
        self,
        deadline: Instant,
        sign_off_by: Instant,
        after_samples: impl Future<Output = bool>,
    ) -> bool {
        let Self { shipping, sampling, lock: _lock } = self;
        let (drained_sender, drained_receiver) = tokio::sync::oneshot::channel();
        let logs = async {
            let is_drained = report_drain(&shipping.drain(deadline).await);
            drained_sender.send(is_drained).ok();
            is_drained
        };
        let metrics = async {
            let logs_drained = async { timeout_at(sign_off_by, drained_receiver).await == Ok(Ok(true)) };
            let is_sent = match sampling {
                Some(sampling) => report_drain(&sampling.stop(logs_drained).await),
                None => true,
            };
            let is_flushed = after_samples.await;
            is_sent && is_flushed
        };
        let (are_metrics_delivered, are_logs_delivered) = tokio::join!(metrics, logs);
        are_metrics_delivered && are_logs_delivered
    }
}
