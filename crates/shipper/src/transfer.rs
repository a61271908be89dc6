//! Shipping one unit's files: append, finish or replace.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use archive::{Error, ErrorKind, Expect, Object, Write};

use crate::fingerprint::{Edges, Fingerprint, Stored, Tally};
use crate::framing::Framing;
use crate::lanes::Turn;
use crate::layout::{Job, Phase, Task};
use crate::ledger::Action;
use crate::plan::{Archived, Check, Policy, Seen, Slowdown, Step, plan};
use crate::records::{Known, Record};
use crate::site::Site;
use crate::source::{SourceFile, Writer, changed_meanwhile};
use crate::tail::Tail;

/// Before sending this much to a new key, it pays to ask whether another shipper has done so.
const ASK_FIRST_LEN: u64 = 8 * 1024 * 1024;

/// One unit's work in one cycle.
pub(crate) struct Worker {
    pub site: Arc<Site>,
    /// The unit's name.
    pub unit: String,
    pub turn: Turn,
    pub policy: Policy,
    pub now: SystemTime,
    /// The destination was listed just before this cycle, so a missing key is really missing.
    pub is_listing_fresh: bool,
}

/// New bytes that were left for later on purpose.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Paced {
    pub len: u64,
    pub slowdown: Slowdown,
    /// When the bytes before them were sent.
    pub archived_at: SystemTime,
}

impl Paced {
    /// The bytes of both.
    pub fn and(self, other: Self) -> Self {
        Self { len: self.len + other.len, archived_at: self.archived_at.min(other.archived_at), ..self }
    }
}

/// A job's file, open.
struct Opened<'a> {
    job: &'a Job,
    file: &'a dyn SourceFile,
    seen: Seen,
}

impl Worker {
    pub async fn run(mut self, tasks: Vec<Task>) -> Result<Option<Paced>, Error> {
        for task in &tasks {
            if self.site.records().is_done(task) {
                continue;
            }
            let paced = match task {
                Task::Ship(job) => self.ship(job).await?,
                Task::Retire { key, successor } => self.site.retire(key, successor).await.map(|()| None)?,
                Task::Rotate(entries) => self.rotate(entries).await?,
            };
            if paced.is_some() {
                return Ok(paced);
            }
        }
        Ok(None)
    }

    pub async fn ship(&mut self, job: &Job) -> Result<Option<Paced>, Error> {
        let site = self.site.clone();
        if !self.is_listing_fresh && !site.records().by_key.contains_key(&job.key) {
            let costly = (job.entry.stamp.len > ASK_FIRST_LEN).then_some(&job.key);
            for key in costly.into_iter().chain(&job.twin) {
                site.doubt(key);
            }
        }
        // The destination is looked at before the source, which is then never the older view.
        let existing = site.learn(&job.key).await?;
        let twin = match (&existing, &job.twin) {
            (None, Some(twin)) => site.learn(twin).await?,
            _ => None,
        };
        let is_continuing = existing.as_ref().is_some_and(|(object, known)| {
            object.len > 0 && known.source.is_some_and(|source| source.id == job.entry.stamp.id)
        });
        // Another shipper, or a write that landed unheard, may have published the final name.
        if let Some(name) = job.final_name.as_ref().filter(|_| !is_continuing && !self.is_listing_fresh) {
            site.doubt(name);
            if site.record(name).await?.is_some() {
                return Err(Error::new(ErrorKind::Conflict, format!("{name} has appeared in the archive")));
            }
        }
        let file = &*site.source.open(&job.entry).await?;
        if file.writer() == Writer::Present && file.stamp().len > site.records().archived_len(&job.key, file.stamp().id)
        {
            site.unshipped().note_opened(&self.unit, &job.entry, &job.key, file.stamp().len);
        }
        if self.policy.waits_for_close && file.writer() == Writer::Present {
            let len = file.stamp().len.saturating_sub(existing.map_or(0, |(object, _)| object.len));
            return Ok(Some(Paced { len, slowdown: Slowdown::OpenInYarn, archived_at: SystemTime::UNIX_EPOCH }));
        }
        let phase = if twin.is_some() { Phase::Ended } else { job.phase };
        let seen = Seen { stamp: file.stamp(), shippable_len: file.stamp().len, writer: file.writer(), phase };
        let mut opened = Opened { job, file, seen };

        if let Some((object, known)) = existing.as_ref().or(twin.as_ref()) {
            opened.hold_back_torn_chunk(object.len).await?;
            let is_continued = match plan(opened.seen, self.archived(object, known), self.policy) {
                Step::Wait(slowdown) => {
                    let len = opened.seen.shippable_len - object.len;
                    return Ok(Some(Paced { len, slowdown, archived_at: object.modified }));
                }
                Step::UpToDate if twin.is_none() => {
                    let is_settled = opened.is_settled(false);
                    if is_settled && !known.is_settled {
                        site.remember(object.clone(), Known { is_settled, ..known.clone() });
                    }
                    true
                }
                Step::UpToDate => self.extend(&opened, object, known, Check::Edges).await?,
                Step::Extend(check) => self.extend(&opened, object, known, check).await?,
                Step::Shorter => twin.is_none() && self.is_lagging_view(&opened, object, known).await?,
            };
            if is_continued {
                return Ok(None);
            }
        }
        if let Some((object, known)) = existing.clone().filter(|_| self.policy.is_daemon_log) {
            // The key belongs to its rotation for good. The next cycle finds this file a new one.
            self.disown(object, known);
            return Err(changed_meanwhile(&job.entry.path));
        }
        opened.hold_back_torn_chunk(0).await?;
        self.write_anew(&opened, existing.map(|(object, _)| object)).await?;
        Ok(None)
    }

    fn archived(&self, object: &Object, known: &Known) -> Archived {
        // A clock that was set back must not hold a file up.
        let since = |time: Option<SystemTime>| {
            time.and_then(|time| self.now.duration_since(time).ok()).unwrap_or(Duration::MAX)
        };
        let (since_written, since_proven) = (since(Some(object.modified)), since(known.proven_at));
        Archived { len: object.len, source: known.source, since_written, since_proven }
    }

    /// The DataNodes of an open file can disagree on its length, and a restarted one may know less
    /// than it did. While the bytes that it shows are the archived ones, nothing was replaced.
    async fn is_lagging_view(&self, opened: &Opened<'_>, object: &Object, known: &Known) -> Result<bool, Error> {
        let is_another_file = known.source.is_some_and(|source| source.id != opened.seen.stamp.id);
        if opened.seen.writer != Writer::Present || is_another_file {
            return Ok(false);
        }
        let (stored, len) = (Stored { storage: &*self.site.storage, object }, opened.seen.stamp.len);
        let archived = Edges::read(&stored, len).await.inspect_err(|_| self.site.doubt(&object.key))?;
        Ok(Edges::read(opened.file, len).await? == archived)
    }

    /// Continues `base`, which is the job's own object or its twin. False if the file does not begin with it.
    async fn extend(&mut self, opened: &Opened<'_>, base: &Object, known: &Known, check: Check) -> Result<bool, Error> {
        let (site, is_twin) = (self.site.clone(), base.key != opened.job.key);
        let has_grown = opened.seen.shippable_len > base.len;
        let (expect, action) =
            if is_twin { (Expect::Absent, Action::Finish) } else { (Expect::Version(&base.version), Action::Append) };
        let mut write = Write { key: &opened.job.key, expect, base: None };

        if has_grown && base.len < site.storage.min_base_len() {
            if !self.send(opened, write, Tally::default(), Some(known.fingerprint), action, Some(self.now)).await? {
                return Ok(false);
            }
        } else {
            let (matched, proven_at) = match check {
                Check::Edges => (Tally::resume(opened.file, known.fingerprint).await?, known.proven_at),
                Check::EveryByte => (Tally::prove(opened.file, known.fingerprint).await?, Some(self.now)),
            };
            let Some(tally) = matched else { return Ok(false) };
            if has_grown || is_twin {
                write.base = Some(base);
                self.send(opened, write, tally, None, action, proven_at).await?;
            } else {
                self.settle(opened, base.clone(), known.fingerprint, proven_at);
            }
        }
        if is_twin {
            site.remove(base).await?;
        }
        Ok(true)
    }

    async fn write_anew(&mut self, opened: &Opened<'_>, replaced: Option<Object>) -> Result<(), Error> {
        let mut write = Write { key: &opened.job.key, expect: Expect::Absent, base: None };
        if let Some(replaced) = &replaced {
            for key in &opened.job.dependents {
                if let Some(Record { object, .. }) = self.site.record(key).await? {
                    self.site.set_aside(&object).await?;
                    self.site.remove(&object).await?;
                }
            }
            self.site.set_aside(replaced).await?;
            write.expect = Expect::Version(&replaced.version);
        }
        let action = if replaced.is_some() { Action::Replace } else { Action::New };
        self.send(opened, write, Tally::default(), None, action, Some(self.now)).await.map(drop)
    }

    /// Sends the file from where `tally` ends. False if it does not begin with `must_match`.
    async fn send(
        &mut self,
        opened: &Opened<'_>,
        write: Write<'_>,
        tally: Tally,
        must_match: Option<Fingerprint>,
        action: Action,
        proven_at: Option<SystemTime>,
    ) -> Result<bool, Error> {
        let (file, path, end) = (opened.file, &opened.job.entry.path, opened.seen.shippable_len);
        let sent = end - tally.len();
        let _memory = self.turn.reserve(sent).await;
        let mut tail = Tail { file, path, turn: &self.turn, tally, end, must_match, is_replaced: false };
        let object = match self.site.write(write, &mut tail).await {
            Err(_) if tail.is_replaced => return Ok(false),
            written => written?,
        };
        self.site.ledger.log(write.key, action, object.len, sent, path);
        self.settle(opened, Object { modified: self.now, ..object }, tail.tally.fingerprint(), proven_at);
        Ok(true)
    }

    fn settle(&self, opened: &Opened<'_>, object: Object, fingerprint: Fingerprint, proven_at: Option<SystemTime>) {
        let is_settled = opened.is_settled(proven_at == Some(self.now));
        let known = Known {
            version: object.version.clone(),
            fingerprint,
            source: Some(opened.seen.stamp),
            is_settled,
            proven_at,
        };
        self.site.remember(object, known);
    }
}

impl Opened<'_> {
    async fn hold_back_torn_chunk(&mut self, archived_len: u64) -> Result<(), Error> {
        let len = self.seen.stamp.len;
        self.seen.shippable_len = match Framing::of(&self.job.entry.path) {
            Some(framing) if self.job.phase == Phase::Live && archived_len < len => {
                framing.whole_len(self.file, archived_len, len).await?
            }
            _ => len,
        };
        Ok(())
    }

    fn is_settled(&self, is_just_proven: bool) -> bool {
        self.seen.shippable_len == self.seen.stamp.len
            && match self.seen.writer {
                Writer::Present => false,
                Writer::Gone => true,
                Writer::Unknown => is_just_proven,
            }
    }
}
