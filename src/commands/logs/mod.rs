//! `logs`: an application's container logs from the archive, as `yarn logs` prints them from a running cluster.

mod printer;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::pin::pin;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use archive::{Access, Location};
use container_logs::{Aggregated, Listing, Log, Shipped};
use futures::StreamExt;
use printer::Printer;

use super::exit_code;
use crate::settings::{Common, Logs};
use crate::terminal::{complain, count};

/// How many names an error offers in place of one that no log has.
const SUGGESTED_NAMES: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Aggregated,
    Shipped,
}

/// A log as one of the two ways has brought it into the archive.
struct ArchivedLog {
    log: Log,
    origin: Origin,
}

/// What the archive has of an application.
#[derive(Default)]
struct Search {
    logs: Vec<ArchivedLog>,
    /// Why logs may be missing.
    problems: Vec<String>,
}

pub async fn run(common: &Common, settings: &Logs) -> anyhow::Result<ExitCode> {
    if let Some(container) = settings.container {
        let owner = container.application();
        ensure!(owner == settings.application, "{container} belongs to {owner}, and not to {}", settings.application);
    }
    let archive = common.archive_or_default()?;
    let access = common.access()?;
    let mut clusters = access.storage(&archive)?.folders().await?;
    clusters.retain(|cluster| common.cluster.as_ref().is_none_or(|named| named == cluster));
    ensure!(!clusters.is_empty(), "{archive} holds no such cluster; check --archive and --cluster");

    let clusters: Vec<Location> = clusters.iter().map(|cluster| archive.join(cluster)).collect();
    let Search { mut logs, problems } = Search::run(&access, &clusters, settings).await;
    problems.iter().for_each(|problem| complain(problem));
    if logs.is_empty() {
        let subject = settings.container.map_or(settings.application.to_string(), |container| container.to_string());
        ensure!(problems.is_empty(), "no log of {subject} can be read");
        bail!("{archive} holds no log of {subject}; check the id. YARN aggregates logs when the application ends");
    }
    keep_named(&mut logs, &settings.file)?;
    logs.sort_by(|a, b| (a.log.container, &a.log.name, a.origin).cmp(&(b.log.container, &b.log.name, b.origin)));

    let mut printer = Printer::new(io::stdout());
    let printed = if settings.list { list(&logs, &mut printer) } else { print(&logs, &mut printer).await };
    match printed {
        Ok(is_whole) => Ok(exit_code(is_whole && problems.is_empty())),
        // A closed pipe is the reader's choice, as with `| head`.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(exit_code(problems.is_empty())),
        Err(error) => bail!("cannot write the logs: {error}"),
    }
}

impl Search {
    /// An application's id holds the millisecond at which its ResourceManager started, so only one cluster has it.
    /// Aggregated logs are cheap to find, and they show in which cluster the shipped logs are worth listing.
    async fn run(access: &Access, clusters: &[Location], settings: &Logs) -> Self {
        let mut search = Self::default();
        let mut candidates = clusters;
        for cluster in clusters {
            let found = Aggregated::new(access, cluster).files_of(settings.application, None).await;
            if found.files.is_empty() {
                search.note(&found.problems);
                continue;
            }
            // What could not be read in other clusters no longer matters.
            search.problems.clear();
            search.note(&found.problems);
            let listing = Listing::of(&found.files, settings.container).await;
            search.note(&listing.problems);
            search.add(listing.logs, Origin::Aggregated);
            candidates = std::slice::from_ref(cluster);
            break;
        }
        for cluster in candidates {
            match async { Shipped::new(access, cluster)?.logs_of(settings.application).await }.await {
                Ok(logs) if logs.is_empty() => {}
                Ok(mut logs) => {
                    logs.retain(|log| settings.container.is_none_or(|container| container == log.container));
                    search.add(logs, Origin::Shipped);
                    break;
                }
                Err(error) => search.note(&[error]),
            }
        }
        search
    }

    fn add(&mut self, logs: Vec<Log>, origin: Origin) {
        self.logs.extend(logs.into_iter().map(|log| ArchivedLog { log, origin }));
    }

    fn note(&mut self, problems: &[impl ToString]) {
        self.problems.extend(problems.iter().map(ToString::to_string));
    }
}

fn keep_named(logs: &mut Vec<ArchivedLog>, names: &[String]) -> anyhow::Result<()> {
    let is_wanted = |archived: &ArchivedLog| {
        names.is_empty() || names.iter().any(|name| name.trim().eq_ignore_ascii_case(&archived.log.name))
    };
    if !logs.iter().any(is_wanted) {
        let known: BTreeSet<&str> = logs.iter().map(|archived| archived.log.name.as_str()).collect();
        let known: Vec<&str> = known.into_iter().take(SUGGESTED_NAMES).collect();
        bail!("there is no log called {}; there are {}", names.join(" or "), known.join(", "));
    }
    logs.retain(is_wanted);
    Ok(())
}

fn list(logs: &[ArchivedLog], printer: &mut Printer<impl Write>) -> io::Result<bool> {
    logs.iter().try_for_each(|archived| printer.line(&archived.describe()))?;
    Ok(true)
}

/// Prints each log once, and returns whether all could be read. The node's own copy is printed only where it may
/// hold more than YARN's, as when the NodeManager died or the aggregated file is damaged.
async fn print(logs: &[ArchivedLog], printer: &mut Printer<impl Write>) -> io::Result<bool> {
    let mut is_all_whole = true;
    for copies in logs.chunk_by(|a, b| a.log.container == b.log.container && a.log.name == b.log.name) {
        let (aggregated, shipped) = copies.split_at(copies.partition_point(|copy| copy.origin == Origin::Aggregated));
        let is_aggregated_whole = print_each(aggregated, printer).await?;
        is_all_whole &= is_aggregated_whole;
        if aggregated.is_empty() || !is_aggregated_whole || total_size(shipped) > total_size(aggregated) {
            is_all_whole &= print_each(shipped, printer).await?;
        }
    }
    Ok(is_all_whole)
}

async fn print_each(logs: &[ArchivedLog], printer: &mut Printer<impl Write>) -> io::Result<bool> {
    let mut is_all_whole = true;
    for archived in logs {
        printer.line(&format!("==> {} <==", archived.describe()))?;
        let mut pieces = pin!(archived.log.read());
        let failure = loop {
            match pieces.next().await {
                Some(Ok(piece)) => printer.text(&piece)?,
                Some(Err(error)) => break Some(error),
                None => break None,
            }
        };
        printer.end_text()?;
        if let Some(error) = failure {
            complain(&format!("cannot read all of {}/{}: {error}", archived.log.container, archived.log.name));
            is_all_whole = false;
        }
    }
    Ok(is_all_whole)
}

fn total_size(logs: &[ArchivedLog]) -> u64 {
    logs.iter().fold(0, |total, archived| total.saturating_add(archived.log.size()))
}

impl ArchivedLog {
    fn describe(&self) -> String {
        let Log { container, name, host, .. } = &self.log;
        let origin = match self.origin {
            Origin::Aggregated => "aggregated by YARN",
            Origin::Shipped => "shipped from the node",
        };
        format!("{container}/{name} on {host}, {}, {origin}", count(self.log.size() as usize, "byte"))
    }
}
