//! What a list shows of an application. It comes from the two ends of the log, so a list never needs a whole pass.

use std::sync::Arc;

use archive::Storage;
use serde::{Deserialize, Serialize};

use crate::events::{Event, Parsed};
use crate::log::{File, Lines, Log, Place};
use crate::{Error, Redacted};

const TAIL_LEN: u64 = 256 * 1024;
/// Spark logs its start within the first few events, and after the executors that came before it.
const MAX_HEAD_LINES: usize = 20_000;

/// Times are Unix milliseconds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names describe the fields")]
pub struct AttemptSummary {
    pub id: String,
    pub attempt: Option<String>,
    pub name: Redacted,
    pub user: String,
    pub spark_version: String,
    pub start_ms: i64,
    /// `None` while the log has no end event.
    pub end_ms: Option<i64>,
    /// Since Spark 4.
    pub exit_code: Option<i32>,
    pub last_event_ms: i64,
}

impl AttemptSummary {
    /// The end, or else the last event.
    pub fn until_ms(&self) -> i64 {
        self.end_ms.unwrap_or(self.last_event_ms)
    }

    /// Blocks.
    pub(crate) fn read(storage: &Arc<dyn Storage>, log: &Log) -> Result<Self, Error> {
        let unreadable = |cause: &str| Error::Unreadable(cause.to_owned());
        let first = log.files.first().filter(|_| log.len() > 0).ok_or_else(|| unreadable("it is empty"))?;
        let (mut summary, mut head) = (Self::default(), Lines::new(storage, first, Place::default()));
        let is_small = log.files.len() == 1 && first.len <= TAIL_LEN;
        summary.scan(&mut head, |summary, lines| !is_small && (!summary.id.is_empty() || lines > MAX_HEAD_LINES))?;
        if summary.id.is_empty() {
            return Err(unreadable(match (log.gap, summary.spark_version.is_empty()) {
                (Some(1), _) => "its first part is missing",
                (_, true) => "it holds no events of Spark",
                (_, false) => "it ends, or is damaged, before the application's start",
            }));
        }
        if let Some(last) = log.files.iter().rfind(|file| file.len > 0).filter(|_| !is_small) {
            summary.read_tail(storage, last, head.place(), log.is_open)?;
        }
        Ok(summary)
    }

    /// Goes further back until it finds the end event, or in an open log any event.
    fn read_tail(&mut self, storage: &Arc<dyn Storage>, file: &File, like: Place, is_open: bool) -> Result<(), Error> {
        let mut len = TAIL_LEN;
        loop {
            let (offset, mut tail) = (file.len.saturating_sub(len), Self::default());
            match tail.scan(&mut Lines::near(storage, file, offset, like), |_, _| false) {
                // A last part that is foreign costs only itself.
                Err(Error::Unreadable(_)) => return Ok(()),
                scanned => scanned?,
            }
            if offset == 0 || tail.end_ms.is_some() || is_open && tail.last_event_ms > 0 {
                (self.end_ms, self.exit_code) = (tail.end_ms.or(self.end_ms), tail.exit_code.or(self.exit_code));
                self.last_event_ms = self.last_event_ms.max(tail.last_event_ms);
                return Ok(());
            }
            len = len.saturating_mul(16);
        }
    }

    fn scan(&mut self, lines: &mut Lines, is_enough: impl Fn(&Self, usize) -> bool) -> Result<(), Error> {
        let (mut batch, mut seen) = (Vec::new(), 0);
        let mut has_more = true;
        while has_more && !is_enough(self, seen) {
            has_more = lines.next(&mut batch)?;
            let text = if has_more { &batch } else { lines.unended() };
            seen += memchr::memchr_iter(b'\n', text).count();
            // The others are costly and tell no time, or tell none that matters once the log has ended.
            let has_ended =
                self.end_ms.is_some() || memchr::memmem::find(text, b"SparkListenerApplicationEnd").is_some();
            let wanted = |name: &str| {
                name == "LogStart" || name.starts_with("Application") || !has_ended && !name.ends_with("Update")
            };
            Parsed::of(text, wanted).events.iter().for_each(|event| self.apply(event));
        }
        Ok(())
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        self.last_event_ms = self.last_event_ms.max(event.time_ms().unwrap_or(0));
        match event {
            Event::LogStart(version) => self.spark_version.clone_from(version),
            Event::ApplicationStart(start) => {
                (self.id, self.attempt, self.start_ms) = (start.id.clone(), start.attempt.clone(), start.time_ms);
                (self.name, self.user) = (start.name.clone(), start.user.clone());
            }
            Event::ApplicationEnd(end) => (self.end_ms, self.exit_code) = (Some(end.time_ms), end.exit_code),
            _ => {}
        }
    }
}
