//! `status`: what is shipped, lagging or waiting, found through the data directory, and the incidents in the archive.

mod archive;
mod collector;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use ::archive::disk::Lock;
use bytesize::ByteSize;
use chrono::{DateTime, Utc};
use incidents::Incident;
use serde::Serialize;
use shipper::{Behind, Condition, Health, LedgerView, Reason, Transfer};
use store::Store;
use web::ServerReport;

use super::AGENT_LOCK;
use crate::settings::{Common, Status};
use crate::state::{AgentState, RecorderState, SamplerState, ServerState, StateFile};
use crate::terminal::{count, say, say_json};

/// Beyond what the settings and the pacing allow.
const WARNING_LAG: Duration = Duration::from_secs(30);
const CRITICAL_LAG: Duration = Duration::from_mins(10);
const LISTED_LOGS: usize = 10;

/// In order of weight. Nagios's exit codes are in [`Level::exit_code`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum Level {
    Ok,
    Unknown,
    Warning,
    Critical,
}

#[derive(Serialize)]
struct Report {
    status: Level,
    sources: Vec<SourceReport>,
    /// About anything but one source.
    notes: Vec<Note>,
    /// Each is among the notes too.
    incidents: Vec<Incident>,
    /// Where a server runs.
    collector: Option<ServerReport>,
}

#[derive(Serialize)]
struct SourceReport {
    status: Level,
    state: &'static str,
    lag_seconds: u64,
    #[serde(flatten)]
    health: Health,
}

#[derive(Serialize)]
struct Note {
    status: Level,
    message: String,
}

#[derive(Serialize)]
struct HistoryLine {
    destination: String,
    #[serde(flatten)]
    transfer: Transfer,
}

pub async fn run(common: &Common, settings: &Status) -> anyhow::Result<ExitCode> {
    let data_dir = common.data_dir()?;
    if let Some(file) = &settings.file {
        return history(&data_dir, file, settings.json);
    }
    let report = report(common, &data_dir, Utc::now()).await?;
    if settings.json {
        say_json(&report)?;
    } else {
        print(&report);
    }
    Ok(report.status.exit_code())
}

async fn report(common: &Common, data_dir: &Path, now: DateTime<Utc>) -> anyhow::Result<Report> {
    let (mut sources, mut notes) = (Vec::new(), Vec::new());
    let mut note = |status, message: String| notes.push(Note { status, message });
    let (duties, agents_ledgers) = AgentState::load(data_dir)?.map(|agent| (agent.duties, agent.ledgers)).unzip();
    let is_duty = |name: &str| duties.iter().flatten().any(|duty| duty.is_shipped_here && duty.route.name() == name);

    let is_given_up = |ledger: &LedgerView| {
        !ledger.is_running && !is_duty(&ledger.name) && agents_ledgers.iter().any(|names| names.contains(&ledger.name))
    };

    let ledgers = LedgerView::all(data_dir);
    // A loss moves from a ledger to the archive, so the ledgers are read first.
    let mut incidents: Vec<Incident> =
        ledgers.iter().flatten().flat_map(|ledger| ledger.losses().unwrap_or_default()).collect();
    for duty in duties.iter().flatten().filter(|duty| duty.is_shipped_here) {
        if ledgers.iter().all(|ledger| ledger.as_ref().is_ok_and(|ledger| ledger.name != duty.route.name())) {
            note(
                Level::Unknown,
                format!("the ledger of {} is gone; send the agent SIGHUP to rebuild it", duty.route.origin),
            );
        }
    }
    for ledger in ledgers.into_iter().filter(|ledger| !ledger.as_ref().is_ok_and(is_given_up)) {
        match ledger.and_then(|ledger| Ok((ledger.health()?, ledger))) {
            Ok((Some(health), ledger)) => sources.push(judge(health, ledger.is_running, is_duty(&ledger.name), now)),
            Ok((None, ledger)) if ledger.is_running => note(Level::Unknown, "a source is in its first cycle".into()),
            Ok((None, _)) => {}
            Err(error) => note(Level::Unknown, error.to_string()),
        }
    }
    match &duties {
        Some(_) if !Lock::is_held(data_dir, AGENT_LOCK) => note(Level::Critical, "the agent is not running".into()),
        Some(duties) if !duties.iter().any(|duty| duty.is_shipped_here) => {
            note(Level::Ok, "waiting: this node has no logs to ship".into());
        }
        _ => {}
    }
    for (status, message) in recording_faults(data_dir, now.timestamp_millis())? {
        note(status, message);
    }
    let mut collector = None;
    match ServerState::load(data_dir)? {
        Some(server) if Store::is_running(data_dir) => match server.report().await {
            Ok(report) => {
                note(Level::Ok, format!("the server at {} records metrics in {}", server.url, server.tables()));
                notes.extend(collector::notes(&report, now.timestamp_millis()));
                collector = Some(report);
            }
            Err(error) => note(Level::Critical, error.to_string()),
        },
        Some(_) => note(Level::Critical, "the server is not running".into()),
        None => {}
    }
    if sources.is_empty() && notes.is_empty() {
        notes.push(Note {
            status: Level::Unknown,
            message: format!("nothing has run in {}; give the --data of the agent", data_dir.display()),
        });
    }
    for incident in archive::look(common, data_dir, &mut notes).await? {
        if incidents.iter().all(|known| known.id != incident.id) {
            incidents.push(incident);
        }
    }
    notes.extend(incidents.iter().map(|incident| Note { status: Level::Warning, message: incident.to_string() }));
    let status = sources
        .iter()
        .map(|source| source.status)
        .chain(notes.iter().map(|note| note.status))
        .max()
        .unwrap_or(Level::Unknown);
    Ok(Report { status, sources, notes, incidents, collector })
}

/// Those of an agent's samples, of its search for logs, and of its record of YARN's applications.
fn recording_faults(data_dir: &Path, now_ms: i64) -> anyhow::Result<Vec<(Level, String)>> {
    let mut faults = Vec::new();
    if let Some(sampler) = SamplerState::load(data_dir)?.filter(|sampler| sampler.is_expected) {
        let waited_s = sampler.oldest_unsent_ms.map(|oldest| (now_ms - oldest) / 1000).filter(|seconds| *seconds > 120);
        let delay = waited_s.map(|seconds| format!("host samples have reached no collector for {seconds} s"));
        faults.extend(delay.into_iter().chain(sampler.recent_refusal(now_ms)).map(|message| (Level::Warning, message)));
    }
    let Some(agent) = AgentState::load(data_dir)? else { return Ok(faults) };
    faults.extend(agent.problems.iter().map(|problem| (Level::Critical, problem.to_string())));
    if agent.applications.is_some() {
        faults.extend(
            RecorderState::load(data_dir)?.and_then(|state| state.failure).map(|cause| (Level::Critical, cause)),
        );
    }
    Ok(faults)
}

fn judge(health: Health, is_running: bool, is_duty: bool, now: DateTime<Utc>) -> SourceReport {
    // A mirror that has stopped reporting lags by at least its silence.
    let silence = (now - health.reported_at).to_std().unwrap_or_default();
    let overdue = |behind: &Behind| match behind.reason {
        Reason::Paced(slowdown) => behind.lag(now).saturating_sub(slowdown.interval()),
        _ => behind.lag(now),
    };
    let worst = health.behind.iter().map(overdue).fold(silence, Duration::max).saturating_sub(health.interval);
    let has_failures = health.behind.iter().any(|behind| matches!(behind.reason, Reason::Failed(_)));
    let (status, state) = match &health.condition {
        _ if !is_running && is_duty => (Level::Critical, "stopped"),
        _ if !is_running && health.is_complete() && health.has_ended => (Level::Ok, "finished"),
        _ if !is_running => (Level::Warning, "stopped"),
        Condition::Failing(_) | Condition::Unlisted => (Level::Critical, "failing"),
        Condition::Off => (Level::Warning, "off"),
        _ if has_failures => (Level::Critical, "failing"),
        _ if worst > CRITICAL_LAG => (Level::Critical, "lagging"),
        _ if worst > WARNING_LAG => (Level::Warning, "lagging"),
        _ if health.unheld_files > 0 => (Level::Warning, "at risk"),
        Condition::Empty | Condition::Missing => (Level::Ok, "waiting"),
        Condition::Shipping => (Level::Ok, "shipping"),
    };
    let lag = if state == "finished" { Duration::ZERO } else { health.lag(now) };
    SourceReport { status, state, lag_seconds: lag.as_secs(), health }
}

fn print(Report { status, sources, notes, .. }: &Report) {
    let lag = sources.iter().map(|source| source.lag_seconds).max().unwrap_or(0);
    let troubled = sources
        .iter()
        .filter(|source| source.status == *status)
        .map(|source| format!("{} is {}", source.health.source, source.state));
    let trouble =
        notes.iter().filter(|note| note.status == *status).map(|note| note.message.clone()).chain(troubled).next();
    let summary = trouble
        .filter(|_| *status != Level::Ok)
        .unwrap_or_else(|| format!("{}, lag {lag} s", count(sources.len(), "source")));
    // Nagios reads what follows a bar as figures.
    say(&format!("HOWDAH {}: {} | lag={lag}s", format!("{status:?}").to_uppercase(), summary.replace('|', "/")));
    for SourceReport { state, lag_seconds, health, .. } in sources {
        say(&format!("{state:<9}{} -> {}", health.source, health.destination));
        say(&format!("         {}, {}, lag {lag_seconds} s", count(health.objects, "file"), ByteSize(health.bytes)));
        if let Condition::Failing(cause) = &health.condition {
            say(&format!("         {cause}"));
        }
        for behind in health.behind.iter().take(LISTED_LOGS) {
            say(&format!("         {}: {} s behind: {}", behind.path, behind.lag(Utc::now()).as_secs(), behind.reason));
        }
        if health.behind_count > LISTED_LOGS {
            say(&format!("         and {} more", health.behind_count - LISTED_LOGS));
        }
        health.notices.iter().for_each(|notice| say(&format!("         {notice}")));
    }
    notes.iter().for_each(|note| say(&note.message));
}

fn history(data_dir: &Path, file: &str, is_json: bool) -> anyhow::Result<ExitCode> {
    let mut lines = Vec::new();
    for ledger in LedgerView::all(data_dir) {
        let ledger = ledger?;
        let health = ledger.health()?;
        // A whole path or URL of either end serves as well as a key.
        let mut ends = health.iter().flat_map(|health| [&health.source, &health.destination]);
        let key = ends.find_map(|root| file.strip_prefix(root)).unwrap_or(file).trim_start_matches('/');
        let destination = health.as_ref().map(|health| health.destination.clone()).unwrap_or_default();
        lines.extend(
            ledger
                .transfers(key)?
                .into_iter()
                .map(|transfer| HistoryLine { destination: destination.clone(), transfer }),
        );
    }
    if lines.is_empty() {
        anyhow::bail!("the ledgers in {} hold no key that contains {file}", data_dir.display());
    }
    if is_json {
        say_json(&lines)?;
        return Ok(ExitCode::SUCCESS);
    }
    for HistoryLine { destination, transfer: Transfer { time, key, action, len, sent, detail } } in lines {
        let detail = if detail.is_empty() || detail == key { String::new() } else { format!("  ({detail})") };
        say(&format!(
            "{}  {action:<9} {len:>12} bytes, {sent:>11} sent  {destination}/{key}{detail}",
            time.format("%Y-%m-%dT%H:%M:%S%.3fZ")
        ));
    }
    Ok(ExitCode::SUCCESS)
}

impl Level {
    fn exit_code(self) -> ExitCode {
        ExitCode::from(match self {
            Self::Ok => 0,
            Self::Warning => 1,
            Self::Critical => 2,
            Self::Unknown => crate::exit::NAGIOS_UNKNOWN,
        })
    }
}
