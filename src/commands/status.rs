//! `status`: prints the state of a data directory as a Nagios check, or the history of one log.

use std::process::ExitCode;

use agent::checks::status::{self, Level, Report, SourceReport, TransferRecord};
use bytesize::ByteSize;
use chrono::{DateTime, Utc};
use clock::Clock;
use shipper::{Condition, Transfer};

use crate::exit::NAGIOS_UNKNOWN;
use crate::settings::{Common, Status};
use crate::terminal::{count, say, say_json};

/// The most lagging logs that are listed for one source.
const MAX_LISTED_LOGS: usize = 10;

pub async fn run(common: &Common, settings: &Status, clock: &Clock) -> anyhow::Result<ExitCode> {
    let node = common.node();
    if let Some(file) = &settings.file {
        let transfers = status::transfers(node.data_dir()?, file)?;
        if settings.json {
            say_json(&transfers)?;
        } else {
            transfers.iter().for_each(print_transfer);
        }
        return Ok(ExitCode::SUCCESS);
    }

    let report = status::report(&node, clock).await?;
    if settings.json {
        say_json(&report)?;
    } else {
        say(&headline(&report));
        report.sources.iter().for_each(|source| print_source(source, clock.now()));
        report.notes.iter().for_each(|note| say(&note.message));
    }
    Ok(ExitCode::from(match report.status {
        Level::Ok => 0,
        Level::Warning => 1,
        Level::Critical => 2,
        Level::Unknown => NAGIOS_UNKNOWN,
    }))
}

/// The first line, which is the one that Nagios shows.
fn headline(report: &Report) -> String {
    let level = format!("{:?}", report.status).to_uppercase();
    let lag = report.sources.iter().map(|source| source.lag_seconds).max().unwrap_or(0);
    let summary =
        worst_trouble(report).unwrap_or_else(|| format!("{}, lag {lag} s", count(report.sources.len(), "source")));
    // Nagios reads everything after a bar as performance data.
    format!("HOWDAH {level}: {} | lag={lag}s", summary.replace('|', "/"))
}

/// Describes the first note, or else the first source, that has the report's level.
fn worst_trouble(report: &Report) -> Option<String> {
    if report.status == Level::Ok {
        return None;
    }
    if let Some(note) = report.notes.iter().find(|note| note.status == report.status) {
        return Some(note.message.clone());
    }
    let source = report.sources.iter().find(|source| source.status == report.status)?;
    Some(format!("{} is {}", source.health.source, source.state.as_str()))
}

fn print_source(source: &SourceReport, now: DateTime<Utc>) {
    let SourceReport { state, lag_seconds, health, .. } = source;
    let indented = |line: &str| say(&format!("{:9}{line}", ""));
    say(&format!("{:<9}{} -> {}", state.as_str(), health.source, health.destination));
    indented(&format!("{}, {}, lag {lag_seconds} s", count(health.objects, "file"), ByteSize(health.bytes)));
    if let Condition::Failing(cause) = &health.condition {
        indented(cause);
    }
    for log in health.behind.iter().take(MAX_LISTED_LOGS) {
        indented(&format!("{}: {} s behind: {}", log.path, log.lag(now).as_secs(), log.reason));
    }
    if health.behind_count > MAX_LISTED_LOGS {
        indented(&format!("and {} more", health.behind_count - MAX_LISTED_LOGS));
    }
    health.notices.iter().for_each(|notice| indented(notice));
}

fn print_transfer(record: &TransferRecord) {
    let destination = &record.destination;
    let Transfer { time, key, action, len, sent, detail } = &record.transfer;
    let time = time.format("%Y-%m-%dT%H:%M:%S%.3fZ");
    let detail = if detail.is_empty() || detail == key { String::new() } else { format!("  ({detail})") };
    say(&format!("{time}  {action:<9} {len:>12} bytes, {sent:>11} sent  {destination}/{key}{detail}"));
}
