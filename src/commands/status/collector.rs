//! What `status` says about a running server.

use web::{Intake, ServerReport};

use super::{Level, Note};
use crate::terminal::count;

/// For this long after it, something that was not stored is a warning.
const RECENT_MS: i64 = 600_000;
/// Five minutes of flushes.
const LATE_BATCHES: usize = 6;
const LISTED_PROBLEMS: usize = 5;
const LISTED_CLOCKS: usize = 20;

pub(super) fn notes(ServerReport { intake, backlog }: &ServerReport, now_ms: i64) -> Vec<Note> {
    let Intake {
        accepted_points, filtered_points, refused_points, empty_values, bad_entries, refused_requests, ..
    } = intake;
    let mut notes = Vec::new();
    let mut note = |status, message| notes.push(Note { status, message });
    note(
        Level::Ok,
        format!(
            "since its start: points accepted {accepted_points}, filtered {filtered_points}, refused {refused_points}; \
             empty values {empty_values}; bad entries {bad_entries}; refused posts {refused_requests}"
        ),
    );
    for problem in intake.problems.iter().rev().take(LISTED_PROBLEMS) {
        let age_ms = now_ms - problem.time_ms;
        let level = if age_ms < RECENT_MS { Level::Warning } else { Level::Ok };
        note(level, format!("not stored, {} s ago: {}", age_ms / 1000, problem.message));
    }
    if backlog.unflushed_batches >= LATE_BATCHES {
        note(
            Level::Critical,
            format!("{} flushes wait for the archive; the server's log says why", backlog.unflushed_batches),
        );
    }
    for loss in &backlog.losses {
        note(Level::Critical, format!("{loss}; the archive does not know of that yet, and the server's log says why"));
    }
    for url in &backlog.silent_collectors {
        note(
            Level::Warning,
            format!("the collector {url} does not answer; queries fail until it is back or its incident is accepted"),
        );
    }
    if let Some(hold) = &backlog.held_expiry {
        note(Level::Warning, hold.clone());
    }
    if let Some(cause) = &backlog.upkeep_failure {
        note(
            Level::Warning,
            format!("upkeep fails, with {} not rolled up: {cause}", count(backlog.unrolled_hours, "hour")),
        );
    }

    let mut clocks: Vec<_> = intake.clocks.iter().collect();
    clocks.sort_by_key(|(_, clock)| std::cmp::Reverse(clock.skew_ms.unsigned_abs()));
    for (host, clock) in clocks.iter().take(LISTED_CLOCKS) {
        note(Level::Ok, format!("clock skew {:+} s: {host}", clock.skew_ms / 1000));
    }
    if clocks.len() > LISTED_CLOCKS {
        note(
            Level::Ok,
            format!("{} with less skew; --json lists all", count(clocks.len() - LISTED_CLOCKS, "more host")),
        );
    }
    notes
}
