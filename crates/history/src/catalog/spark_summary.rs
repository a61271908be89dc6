//! Reads the summary of a Spark event log from its two ends, so that listing applications never replays a whole log.

use std::sync::Arc;

use archive::Storage;
use diagnosis::names::WORKLOAD_SETTING;
use memchr::memmem;
use serde::de::IgnoredAny;

use crate::error::Error;
use crate::events::{ParsedLines, leading_name};
use crate::log::{Account, LinePosition, LineReader, Log, LogFile, ReadBudget, check_zip};
use crate::model::{ACL_MARKS, AttemptSummary, ViewAcl};

/// How much of a log's end is read at first. A log that is no longer than this is read whole.
const TAIL_LEN: u64 = 256 * 1024;
/// The search for the end of the last job gives up once it has read this much of a file.
const MAX_TAIL_LEN: u64 = 64 << 20;
/// The search for the application's start gives up after this many lines. The event comes early, but after those of
/// all the executors that had registered by then.
const MAX_HEAD_LINES: usize = 20_000;

struct SummaryReader<'a> {
    storage: &'a Arc<dyn Storage>,
    log: &'a Log,
    account: Account,
}

/// What a stretch of a log has shown.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
struct Scan {
    summary: AttemptSummary,
    line_count: usize,
    running_jobs: usize,
    /// Whether the wanted events matter even where the application's end is near.
    reads_past_end: bool,
    /// Whether the last event that may have a time was skipped for its length.
    may_lack_last_time: bool,
    /// Whether a line with the settings has been seen.
    has_environment: bool,
    /// Whether the file was damaged or cut short.
    is_broken: bool,
    /// The warning about what did not fit in memory, if anything did not.
    lack_of_memory: Option<String>,
    /// Where the stretch ends.
    position: LinePosition,
}

/// Reads the summary of `log`. It must be called on a blocking thread.
pub(crate) fn read_summary(
    storage: &Arc<dyn Storage>,
    log: &Log,
    budget: &ReadBudget,
) -> Result<AttemptSummary, Error> {
    let Some(first) = log.files.first().filter(|_| log.files.iter().any(|file| file.unzipped_len() > 0)) else {
        return Err(Error::Unreadable("it is empty".to_owned()));
    };
    let reader = SummaryReader { storage, log, account: budget.account() };
    let is_read_whole = log.files.len() == 1 && first.len <= TAIL_LEN;
    let head =
        if is_read_whole { reader.read_from(first, 0, LinePosition::default()) } else { reader.read_head(first) };
    if let Err(Error::Unreadable(_)) = head {
        check_zip(storage, first, budget)?;
    }
    let head = head?;
    if head.summary.id.is_empty() {
        return Err(Error::Unreadable(head.why_there_is_no_start(log)));
    }
    let mut summary = head.summary;
    if head.is_broken && !head.has_environment {
        summary.acl = ViewAcl::unknown();
    }
    if !is_read_whole {
        let tail = reader.read_tail(first, head.position)?;
        summary.end_ms = tail.end_ms.or(summary.end_ms);
        summary.exit_code = tail.exit_code.or(summary.exit_code);
        summary.last_event_ms = summary.last_event_ms.max(tail.last_event_ms);
        summary.is_idle_at_termination = tail.is_idle_at_termination;
        summary.last_work = tail.last_work;
    }
    if summary.workload.needs_program {
        summary.workload = reader.read_first_work(first)?.workload;
    }
    // A job that began long before the end may still have been running, and only the whole log shows that.
    if summary.is_idle_at_termination {
        summary.is_idle_at_termination = reader.read_jobs()?.is_idle_at_termination;
    }
    Ok(summary)
}

impl SummaryReader<'_> {
    fn open(&self, file: &LogFile, offset: u64, known: LinePosition) -> Result<LineReader, Error> {
        LineReader::near(self.storage, self.log, file, offset, known, &self.account)
    }

    /// Reads up to the application's start.
    fn read_head(&self, file: &LogFile) -> Result<Scan, Error> {
        let lines = self.open(file, 0, LinePosition::default())?.skipping_long_lines(is_line_of_application);
        let is_enough = |scan: &Scan| !scan.summary.id.is_empty() || scan.line_count > MAX_HEAD_LINES;
        Scan::default().read(lines, may_have_time, is_enough)
    }

    /// Reads up to the first job or query that tells which program this is.
    fn read_first_work(&self, file: &LogFile) -> Result<AttemptSummary, Error> {
        fn is_wanted(name: &str) -> bool {
            matches!(name, "JobStart" | "SQLExecutionStart") || is_of_application(name)
        }
        let lines = self
            .open(file, 0, LinePosition::default())?
            .skipping_long_lines(|line| leading_name(line).is_some_and(is_wanted));
        let is_enough = |scan: &Scan| {
            !scan.summary.id.is_empty() && !scan.summary.workload.needs_program || scan.line_count > MAX_HEAD_LINES
        };
        Ok(Scan { reads_past_end: true, ..Scan::default() }.read(lines, is_wanted, is_enough)?.summary)
    }

    /// Reads the end of the last file that has an event with a time, and further back if no job ends there. `known` is a position in `first`.
    fn read_tail(&self, first: &LogFile, known: LinePosition) -> Result<AttemptSummary, Error> {
        let extension = |file: &LogFile| file.name().split_once('.').map(|(_, extension)| extension.to_owned());
        let mut last: Option<AttemptSummary> = None;
        for file in self.log.files.iter().rev().filter(|file| file.len > 0) {
            let is_like_first = extension(file) == extension(first);
            let tail = match self.read_end(file, Some(known).filter(|_| is_like_first), last.is_some()) {
                Ok(tail) if tail.last_event_ms > 0 => tail,
                // A last part that is not an event log must not hide the application.
                Ok(_) | Err(Error::Unreadable(_)) => continue,
                Err(error) => return Err(error),
            };
            let is_second = last.is_some();
            let last_work = tail.last_work.clone();
            let found = AttemptSummary { last_work, ..last.take().unwrap_or(tail) };
            let found = last.insert(found);
            if is_second || found.last_work.is_known() || found.end_ms.is_none() {
                break;
            }
        }
        Ok(last.unwrap_or_default())
    }

    /// Reads ever more of the end of `file`, until that holds the application's end and that of a job. For an open
    /// log, which probably has no end, any event with a time will do. With `has_end`, a later file holds the application's.
    fn read_end(&self, file: &LogFile, known: Option<LinePosition>, has_end: bool) -> Result<AttemptSummary, Error> {
        let known = match known {
            None if file.len > TAIL_LEN => {
                let lines = self.open(file, 0, LinePosition::default())?.skipping_long_lines(|_| false);
                Scan::default().read(lines, |_| false, |scan| scan.line_count > 0)?.position
            }
            known => known.unwrap_or_default(),
        };
        let mut len = if known.is_packed { file.len } else { TAIL_LEN };
        loop {
            let offset = file.len.saturating_sub(len);
            let tail = self.read_from(file, offset, known)?.summary;
            let is_enough = if has_end || tail.end_ms.is_some() {
                tail.last_work.is_known() || len >= MAX_TAIL_LEN
            } else {
                self.log.is_open && tail.last_event_ms > 0
            };
            if offset == 0 || is_enough {
                return Ok(tail);
            }
            len = len.saturating_mul(16);
        }
    }

    /// Reads `file` from `offset` to its end. A long line, such as a query's plan, matters only if it is the last event
    /// of a log that has no end. So it is skipped at first.
    fn read_from(&self, file: &LogFile, offset: u64, known: LinePosition) -> Result<Scan, Error> {
        let read = |is_needed| {
            let lines = self.open(file, offset, known)?.skipping_long_lines(is_needed);
            Scan::default().read(lines, may_have_time, |_| false)
        };
        let scan = read(is_line_of_application)?;
        if scan.summary.end_ms.is_none() && scan.may_lack_last_time {
            return read(|line| may_line_have_time(line) || is_line_of_application(line));
        }
        Ok(scan)
    }

    /// Reads the starts and ends of all jobs, and the removals of executors.
    fn read_jobs(&self) -> Result<AttemptSummary, Error> {
        fn is_wanted(name: &str) -> bool {
            matches!(name, "JobStart" | "JobEnd" | "ExecutorRemoved")
        }
        let read_all = self.log.files.iter().try_fold(Scan::default(), |scan, file| {
            let lines = self.open(file, 0, LinePosition::default())?;
            scan.read(lines.skipping_long_lines(|line| leading_name(line).is_some_and(is_wanted)), is_wanted, |_| false)
        });
        match read_all {
            // A job may be running in the file that cannot be read.
            Err(Error::Unreadable(_)) => Ok(AttemptSummary::default()),
            read_all => Ok(read_all?.summary),
        }
    }
}

impl Scan {
    /// Applies the events whose names `is_wanted` accepts, until there are none left or `is_enough` says so.
    fn read(
        mut self,
        mut reader: LineReader,
        is_wanted: fn(&str) -> bool,
        is_enough: impl Fn(&Self) -> bool,
    ) -> Result<Self, Error> {
        let mut spare = Vec::new();
        while !is_enough(&self) {
            let Some(lines) = reader.next_batch(spare)? else {
                self.apply(reader.partial_line(), is_wanted);
                self.is_broken = reader.is_truncated();
                break;
            };
            self.apply(&lines.text, is_wanted);
            self.may_lack_last_time |= reader.skipped_line().is_some_and(may_line_have_time);
            spare = lines.into_spare();
        }
        self.position = reader.position();
        let warnings = reader.warnings();
        self.is_broken |= !warnings.sentences.is_empty();
        self.lack_of_memory = warnings.sentences.pop().filter(|_| warnings.has_lacked_memory);
        Ok(self)
    }

    fn apply(&mut self, lines: &[u8], is_wanted: fn(&str) -> bool) {
        self.line_count += memchr::memchr_iter(b'\n', lines).count();
        // Once there is an end, only the events that tell how the work has ended matter.
        let has = |text: &str| memmem::find(lines, text.as_bytes()).is_some();
        let has_end = !self.reads_past_end && (self.summary.end_ms.is_some() || has("SparkListenerApplicationEnd"));
        // An environment is large, and tasks are many. So they are parsed only if they may have something to tell.
        let environment = line_with(lines, "SparkListenerEnvironmentUpdate");
        let may_have_acls = environment.is_some_and(|line| {
            ACL_MARKS.into_iter().any(|mark| memmem::find(line, mark.as_bytes()).is_some())
                || serde_json::from_slice::<IgnoredAny>(line).is_err()
        });
        // This stays only if the line cannot be parsed.
        if may_have_acls && !self.has_environment {
            self.summary.acl = ViewAcl::unknown();
        }
        self.has_environment |= environment.is_some();
        let has_wanted_setting = may_have_acls || has(WORKLOAD_SETTING);
        let has_task_error = has("\"ExceptionFailure\"");
        let is_telling = |name: &str| match name {
            "JobEnd" | "SQLExecutionEnd" => true,
            "EnvironmentUpdate" => has_wanted_setting,
            "TaskEnd" if has_task_error => true,
            _ => is_of_application(name) || !has_end && is_wanted(name),
        };
        for event in &ParsedLines::parse(lines, is_telling).events {
            self.may_lack_last_time &= event.time_ms().is_none();
            self.summary.apply(event, &mut self.running_jobs);
        }
    }

    fn why_there_is_no_start(self, log: &Log) -> String {
        let has_events = !self.summary.spark_version.is_empty() || self.summary.last_event_ms > 0;
        let cause = match self.lack_of_memory {
            Some(warning) => return warning,
            None if log.gap == Some(1) || has_events && log.may_lack_start() => "its first part is missing",
            None if self.summary.spark_version.is_empty() && !(self.is_broken && self.position.is_packed) => {
                "it holds no events of Spark"
            }
            None => "it ends, or is damaged, before the application's start",
        };
        cause.to_owned()
    }
}

/// The first of `lines` that contains `text`.
fn line_with<'a>(lines: &'a [u8], text: &str) -> Option<&'a [u8]> {
    let at = memmem::find(lines, text.as_bytes())?;
    let start = memchr::memrchr(b'\n', &lines[..at]).map_or(0, |end| end + 1);
    lines[start..].split(|byte| *byte == b'\n').next()
}

fn is_of_application(name: &str) -> bool {
    matches!(name, "LogStart" | "DBCEventLoggingListenerMetadata") || name.starts_with("Application")
}

/// The environment counts, however long it is, because it has the ACLs.
fn is_line_of_application(line: &[u8]) -> bool {
    leading_name(line).is_some_and(|name| is_of_application(name) || name == "EnvironmentUpdate")
}

fn may_line_have_time(line: &[u8]) -> bool {
    leading_name(line).is_some_and(may_have_time)
}

/// Updates, such as those of the environment or of a plan, are large and carry no time.
fn may_have_time(name: &str) -> bool {
    !name.ends_with("Update")
}
