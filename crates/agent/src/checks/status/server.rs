//! What `status` says about the server of a data directory.

use std::cmp::Reverse;
use std::path::Path;

use control::{Backlog, Intake, ServerReport, ServerState};

use super::report::Note;
use crate::text::count;

/// A post that was not stored is a warning for this long.
const PROBLEM_WARNING_MS: i64 = 10 * 60 * 1000;
/// The server flushes every 50 seconds, so this many waiting batches mean that the archive is five minutes behind.
const CRITICAL_UNFLUSHED_BATCHES: usize = 6;
const MAX_LISTED_PROBLEMS: usize = 5;
const MAX_LISTED_CLOCKS: usize = 20;

/// Returns the server's own report, if it runs and answers.
pub async fn check(data_dir: &Path, server: &ServerState, now_ms: i64, notes: &mut Vec<Note>) -> Option<ServerReport> {
    if !control::data_dir::is_running(data_dir) {
        notes.push(Note::critical("the server is not running"));
        return None;
    }
    let report = match server.report().await {
        Ok(report) => report,
        Err(error) => {
            notes.push(Note::critical(error.to_string()));
            return None;
        }
    };
    notes.push(Note::ok(format!("the server at {} records metrics in {}", server.url, server.tables())));
    describe_intake(&report.intake, now_ms, notes);
    describe_backlog(&report.backlog, notes);
    notes.extend(report.alerting_failures.iter().cloned().map(Note::warning));
    describe_clocks(&report.intake, notes);
    Some(report)
}

fn describe_intake(intake: &Intake, now_ms: i64, notes: &mut Vec<Note>) {
    let Intake {
        accepted_points, filtered_points, refused_points, empty_values, bad_entries, refused_requests, ..
    } = intake;
    notes.push(Note::ok(format!(
        "since its start: points accepted {accepted_points}, filtered {filtered_points}, refused {refused_points}; \
         empty values {empty_values}; bad entries {bad_entries}; refused posts {refused_requests}"
    )));
    for problem in intake.problems.iter().rev().take(MAX_LISTED_PROBLEMS) {
        let age_ms = now_ms - problem.time_ms;
        let message = format!("not stored, {} s ago: {}", age_ms / 1000, problem.message);
        notes.push(if age_ms < PROBLEM_WARNING_MS { Note::warning(message) } else { Note::ok(message) });
    }
}

fn describe_backlog(backlog: &Backlog, notes: &mut Vec<Note>) {
    let batches = backlog.unflushed_batches;
    if batches >= CRITICAL_UNFLUSHED_BATCHES {
        notes.push(Note::critical(format!("{batches} flushes wait for the archive; the server's log says why")));
    }
    for loss in &backlog.losses {
        notes.push(Note::critical(format!(
            "{loss}; the archive does not know of that yet, and the server's log says why"
        )));
    }
    for url in &backlog.silent_collectors {
        notes.push(Note::warning(format!(
            "the collector {url} does not answer; queries fail until it is back or its incident is accepted"
        )));
    }
    notes.extend(backlog.held_expiry.clone().map(Note::warning));
    if let Some(cause) = &backlog.upkeep_failure {
        let hours = count(backlog.unrolled_hours, "hour");
        notes.push(Note::warning(format!("upkeep fails, with {hours} not rolled up: {cause}")));
    }
}

/// Lists the senders whose clocks differ most from the server's.
fn describe_clocks(intake: &Intake, notes: &mut Vec<Note>) {
    let mut clocks: Vec<_> = intake.clocks.iter().collect();
    clocks.sort_by_key(|(_, clock)| Reverse(clock.skew_ms.unsigned_abs()));
    for (host, clock) in clocks.iter().take(MAX_LISTED_CLOCKS) {
        notes.push(Note::ok(format!("clock skew {:+} s: {host}", clock.skew_ms / 1000)));
    }
    if clocks.len() > MAX_LISTED_CLOCKS {
        let unlisted = count(clocks.len() - MAX_LISTED_CLOCKS, "more host");
        notes.push(Note::ok(format!("{unlisted} with less skew; --json lists all")));
    }
}
