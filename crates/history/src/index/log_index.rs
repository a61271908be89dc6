//! An application, and how far its log has been read. All of it blocks.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use archive::Storage;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::events::Parsed;
use crate::log::{File, Lines, Log, Place};
use crate::{Application, Error};

/// The first events hold times and ports, so they tell one run from another.
const FINGERPRINT_LEN: u64 = 4096;
const MAX_PARSERS: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Index {
    pub application: Application,
    /// As they were when the last pass began.
    files: Vec<File>,
    was_closed: bool,
    is_pass_complete: bool,
    /// The length and checksum of the log's first bytes.
    fingerprint: (u64, u64),
    /// Where the next pass goes on: in which file, and where in it.
    part: usize,
    place: Place,
}

impl Index {
    pub fn is_current(&self, log: &Log) -> bool {
        self.is_pass_complete && self.files == log.files
    }

    /// Reads what is new in `log`, or all of it if it is no longer the same. After an error it can go on.
    pub fn catch_up(&mut self, storage: &Arc<dyn Storage>, log: &Log) -> Result<(), Error> {
        let Some(first) = log.files.first() else { return Err(Error::Unreadable("it is empty".into())) };
        let (_, start) = Handle::current().block_on(storage.read(&first.key, 0..FINGERPRINT_LEN.min(first.len)))?;
        let known = start.get(..self.fingerprint.0 as usize).map(crc_fast::crc64_nvme);
        if known != Some(self.fingerprint.1) || !self.has_only_grown(log) {
            *self = Self::default();
        }
        self.fingerprint = (start.len() as u64, crc_fast::crc64_nvme(&start));
        (self.files, self.was_closed, self.is_pass_complete) = (log.files.clone(), !log.is_open, false);
        self.application.findings = OnceLock::new();
        loop {
            let file = &log.files[self.part];
            match self.read(&mut Lines::new(storage, file, self.place)) {
                Err(Error::Unreadable(cause)) if self.part > 0 => {
                    self.application.note_flaws([format!("{} is left out: {cause}.", file.name())]);
                }
                read => read?,
            }
            if self.part + 1 == log.files.len() {
                self.is_pass_complete = true;
                return Ok(());
            }
            if std::mem::take(&mut self.application.is_torn) {
                self.application.note_flaws([format!("{} ends in the middle of an event.", file.name())]);
            }
            (self.part, self.place) = (self.part + 1, Place::default());
        }
    }

    /// A closed log that changes has been mended or replaced.
    fn has_only_grown(&self, log: &Log) -> bool {
        if self.was_closed {
            return self.files == log.files;
        }
        self.files.iter().enumerate().all(|(part, old)| {
            log.files.get(part).is_some_and(|new| {
                let is_rewritten = new.len == old.len && new.key == old.key && new.version != old.version;
                let has_its_length = if part < self.part { new.len == old.len } else { new.len >= old.len };
                new.name() == old.name() && has_its_length && !is_rewritten
            })
        })
    }

    /// This thread decodes and applies, in order. Others parse, which is most of the work.
    fn read(&mut self, lines: &mut Lines) -> Result<(), Error> {
        let depth = 2 * std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MAX_PARSERS);
        let (mut parsing, mut batch, mut has_more) = (VecDeque::new(), Vec::new(), true);
        while has_more || !parsing.is_empty() {
            has_more = has_more && lines.next(&mut batch)?;
            if has_more {
                let batch = std::mem::take(&mut batch);
                parsing.push_back((spawn_blocking(move || (Parsed::of(&batch, |_| true), batch)), lines.place()));
            }
            self.application.note_flaws(lines.flaws.drain(..));
            if (parsing.len() >= depth || !has_more)
                && let Some((parser, place)) = parsing.pop_front()
            {
                let parsed;
                (parsed, batch) = Handle::current().block_on(parser)?;
                self.apply(parsed, place);
            }
        }
        // A last line that is whole needs no line end.
        let last = Parsed::of(lines.unended(), |_| true);
        if last.bad_lines.is_empty() && !lines.unended().is_empty() {
            lines.end_line();
        }
        self.apply(Parsed { bad_lines: Vec::new(), ..last }, lines.place());
        self.application.is_torn = lines.is_torn();
        Ok(())
    }

    fn apply(&mut self, Parsed { events, bad_lines }: Parsed, place: Place) {
        events.into_iter().for_each(|event| self.application.apply(event));
        bad_lines.into_iter().for_each(|cause| self.application.note_bad_line(cause));
        self.place = place;
    }
}
