//! Proof that an archive holds all that its source held when the question was asked.
//!
//! It changes nothing, and takes the ledger's word only where the source's listing and the
//! destination's version are both as the ledger last saw them.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use archive::{Access, Error, ErrorKind, Storage};
use bytesize::ByteSize;
use futures::StreamExt;
use tokio::time::Instant;

use crate::fingerprint::{Stored, Tally};
use crate::framing::Framing;
use crate::health::{Condition, Health, Reason};
use crate::layout::{Layout, Phase, Task, split};
use crate::ledger::LedgerView;
use crate::mirror::Route;
use crate::plan::Slowdown;
use crate::records::{Record, Records};
use crate::rotation::{is_related, may_start_a_key};
use crate::source::{Entry, FileId, Scan, Source, SourceFile, Standing, Writer};
use crate::unshipped::{Sighting, Unshipped};

const PARALLEL_FILES: usize = 8;
const PAUSE: Duration = Duration::from_secs(1);

/// How much to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only what the ledger cannot vouch for.
    Recorded,
    /// Every byte of the source and of the archive.
    EveryByte,
}

/// The outcome for one route.
#[derive(Debug, Default)]
pub struct Verdict {
    /// The source does not exist.
    pub is_missing: bool,
    /// Files that are archived.
    pub files: usize,
    /// Their total length.
    pub bytes: u64,
    /// How many of them may still grow.
    pub live_files: usize,
    /// What stands against an all-clear, a line each.
    pub findings: Vec<String>,
}

struct Verifier {
    source: Arc<dyn Source>,
    storage: Arc<dyn Storage>,
    layout: Layout,
    depth: Depth,
    ledger_since: Option<SystemTime>,
    /// The length of each file when it was first seen. What is written later is not asked about.
    /// Behind a router two files may have one id, so the path is part of the key.
    asked: HashMap<(FileId, String), u64>,
    confirmed: HashMap<(FileId, String), Proof>,
}

#[derive(Clone, Copy)]
struct Proof {
    len: u64,
    is_live: bool,
}

struct Question<'a> {
    entry: &'a Entry,
    phase: Phase,
    candidates: Vec<&'a Record>,
}

/// Compares a route's source and destination. If a process is shipping the route from `data_dir`,
/// it is asked to hold nothing back, and has `patience` to catch up.
pub async fn verify(
    route: &Route,
    access: &Access,
    data_dir: &Path,
    depth: Depth,
    patience: Duration,
) -> Result<Verdict, Error> {
    let deadline = Instant::now() + patience;
    let ledger = LedgerView::all(data_dir).into_iter().flatten().find(|ledger| ledger.name == route.name());
    let shipper = ledger.as_ref().filter(|ledger| ledger.is_running);
    let mut verifier = Verifier {
        source: route.origin.source(access, &route.destination, None)?,
        storage: access.storage(&route.destination)?,
        layout: route.origin.layout(),
        depth,
        ledger_since: ledger.as_ref().and_then(LedgerView::since),
        asked: HashMap::new(),
        confirmed: HashMap::new(),
    };
    let ask = |shipper: &LedgerView| {
        shipper.ask_to_ship_now().map_err(|cause| Error::io("ask the running howdah to ship now", &cause))
    };
    // It may hold the last bytes of a file that has no name any more, and only it can tell.
    let holder = shipper.filter(|_| route.origin.layout() == Layout::Rotating);
    holder.map(ask).transpose()?;
    let asked_at = SystemTime::now();
    loop {
        // The holder's unshipped files include deleted ones, which it still ships.
        let unshipped = ledger.as_ref().filter(|_| holder.is_none()).map(LedgerView::unshipped).transpose()?;
        let known = ledger.as_ref().map(LedgerView::known).unwrap_or_default();
        let (records, _) = Records::new(verifier.storage.list("", "").await?, known);
        let mut verdict = verifier.round(&records, Unshipped::new(unshipped.unwrap_or_default())).await?;
        if let Some(holder) = holder.filter(|_| verdict.findings.is_empty()) {
            verdict.findings = held_back(holder.health()?, asked_at);
        }
        match shipper {
            Some(shipper) if !verdict.findings.is_empty() && Instant::now() < deadline => {
                ask(shipper)?;
                tokio::time::sleep(PAUSE).await;
            }
            _ => {
                let stopped = ledger.as_ref().filter(|_| shipper.is_none() && verifier.layout == Layout::Rotating);
                if stopped.map(LedgerView::health).transpose()?.flatten().is_some_and(|health| !health.has_ended) {
                    verdict.findings.push("the agent has died, so logs may be vanishing unseen; start it again".into());
                }
                // Waiting mends no loss, so these come last.
                let losses = ledger.as_ref().map(LedgerView::losses).transpose()?;
                verdict.findings.extend(losses.iter().flatten().map(ToString::to_string));
                return Ok(verdict);
            }
        }
    }
}

/// What a shipper's report leaves open about the time before `asked_at`. A deleted file is never paced.
fn held_back(health: Option<Health>, asked_at: SystemTime) -> Vec<String> {
    match health {
        Some(health) if SystemTime::from(health.listed_at) >= asked_at => {
            let unshipped = health.behind.iter().filter(|behind| !matches!(behind.reason, Reason::Paced(_)));
            let findings = unshipped.map(|behind| format!("{}: {}", behind.path, behind.reason));
            findings.chain(Health::unheld_notice(health.unheld_files)).collect()
        }
        Some(Health { condition: Condition::Off, .. }) => vec!["shipping is switched off".to_owned()],
        _ => vec!["the agent has not confirmed that it holds no unshipped deleted file".to_owned()],
    }
}

impl Verifier {
    async fn round(&mut self, records: &Records, mut unshipped: Unshipped) -> Result<Verdict, Error> {
        let listed = match self.source.list(Scan::Full).await {
            Err(error) if error.kind == ErrorKind::NotFound => None,
            listed => Some(listed?),
        };
        let mut verdict = Verdict { is_missing: listed.is_none(), ..Verdict::default() };
        let mut listing = listed.unwrap_or_default();
        verdict.findings.extend(listing.problems.iter().map(|(_, error)| error.to_string()));
        verdict.findings.extend(listing.unfinished.iter().map(|path| format!("{path}: {}", Slowdown::OpenInYarn)));
        let plan = self.layout.plan(std::mem::take(&mut listing.entries), &records.keys());

        let mirrored_since = records.mirrored_since(self.ledger_since);
        let sighting = Sighting { listing: &listing, units: &plan.units, busy: &HashSet::new(), mirrored_since };
        for (_, lost) in unshipped.update(&sighting, records) {
            let missing = ByteSize(lost.missing_len(records));
            verdict.findings.push(format!("{}: it has vanished with at least {missing} not shipped", lost.path));
        }

        let mut questions = Vec::new();
        for task in plan.units.iter().flat_map(|unit| &unit.tasks) {
            self.ask(task, records, &mut questions, &mut verdict.findings);
        }

        let answers = questions.iter().map(|question| self.answer(question)).collect::<Vec<_>>();
        let answers: Vec<_> = futures::stream::iter(answers).buffered(PARALLEL_FILES).collect().await;
        for (Question { entry, .. }, (len, outcome)) in questions.iter().zip(answers) {
            if let Some(len) = len {
                self.asked.entry((entry.stamp.id, entry.path.clone())).or_insert(len);
            }
            match outcome {
                Ok(proof) => {
                    self.confirmed.insert((entry.stamp.id, entry.path.clone()), proof);
                    verdict.files += 1;
                    verdict.bytes += proof.len;
                    verdict.live_files += usize::from(proof.is_live);
                }
                Err(finding) => verdict.findings.push(format!("{}: {finding}", entry.path)),
            }
        }
        Ok(verdict)
    }

    fn ask<'a>(
        &self,
        task: &'a Task,
        records: &'a Records,
        questions: &mut Vec<Question<'a>>,
        findings: &mut Vec<String>,
    ) {
        match task {
            Task::Ship(job) => {
                questions.push(Question {
                    entry: &job.entry,
                    phase: job.phase,
                    candidates: Vec::from_iter(records.by_key.get(&job.key)),
                });
            }
            Task::Retire { key, successor } => {
                if records.by_key.get(key).is_some_and(|twin| twin.object.len > 0) && records.keys().contains(successor)
                {
                    findings.push(format!("{key}: it is still in the archive, where it hides {successor}"));
                }
            }
            Task::Rotate(entries) => {
                for entry in entries.iter().filter(|entry| {
                    entry.stamp.len > 0 && may_start_a_key(entry, records.mirrored_since(self.ledger_since))
                }) {
                    let is_own = |record: &Record| {
                        record.current().and_then(|known| known.source).is_some_and(|stamp| stamp.id == entry.stamp.id)
                    };
                    let neighbours = records.keys().in_dir(split(&entry.path).0).map(|(_, record)| record);
                    let mut candidates: Vec<&Record> = neighbours
                        .filter(|record| is_own(record) || is_related(&record.object.key, &entry.path))
                        .collect();
                    candidates.sort_by_key(|record| !is_own(record));
                    questions.push(Question { entry, phase: Phase::Unknown, candidates });
                }
            }
        }
    }

    /// The file's length, where it is known, and the proof or the finding.
    async fn answer(&self, question: &Question<'_>) -> (Option<u64>, Result<Proof, String>) {
        let Question { entry, phase, candidates } = question;
        let is_vouched_for = self.depth == Depth::Recorded
            && entry.standing != Standing::Reopened
            && candidates.iter().any(|record| record.settled_as() == Some(entry.stamp));
        let settled = is_vouched_for.then_some(Proof { len: entry.stamp.len, is_live: *phase == Phase::Live });
        if let Some(proof) = settled.or_else(|| self.confirmed.get(&(entry.stamp.id, entry.path.clone())).copied()) {
            return (Some(proof.len), Ok(proof));
        }
        match self.source.open(entry).await {
            Ok(file) => (
                Some(file.stamp().len),
                self.compare(question, &*file).await.unwrap_or_else(|error| Err(error.to_string())),
            ),
            Err(error) => (None, Err(error.to_string())),
        }
    }

    async fn compare(&self, question: &Question<'_>, file: &dyn SourceFile) -> Result<Result<Proof, String>, Error> {
        let len = file.stamp().len;
        let is_live = question.phase == Phase::Live || file.writer() == Writer::Present;
        if self.layout == Layout::Aggregated && file.writer() == Writer::Present {
            return Ok(Err(Slowdown::OpenInYarn.to_string()));
        }
        let asked = self.asked.get(&(file.stamp().id, question.entry.path.clone()));
        let mut needed = asked.map_or(len, |asked| len.min(*asked));
        if let Some(framing) = Framing::of(&question.entry.path).filter(|_| question.phase == Phase::Live) {
            needed = framing.whole_len(file, 0, needed).await?;
        }
        let mut finding = None;
        for record in &question.candidates {
            let archived = record.object.len;
            finding.get_or_insert(if archived < needed {
                format!("only {archived} of its {len} bytes are archived")
            } else if archived > len {
                format!("it has {len} bytes and its copy {archived}: it was cut short or replaced")
            } else if self.begins_with(file, record).await? {
                return Ok(Ok(Proof { len: archived, is_live }));
            } else {
                "its copy has other bytes".to_owned()
            });
        }
        Ok(Err(finding.unwrap_or_else(|| "it is not in the archive".to_owned())))
    }

    async fn begins_with(&self, file: &dyn SourceFile, record: &Record) -> Result<bool, Error> {
        let fingerprint = match record.current().filter(|_| self.depth == Depth::Recorded) {
            // A file of HDFS only grows.
            Some(known)
                if file.writer() != Writer::Unknown
                    && known.source.is_some_and(|stamp| stamp.id == file.stamp().id) =>
            {
                return Ok(Tally::resume(file, known.fingerprint).await?.is_some());
            }
            Some(known) => known.fingerprint,
            None => {
                let stored = Stored { storage: &*self.storage, object: &record.object };
                Tally::default().read_to(&stored, record.object.len).await?.fingerprint()
            }
        };
        Ok(Tally::prove(file, fingerprint).await?.is_some())
    }
}
