//! Judges each source of logs by the last report that its mirror wrote into its ledger.

use std::time::Duration;

use chrono::{DateTime, Utc};
use shipper::{Behind, Condition, Health, LedgerView, Reason};

use super::report::{Level, Note, SourceReport, SourceState};
use crate::state::AgentState;

/// These limits apply to the lag beyond what the interval and the pacing allow.
const WARNING_LAG: Duration = Duration::from_secs(30);
const CRITICAL_LAG: Duration = Duration::from_mins(10);

/// Whether a process is shipping a source.
#[derive(Clone, Copy)]
enum Process {
    Running,
    /// The agent should be shipping the source.
    AgentStopped,
    /// The source was that of a `push`, which is allowed to end.
    PushStopped,
}

pub fn check(
    ledgers: &[Result<LedgerView, archive::Error>],
    agent: Option<&AgentState>,
    now: DateTime<Utc>,
    notes: &mut Vec<Note>,
) -> Vec<SourceReport> {
    let agent_routes: Vec<_> = agent.into_iter().flat_map(AgentState::shipped_routes).collect();
    for route in &agent_routes {
        // A ledger that cannot be opened may be this route's, and gets its own note below.
        if ledgers.iter().all(|ledger| ledger.as_ref().is_ok_and(|ledger| ledger.name != route.name())) {
            let origin = &route.origin;
            notes.push(Note::unknown(format!("the ledger of {origin} is gone; send the agent SIGHUP to rebuild it")));
        }
    }

    let mut reports = Vec::new();
    for ledger in ledgers {
        let ledger = match ledger {
            Ok(ledger) => ledger,
            Err(error) => {
                notes.push(Note::unknown(error.to_string()));
                continue;
            }
        };
        let process = if ledger.is_running {
            Process::Running
        } else if agent_routes.iter().any(|route| route.name() == ledger.name) {
            Process::AgentStopped
        } else if agent.is_some_and(|agent| agent.ledgers.contains(&ledger.name)) {
            // The agent shipped this source once, and is done with it.
            continue;
        } else {
            Process::PushStopped
        };
        match ledger.health() {
            Ok(Some(health)) => reports.push(judge(health, process, now)),
            Ok(None) if ledger.is_running => notes.push(Note::unknown("a source is in its first cycle")),
            Ok(None) => {}
            Err(error) => notes.push(Note::unknown(error.to_string())),
        }
    }
    reports
}

fn judge(health: Health, process: Process, now: DateTime<Utc>) -> SourceReport {
    let (status, state) = match process {
        Process::Running => judge_running(&health, now),
        Process::AgentStopped => (Level::Critical, SourceState::Stopped),
        Process::PushStopped if health.is_complete() && health.has_ended => (Level::Ok, SourceState::Finished),
        Process::PushStopped => (Level::Warning, SourceState::Stopped),
    };
    let lag = if state == SourceState::Finished { Duration::ZERO } else { health.lag(now) };
    SourceReport { status, state, lag_seconds: lag.as_secs(), health }
}

fn judge_running(health: &Health, now: DateTime<Utc>) -> (Level, SourceState) {
    let has_failed_logs = health.behind.iter().any(|log| matches!(log.reason, Reason::Failed(_)));
    let excess_lag = excess_lag(health, now);
    match &health.condition {
        Condition::Failing(_) | Condition::Unlisted => (Level::Critical, SourceState::Failing),
        Condition::Off => (Level::Warning, SourceState::Off),
        _ if has_failed_logs => (Level::Critical, SourceState::Failing),
        _ if excess_lag > CRITICAL_LAG => (Level::Critical, SourceState::Lagging),
        _ if excess_lag > WARNING_LAG => (Level::Warning, SourceState::Lagging),
        _ if health.unheld_files > 0 => (Level::Warning, SourceState::AtRisk),
        Condition::Empty | Condition::Missing => (Level::Ok, SourceState::Waiting),
        Condition::Shipping => (Level::Ok, SourceState::Shipping),
    }
}

/// The worst lag of any log, less the time for which the interval and the pacing make it wait on purpose.
fn excess_lag(health: &Health, now: DateTime<Utc>) -> Duration {
    // A mirror that has stopped reporting lags by at least the age of its last report.
    let report_age = (now - health.reported_at).to_std().unwrap_or_default();
    let unpaced_lag = |log: &Behind| match log.reason {
        Reason::Paced(slowdown) => log.lag(now).saturating_sub(slowdown.interval()),
        _ => log.lag(now),
    };
    health.behind.iter().map(unpaced_lag).fold(report_age, Duration::max).saturating_sub(health.interval)
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: DateTime<Utc> = DateTime::UNIX_EPOCH;

    /// The report of a mirror that is up to date at [`START`], and whose interval is five seconds.
    fn up_to_date() -> Health {
        Health {
            source: "/logs".into(),
            destination: "/archive".into(),
            reported_at: START,
            listed_at: START,
            interval: Duration::from_secs(5),
            has_ended: false,
            condition: Condition::Shipping,
            objects: 1,
            bytes: 1,
            behind_count: 0,
            behind: Vec::new(),
            notices: Vec::new(),
            losses: Vec::new(),
            unheld_files: 0,
            live_logs: None,
        }
    }

    #[test]
    fn a_mirror_that_stops_reporting_becomes_a_warning_and_then_critical() {
        for (seconds, expected) in
            [(35, Level::Ok), (36, Level::Warning), (605, Level::Warning), (606, Level::Critical)]
        {
            let report = judge(up_to_date(), Process::Running, START + Duration::from_secs(seconds));
            assert_eq!((report.status, report.lag_seconds), (expected, seconds));
        }
    }

    #[test]
    fn only_a_push_that_ended_in_order_counts_as_finished() {
        let later = START + Duration::from_hours(1);
        for (process, has_ended, expected) in [
            (Process::PushStopped, true, (Level::Ok, SourceState::Finished, 0)),
            (Process::PushStopped, false, (Level::Warning, SourceState::Stopped, 3600)),
            (Process::AgentStopped, true, (Level::Critical, SourceState::Stopped, 3600)),
        ] {
            let report = judge(Health { has_ended, ..up_to_date() }, process, later);
            assert_eq!((report.status, report.state, report.lag_seconds), expected);
        }
    }
}
