//! `push`: one directory, mirrored once or until a signal.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};
use shipper::{Condition, Mirror, OpenFiles, Origin, Route, Throttle};
use tokio::time::Instant;

use super::exit_code;
use crate::settings::{Cli, Command, Common, Push};
use crate::shipping::{Ending, Fleet, report_leftovers};
use crate::signals::{DRAIN_TIME, Request, Signals};
use crate::terminal::{count, say};

const BAR: &str = "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";

pub async fn run(common: &Common, push: &Push) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let mut fleet = Fleet::new(&common.data_dir()?, &push.pacing, OpenFiles::default());
    let route = Route { origin: Origin::Directory(push.source.clone()), destination: push.destination.clone() };
    let mut mirror = fleet.open(route, &common.access()?)?;
    let checked = async {
        let _patience = archive::Patience::begin();
        mirror.check_destination().await?;
        if push.once { Ok(()) } else { mirror.check_source().await }
    };
    tokio::select! {
        checked = checked => checked?,
        () = signals.stop() => bail!("stopped before the start was complete"),
    }
    if push.once {
        return once(mirror, fleet.lanes(), &mut signals).await.map(exit_code);
    }

    fleet.launch(mirror);
    while let Request::Reload = signals.next().await {
        match Cli::load().map(|cli| cli.command) {
            Ok(Command::Push(reloaded)) => {
                fleet.lanes().limit_bandwidth(reloaded.pacing.bandwidth);
                tracing::info!("settings reloaded");
            }
            Ok(_) => {}
            Err(error) => tracing::warn!("the old settings stay: {error}"),
        }
    }
    let drain = fleet.end(Ending::Drain(Instant::now() + DRAIN_TIME));
    Ok(exit_code(signals.unless_interrupted(drain).await))
}

async fn once(mut mirror: Mirror, lanes: &Throttle, signals: &mut Signals) -> anyhow::Result<bool> {
    // It draws on a terminal only.
    let bar = ProgressBar::new(0).with_style(ProgressStyle::with_template(BAR)?);
    let finished = tokio::select! {
        health = mirror.ship_once() => Some(health),
        () = signals.stop() => None,
        never = follow(&bar, lanes) => match never {},
    };
    bar.finish_and_clear();
    let Some(health) = finished else {
        let drain = async { report_leftovers(&mirror.drain(Instant::now() + DRAIN_TIME, true).await) };
        return Ok(signals.unless_interrupted(drain).await);
    };
    if health.condition == Condition::Missing {
        bail!("cannot ship {}: it does not exist; check the path", health.source);
    }
    let is_complete = report_leftovers(&health);
    if is_complete {
        let (files, sent) = (count(health.objects, "file"), ByteSize(lanes.traffic().sent));
        say(&format!("{} is up to date: {files}, {}; {sent} sent", health.destination, ByteSize(health.bytes)));
    }
    Ok(is_complete)
}

async fn follow(bar: &ProgressBar, lanes: &Throttle) -> std::convert::Infallible {
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let traffic = lanes.traffic();
        bar.set_length(traffic.announced.max(traffic.sent));
        bar.set_position(traffic.sent);
    }
}
