//! One file of an event log as batches of whole lines, from any place on. All of it blocks.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use archive::Storage;
use bytes::Bytes;
use memchr::{memchr, memrchr};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::File;
use super::codec::{Codec, Decoder, MAGIC_LEN, Step};
use crate::Error;

/// As in Spark's History Server.
const MAX_LINE_LEN: usize = 256 * 1024 * 1024;
const BATCH_LEN: usize = 512 * 1024;
/// A look at a log's head needs one small read, and a long pass needs few requests.
const READ_LENS: Range<u64> = 256 * 1024..8 * 1024 * 1024;

/// A file's bytes, in pieces that are fetched one ahead.
pub(crate) struct Source {
    storage: Arc<dyn Storage>,
    key: String,
    unasked: Range<u64>,
    read_len: u64,
    ahead: Option<JoinHandle<Result<Bytes, archive::Error>>>,
}

/// Where a line begins: so many decoded bytes after the block at `offset`.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Place {
    codec: Option<Codec>,
    offset: u64,
    skip: u64,
}

pub(crate) struct Lines {
    source: Source,
    name: String,
    decoder: Option<Decoder>,
    input: Bytes,
    /// Of `input` in the file.
    offset: u64,
    /// It is not known to be at a block's start.
    is_seeking: bool,
    /// How much was decoded: in all, and before the line that has not ended.
    decoded: u64,
    line_start: u64,
    /// Offsets of blocks, with how much was decoded before each. The first is at or before `line_start`.
    boundaries: VecDeque<(u64, u64)>,
    is_line_too_long: bool,
    unended: Vec<u8>,
    /// What had to be passed over.
    pub flaws: Vec<String>,
}

impl Source {
    pub fn new(storage: &Arc<dyn Storage>, file: &File, offset: u64) -> Self {
        Self {
            storage: storage.clone(),
            key: file.key.clone(),
            unasked: offset..file.len,
            read_len: READ_LENS.start,
            ahead: None,
        }
    }

    /// `None` at the length that the file was listed with.
    pub fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let is_first = self.read_len == READ_LENS.start;
        let Some(read) = self.ahead.take().or_else(|| self.ask()) else { return Ok(None) };
        if !is_first {
            self.ahead = self.ask();
        }
        Ok(Some(Handle::current().block_on(read)??))
    }

    fn ask(&mut self) -> Option<JoinHandle<Result<Bytes, archive::Error>>> {
        let range = self.unasked.start..self.unasked.end.min(self.unasked.start + self.read_len);
        (self.unasked.start, self.read_len) = (range.end, READ_LENS.end.min(4 * self.read_len));
        let (storage, key) = (self.storage.clone(), self.key.clone());
        (!range.is_empty()).then(|| tokio::spawn(async move { Ok(storage.read(&key, range).await?.1) }))
    }
}

impl Lines {
    pub fn new(storage: &Arc<dyn Storage>, file: &File, place: Place) -> Self {
        Self {
            source: Source::new(storage, file, place.offset),
            name: file.name().to_owned(),
            decoder: place.codec.map(Decoder::new),
            input: Bytes::new(),
            offset: place.offset,
            is_seeking: false,
            decoded: 0,
            line_start: place.skip,
            boundaries: [(place.offset, 0)].into(),
            is_line_too_long: false,
            unended: Vec::new(),
            flaws: Vec::new(),
        }
    }

    /// From the first block after `offset`, if the codec is that of the place `like`. The first line may be a fragment.
    pub fn near(storage: &Arc<dyn Storage>, file: &File, offset: u64, like: Place) -> Self {
        let codec = like.codec.filter(|_| offset > 0);
        Self {
            is_seeking: codec.is_some(),
            ..Self::new(storage, file, Place { codec, offset: codec.map_or(0, |_| offset), skip: 0 })
        }
    }

    /// Fills `batch` with the next whole lines. False at the end.
    pub fn next(&mut self, batch: &mut Vec<u8>) -> Result<bool, Error> {
        batch.clear();
        batch.append(&mut self.unended);
        let mut ended_len = 0;
        while ended_len < BATCH_LEN {
            let start = batch.len();
            match self.decode(batch)? {
                Step::NeedsMore => break,
                Step::Damaged => {
                    batch.truncate(ended_len);
                    self.line_start = self.line_start.max(self.decoded);
                }
                Step::Done { .. } => ended_len = self.take_in(batch, start, ended_len),
            }
        }
        self.unended = batch.split_off(ended_len);
        Ok(!batch.is_empty())
    }

    /// What follows the last line end.
    pub fn unended(&self) -> &[u8] {
        &self.unended
    }

    /// Counts [`Self::unended`] as read.
    pub fn end_line(&mut self) {
        self.unended.clear();
        self.line_start = self.line_start.max(self.decoded);
    }

    /// At the end: whether the file stops in the middle of a line or of a block.
    pub fn is_torn(&self) -> bool {
        let is_in_block =
            self.boundaries.back().is_some_and(|(offset, _)| *offset < self.offset) || !self.input.is_empty();
        is_in_block || self.is_line_too_long || !self.unended.trim_ascii().is_empty()
    }

    /// Of the first line that was not handed out.
    pub fn place(&mut self) -> Place {
        while self.boundaries.get(1).is_some_and(|(_, decoded)| *decoded <= self.line_start) {
            self.boundaries.pop_front();
        }
        let (offset, decoded) = self.boundaries[0];
        Place { codec: self.decoder.as_ref().map(|decoder| decoder.codec), offset, skip: self.line_start - decoded }
    }

    /// Drops from the new bytes, at `start`, what was read before and what is too long. Returns the length of the whole lines.
    fn take_in(&mut self, batch: &mut Vec<u8>, start: usize, mut ended_len: usize) -> usize {
        let added = batch.len() - start;
        let known = self.line_start.saturating_sub(self.decoded - added as u64).min(added as u64);
        batch.drain(start..start + known as usize);
        if let Some(last) = memrchr(b'\n', &batch[start..]) {
            self.line_start = self.decoded - (batch.len() - start - last - 1) as u64;
            ended_len = start + last + 1;
            if std::mem::take(&mut self.is_line_too_long) {
                self.flaws.push(format!("A line of more than 256 MiB in {} is left out.", self.name));
                let tail_len = memchr(b'\n', &batch[start..]).unwrap_or(0);
                ended_len -= batch.drain(start..start + tail_len).len();
            }
        }
        if self.is_line_too_long || batch.len() - ended_len > MAX_LINE_LEN {
            batch.truncate(ended_len);
            batch.shrink_to(2 * BATCH_LEN);
            self.is_line_too_long = true;
        }
        ended_len
    }

    /// [`Step::NeedsMore`] comes only at the file's end.
    fn decode(&mut self, output: &mut Vec<u8>) -> Result<Step, Error> {
        loop {
            let (start, step) = (output.len(), self.step(output)?);
            match step {
                Step::Done { used, is_at_boundary } => {
                    self.advance(used);
                    (self.decoded, self.is_seeking) = (self.decoded + (output.len() - start) as u64, false);
                    self.boundaries.extend(is_at_boundary.then_some((self.offset, self.decoded)));
                }
                Step::NeedsMore if self.fetch()? => continue,
                Step::NeedsMore if !self.is_seeking || self.input.is_empty() => {}
                // While seeking, a block that runs past the end was none.
                Step::NeedsMore | Step::Damaged => {
                    if !self.is_seeking {
                        self.flaws.push(format!(
                            "{} is damaged near byte {}, and events there are missing.",
                            self.name, self.offset
                        ));
                    }
                    self.is_seeking = true;
                    self.advance(self.input.len().min(1));
                    return Ok(Step::Damaged);
                }
            }
            return Ok(step);
        }
    }

    fn step(&mut self, output: &mut Vec<u8>) -> Result<Step, Error> {
        let codec = match &self.decoder {
            Some(decoder) => decoder.codec,
            None if self.input.len() < MAGIC_LEN => return Ok(Step::NeedsMore),
            None => Codec::of(&self.input).map_err(|cause| Error::Unreadable(cause.to_owned()))?,
        };
        if self.is_seeking {
            let found = codec.find_block(&self.input);
            self.advance(found.unwrap_or(self.input.len().saturating_sub(MAGIC_LEN)));
            if found.is_none() {
                return Ok(Step::NeedsMore);
            }
        }
        Ok(self.decoder.get_or_insert_with(|| Decoder::new(codec)).step(&self.input, output))
    }

    fn fetch(&mut self) -> Result<bool, Error> {
        let Some(more) = self.source.next()? else { return Ok(false) };
        self.input = if self.input.is_empty() { more } else { [&self.input[..], &more].concat().into() };
        Ok(true)
    }

    fn advance(&mut self, len: usize) {
        bytes::Buf::advance(&mut self.input, len);
        self.offset += len as u64;
    }
}
