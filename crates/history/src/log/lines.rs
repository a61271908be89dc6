//! Reads one file of an event log as batches of whole lines, on a blocking thread.
//!
//! A reader can resume where an earlier one stopped, so a growing log is decoded only once. When it meets a damaged
//! block, it notes a warning and searches for the next valid one.

use std::collections::VecDeque;
use std::sync::Arc;

use archive::Storage;
use bytes::{Buf, Bytes};
use memchr::{memchr, memrchr};
use serde::{Deserialize, Serialize};

use super::codec::{Codec, Decoder, MAGIC_LEN, Step};
use super::file_reader::FileReader;
use super::files::{Log, LogFile};
use crate::error::Error;

/// Spark's History Server has the same limit.
const MAX_LINE_LEN: usize = 256 * 1024 * 1024;
/// A batch ends with the first block that brings its whole lines to this length.
const BATCH_LEN: usize = 512 * 1024;

/// Where a line begins in a compressed file. Decoding can start only at a block, and a line can start anywhere in one.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct LinePosition {
    /// `None` until the file is long enough to tell.
    codec: Option<Codec>,
    /// The offset in the file of a block at or before the line.
    block_offset: u64,
    /// How much text lies between the start of that block and the line.
    text_to_skip: u64,
}

/// Reads lines from a file. An "offset" counts the file's bytes. A "text position" counts decoded bytes, from where
/// this reader started.
pub(crate) struct LineReader<'a> {
    storage: &'a Arc<dyn Storage>,
    file: &'a LogFile,
    /// Whether the file's writer may still append to it.
    may_grow: bool,
    file_reader: FileReader,
    /// `None` until the codec is known.
    decoder: Option<Decoder>,
    /// The bytes that have been fetched and not yet decoded.
    input: Bytes,
    /// The offset of the start of `input`.
    offset: u64,
    /// The offset of the block that is being decoded.
    block_offset: u64,
    /// Whether the reader is searching for a block, after damage or because it started in the middle of the file.
    is_seeking: bool,
    /// The text position up to which the file has been decoded.
    decoded_len: u64,
    /// The text position of the first line that has not been handed out.
    line_start: u64,
    /// Where decoding could start again. The first boundary is at or before `line_start`.
    boundaries: VecDeque<Boundary>,
    /// Whether the current line has passed [`MAX_LINE_LEN`], and is being dropped.
    is_line_too_long: bool,
    /// The text after the last line end.
    partial_line: Vec<u8>,
    /// What had to be skipped, as sentences for the user.
    pub warnings: Vec<String>,
}

/// The start of a block.
#[derive(Clone, Copy)]
struct Boundary {
    offset: u64,
    text_position: u64,
}

impl<'a> LineReader<'a> {
    /// Starts at `position` in `file`, which is one of the files of `log`.
    pub fn new(storage: &'a Arc<dyn Storage>, log: &Log, file: &'a LogFile, position: LinePosition) -> Self {
        Self { may_grow: log.may_grow(file), ..Self::at(storage, file, position) }
    }

    /// Starts at the first block at or after `offset`, so the first line may be a fragment. The codec cannot be told
    /// there, and is taken from `known`, which is any position in the same log.
    pub fn near(storage: &'a Arc<dyn Storage>, log: &Log, file: &'a LogFile, offset: u64, known: LinePosition) -> Self {
        match known.codec {
            Some(codec) if offset > 0 => {
                Self { may_grow: log.may_grow(file), ..Self::seeking(storage, file, codec, offset) }
            }
            _ => Self::new(storage, log, file, LinePosition::default()),
        }
    }

    fn seeking(storage: &'a Arc<dyn Storage>, file: &'a LogFile, codec: Codec, offset: u64) -> Self {
        let position = LinePosition { codec: Some(codec), block_offset: offset, text_to_skip: 0 };
        Self { is_seeking: true, ..Self::at(storage, file, position) }
    }

    fn at(storage: &'a Arc<dyn Storage>, file: &'a LogFile, position: LinePosition) -> Self {
        let offset = position.block_offset;
        Self {
            storage,
            file,
            may_grow: true,
            file_reader: FileReader::new(storage, file, offset),
            decoder: position.codec.map(Decoder::new),
            input: Bytes::new(),
            offset,
            block_offset: offset,
            is_seeking: false,
            decoded_len: 0,
            line_start: position.text_to_skip,
            boundaries: [Boundary { offset, text_position: 0 }].into(),
            is_line_too_long: false,
            partial_line: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Replaces the content of `batch` with the next whole lines. Returns false if there are none left.
    pub fn next_batch(&mut self, batch: &mut Vec<u8>) -> Result<bool, Error> {
        batch.clear();
        batch.append(&mut self.partial_line);
        let mut whole_lines_len = 0;
        while whole_lines_len < BATCH_LEN {
            let new_text_start = batch.len();
            match self.decode(batch)? {
                Step::NeedsMore => break,
                Step::Damaged => {
                    // The rest of the current line is lost, so its start is dropped too.
                    batch.truncate(whole_lines_len);
                    self.line_start = self.line_start.max(self.decoded_len);
                }
                Step::Decoded { .. } => whole_lines_len = self.accept_text(batch, new_text_start, whole_lines_len),
            }
        }
        self.partial_line = batch.split_off(whole_lines_len);
        Ok(!batch.is_empty())
    }

    /// The text after the last line end.
    pub fn partial_line(&self) -> &[u8] {
        &self.partial_line
    }

    /// Marks [`Self::partial_line`] as read, so that a reader that resumes here does not return it again.
    pub fn consume_partial_line(&mut self) {
        self.partial_line.clear();
        self.line_start = self.line_start.max(self.decoded_len);
    }

    /// Once the file has been read to its end, tells whether it stops in the middle of a line or of a block.
    pub fn is_truncated(&self) -> bool {
        let is_past_last_boundary = self.boundaries.back().is_some_and(|last| last.offset < self.offset);
        let is_inside_block = is_past_last_boundary || !self.input.is_empty();
        let is_inside_line = self.is_line_too_long || !self.partial_line.trim_ascii().is_empty();
        is_inside_block || is_inside_line
    }

    /// Returns the position of the first line that has not been handed out.
    pub fn position(&mut self) -> LinePosition {
        while self.boundaries.get(1).is_some_and(|next| next.text_position <= self.line_start) {
            self.boundaries.pop_front();
        }
        let boundary = self.boundaries[0];
        LinePosition {
            codec: self.codec(),
            block_offset: boundary.offset,
            text_to_skip: self.line_start - boundary.text_position,
        }
    }

    fn codec(&self) -> Option<Codec> {
        self.decoder.as_ref().map(|decoder| decoder.codec)
    }

    /// Looks at the text that was just decoded into `batch[start..]`. Drops what an earlier reader has handed out and
    /// any line that is too long, and returns the length of the whole lines in `batch`.
    fn accept_text(&mut self, batch: &mut Vec<u8>, start: usize, mut whole_lines_len: usize) -> usize {
        let new_len = (batch.len() - start) as u64;
        let already_read_len = self.line_start.saturating_sub(self.decoded_len - new_len).min(new_len);
        batch.drain(start..start + already_read_len as usize);

        if let Some(last_line_end) = memrchr(b'\n', &batch[start..]) {
            whole_lines_len = start + last_line_end + 1;
            self.line_start = self.decoded_len - (batch.len() - whole_lines_len) as u64;
            if std::mem::take(&mut self.is_line_too_long) {
                self.warnings.push(format!("A line of more than 256 MiB in {} is left out.", self.file.name()));
                let rest_of_long_line = memchr(b'\n', &batch[start..]).unwrap_or(0);
                whole_lines_len -= batch.drain(start..start + rest_of_long_line).len();
            }
        }
        if self.is_line_too_long || batch.len() - whole_lines_len > MAX_LINE_LEN {
            batch.truncate(whole_lines_len);
            batch.shrink_to(2 * BATCH_LEN);
            self.is_line_too_long = true;
        }
        whole_lines_len
    }

    /// Decodes the next block into `output`, fetching input as needed. [`Step::NeedsMore`] means the end of the file.
    fn decode(&mut self, output: &mut Vec<u8>) -> Result<Step, Error> {
        loop {
            let start = output.len();
            let step = self.step(output)?;
            match step {
                Step::Decoded { used, ends_block } => {
                    self.advance(used);
                    self.decoded_len += (output.len() - start) as u64;
                    self.is_seeking = false;
                    if ends_block {
                        self.block_offset = self.offset;
                        self.boundaries.push_back(Boundary { offset: self.offset, text_position: self.decoded_len });
                    }
                    return Ok(step);
                }
                Step::NeedsMore if self.fetch()? => {}
                Step::NeedsMore if !self.is_seeking => return self.at_end_of_file(),
                Step::NeedsMore if self.input.is_empty() => return Ok(step),
                // While seeking, a block that runs past the end of the file was a false match.
                Step::NeedsMore | Step::Damaged => {
                    self.start_seeking(self.offset);
                    self.advance(self.input.len().min(1));
                    return Ok(Step::Damaged);
                }
            }
        }
    }

    /// Decides whether the file has ended, or whether damage has only made a block seem to run past its end.
    ///
    /// A valid block after the start of the unfinished one shows that its length is damaged. A file that may grow is
    /// not searched: its last block is usually unfinished, and a false match would make the reader skip that for good.
    fn at_end_of_file(&mut self) -> Result<Step, Error> {
        let is_inside_block = self.block_offset < self.offset || !self.input.is_empty();
        let Some(codec) = self.codec().filter(|_| is_inside_block && !self.may_grow) else {
            return Ok(Step::NeedsMore);
        };
        let Some(next_block) =
            Self::seeking(self.storage, self.file, codec, self.block_offset + 1).find_next_block()?
        else {
            return Ok(Step::NeedsMore);
        };
        self.start_seeking(self.block_offset);
        self.file_reader = FileReader::new(self.storage, self.file, next_block);
        self.decoder = Some(Decoder::new(codec));
        self.input.clear();
        self.offset = next_block;
        Ok(Step::Damaged)
    }

    /// Returns the offset of the first block that decodes, if any. The reader must be seeking.
    fn find_next_block(mut self) -> Result<Option<u64>, Error> {
        let mut text = Vec::new();
        loop {
            let step = self.step(&mut text)?;
            match step {
                Step::Decoded { .. } if !text.is_empty() => return Ok(Some(self.offset)),
                Step::NeedsMore if self.fetch()? => {}
                _ if self.input.is_empty() => return Ok(None),
                _ => {
                    text.clear();
                    self.decoder = self.codec().map(Decoder::new);
                    self.advance(1);
                }
            }
        }
    }

    /// Warns once for each stretch of damage.
    fn start_seeking(&mut self, damage_offset: u64) {
        if !self.is_seeking {
            let name = self.file.name();
            self.warnings.push(format!("{name} is damaged near byte {damage_offset}, and events there are missing."));
        }
        self.is_seeking = true;
    }

    /// Runs the decoder once on the input at hand. While seeking, it first skips to where a block may begin.
    fn step(&mut self, output: &mut Vec<u8>) -> Result<Step, Error> {
        let codec = match self.codec() {
            Some(codec) => codec,
            None if self.input.len() < MAGIC_LEN => return Ok(Step::NeedsMore),
            None => Codec::detect(&self.input).map_err(|cause| Error::Unreadable(cause.to_string()))?,
        };
        if self.is_seeking {
            let Some(block_start) = codec.find_block(&self.input) else {
                // The last bytes are kept, because they may be the first half of a magic.
                self.advance(self.input.len().saturating_sub(MAGIC_LEN));
                return Ok(Step::NeedsMore);
            };
            self.advance(block_start);
            self.block_offset = self.offset;
        }
        Ok(self.decoder.get_or_insert_with(|| Decoder::new(codec)).step(&self.input, output))
    }

    /// Appends the file's next piece to the input. Returns false at the end of the file.
    fn fetch(&mut self) -> Result<bool, Error> {
        let Some(piece) = self.file_reader.next_piece()? else { return Ok(false) };
        self.input = if self.input.is_empty() { piece } else { [&self.input[..], &piece].concat().into() };
        Ok(true)
    }

    fn advance(&mut self, len: usize) {
        self.input.advance(len);
        self.offset += len as u64;
    }
}
