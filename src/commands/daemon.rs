//! `up`, `serve` and `agent`: start the parts, wait for a signal, and stop them in order.

use std::convert::Infallible;
use std::future::pending;
use std::process::ExitCode;
use std::time::Duration;

use archive::disk::Lock;
use tokio::time::{Instant, sleep, timeout_at};

use super::log_shipping::{Change, LogShipping};
use super::sampling::{Sampling, Target};
use super::{AGENT_LOCK, exit_code};
use crate::settings::{self, Agent, Blame, Cli, Command, Common};
use crate::signals::{DRAIN_TIME, Request, Signals};
use crate::state::{AgentState, StateFile};
use crate::systemd;

/// The server's part. An agent has [`Infallible`] for it, and so links none of the server's code.
pub trait Serving: Sized {
    /// Ready to serve.
    type Opened;

    async fn open(common: &Common, settings: &settings::Server) -> anyhow::Result<Self::Opened>;
    fn start(opened: Self::Opened, is_up: bool) -> Self;
    /// For samples of the same process.
    fn collector(&self) -> Option<Box<dyn monitor::Collector>>;
    /// True if every acknowledged point is in the archive.
    async fn stop(self, deadline: Instant) -> bool;
}

struct Parts<S> {
    server: Option<S>,
    shipping: Option<LogShipping>,
    sampling: Option<Sampling>,
    _agent_lock: Option<Lock>,
}

/// What a running service wakes up for.
enum Event {
    Signal(Request),
    Shipping(Change),
    TimeToLook,
}

pub async fn run<S: Serving>(cli: &Cli) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let Parts { server, mut shipping, sampling, _agent_lock } = tokio::select! {
        parts = start::<S>(cli) => parts?,
        () = signals.stop() => anyhow::bail!("stopped before the start was complete"),
    };
    systemd::announce_ready();

    let looking_interval = cli.command.agent().map_or(Duration::from_hours(24), Agent::looking_interval);
    loop {
        let change =
            async { if let Some(shipping) = &mut shipping { shipping.next_change().await } else { pending().await } };
        let event = tokio::select! {
            request = signals.next() => Event::Signal(request),
            change = change => Event::Shipping(change),
            () = sleep(looking_interval) => Event::TimeToLook,
        };
        match (event, &mut shipping) {
            (Event::Signal(Request::Stop), _) => break,
            (Event::Signal(Request::Reload), Some(shipping)) => shipping.reload(cli).await,
            (Event::Shipping(change), Some(shipping)) => shipping.apply(change).await,
            (Event::TimeToLook, Some(shipping)) => shipping.look_for_work().await,
            (_, None) => {}
        }
    }

    systemd::announce_stopping();
    tracing::info!("stopping once all is in the archive");
    let deadline = Instant::now() + DRAIN_TIME;
    let (tell_drained, drained) = tokio::sync::oneshot::channel();
    let logs = async {
        let is_drained = if let Some(shipping) = shipping { shipping.drain(deadline).await } else { true };
        tell_drained.send(is_drained).ok();
        is_drained
    };
    // The last samples must reach a server in this process before that flushes, and the flush needs time too.
    let sign_off_by = if server.is_some() { Instant::now() + DRAIN_TIME / 2 } else { deadline };
    let is_drained = async { timeout_at(sign_off_by, drained).await == Ok(Ok(true)) };
    let metrics = async {
        let is_sent = if let Some(sampling) = sampling { sampling.stop(is_drained).await } else { true };
        is_sent & if let Some(server) = server { server.stop(deadline).await } else { true }
    };
    Ok(exit_code(signals.unless_interrupted(Box::pin(async { tokio::join!(metrics, logs) == (true, true) })).await))
}

/// Nothing is written before the settings and rights are checked, and nothing is acknowledged or printed
/// until every part is known to be able to start.
async fn start<S: Serving>(cli: &Cli) -> anyhow::Result<Parts<S>> {
    let common = &cli.common;
    // A server cannot start without its archive, and a new agent must prove its settings. An agent that has run before
    // starts at once, so that it samples and keeps hold of its logs during an outage.
    let must_reach_archive = cli.command.server().is_some() || !common.data_dir()?.join(AgentState::NAME).exists();
    let _patience = must_reach_archive.then(archive::Patience::begin);
    let plan = match cli.command.agent() {
        Some(agent) => Some(LogShipping::checked_plan(common, agent).await?),
        None => None,
    };
    let opened = match cli.command.server() {
        Some(settings) if settings.read_only && cli.command.agent().is_some() => {
            anyhow::bail!("`up` records this host; to change nothing, run `serve --read-only`")
        }
        Some(settings) => Some(S::open(common, settings).await?),
        None => None,
    };
    let Some((agent, plan)) = cli.command.agent().zip(plan) else {
        let server = opened.map(|opened| S::start(opened, false));
        return Ok(Parts { server, shipping: None, sampling: None, _agent_lock: None });
    };
    let lock = Lock::acquire(&common.data_dir()?, AGENT_LOCK, "run an agent").blame("data")?;
    let shipping = Some(LogShipping::start(plan).await?);
    let server = opened.map(|opened| S::start(opened, true));
    let target = match (&cli.command, server.as_ref().and_then(S::collector)) {
        (_, Some(collector)) => Target::InProcess(collector),
        (Command::Agent { collectors, .. }, None) => collectors.named().map_or(Target::Default, Target::Named),
        _ => Target::Default,
    };
    Ok(Parts { server, shipping, sampling: Sampling::start(common, agent, target)?, _agent_lock: Some(lock) })
}

impl Serving for Infallible {
    type Opened = Self;

    async fn open(_: &Common, _: &settings::Server) -> anyhow::Result<Self> {
        anyhow::bail!("an agent has no server")
    }

    fn start(opened: Self, _: bool) -> Self {
        opened
    }

    fn collector(&self) -> Option<Box<dyn monitor::Collector>> {
        match *self {}
    }

    async fn stop(self, _: Instant) -> bool {
        match self {}
    }
}
