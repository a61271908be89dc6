//! Reads the summary of a Spark event log from its two ends, so that listing applications never replays a whole log.

use std::sync::Arc;

use archive::Storage;
use memchr::memmem;

use crate::error::Error;
use crate::events::ParsedLines;
use crate::log::{LinePosition, LineReader, Log, LogFile};
use crate::model::AttemptSummary;

/// How much of a log's end is read at first. A log that is no longer than this is read whole.
const TAIL_LEN: u64 = 256 * 1024;
/// The search for the application's start gives up after this many lines. The event comes early, but after those of
/// all the executors that had registered by then.
const MAX_HEAD_LINES: usize = 20_000;

/// Reads the summary of `log`. It must be called on a blocking thread.
pub(crate) fn read_summary(storage: &Arc<dyn Storage>, log: &Log) -> Result<AttemptSummary, Error> {
    let Some(first) = log.files.first().filter(|_| log.len() > 0) else {
        return Err(Error::Unreadable("it is empty".to_owned()));
    };
    let is_read_whole = log.files.len() == 1 && first.len <= TAIL_LEN;
    let mut head = LineReader::new(storage, log, first, LinePosition::default());
    let mut summary =
        scan(&mut head, |summary, lines| !is_read_whole && (!summary.id.is_empty() || lines > MAX_HEAD_LINES))?;
    if summary.id.is_empty() {
        let cause = if log.gap == Some(1) {
            "its first part is missing"
        } else if summary.spark_version.is_empty() {
            "it holds no events of Spark"
        } else {
            "it ends, or is damaged, before the application's start"
        };
        return Err(Error::Unreadable(cause.to_owned()));
    }
    if !is_read_whole && let Some(last) = log.files.iter().rfind(|file| file.len > 0) {
        match read_tail(storage, log, last, head.position()) {
            Ok(tail) => {
                summary.end_ms = tail.end_ms.or(summary.end_ms);
                summary.exit_code = tail.exit_code.or(summary.exit_code);
                summary.last_event_ms = summary.last_event_ms.max(tail.last_event_ms);
            }
            // A last part that is not an event log must not hide the application.
            Err(Error::Unreadable(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(summary)
}

/// Reads ever more of the end of `file`, until that holds the application's end. For an open log, which probably has no
/// end, any event with a time will do.
fn read_tail(
    storage: &Arc<dyn Storage>,
    log: &Log,
    file: &LogFile,
    known: LinePosition,
) -> Result<AttemptSummary, Error> {
    let mut len = TAIL_LEN;
    loop {
        let offset = file.len.saturating_sub(len);
        let tail = scan(&mut LineReader::near(storage, log, file, offset, known), |_, _| false)?;
        if offset == 0 || tail.end_ms.is_some() || log.is_open && tail.last_event_ms > 0 {
            return Ok(tail);
        }
        len = len.saturating_mul(16);
    }
}

/// Summarises batches of lines until there are none left, or until `is_enough` accepts the summary and the number of
/// lines so far.
fn scan(reader: &mut LineReader, is_enough: impl Fn(&AttemptSummary, usize) -> bool) -> Result<AttemptSummary, Error> {
    let mut summary = AttemptSummary::default();
    let mut batch = Vec::new();
    let mut line_count = 0;
    let mut has_more = true;
    while has_more && !is_enough(&summary, line_count) {
        has_more = reader.next_batch(&mut batch)?;
        let lines = if has_more { &batch } else { reader.partial_line() };
        line_count += memchr::memchr_iter(b'\n', lines).count();
        // Other events matter only for the time of the last one, and so only while there is no end. Updates, such as
        // those of the environment or of a plan, are large and carry no time.
        let has_end = summary.end_ms.is_some() || memmem::find(lines, b"SparkListenerApplicationEnd").is_some();
        let is_wanted =
            |name: &str| name == "LogStart" || name.starts_with("Application") || !has_end && !name.ends_with("Update");
        for event in &ParsedLines::parse(lines, is_wanted).events {
            summary.apply(event);
        }
    }
    Ok(summary)
}
