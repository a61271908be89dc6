//! Turns the files of a log into lines of text.
//!
//! `files` works out which objects of a directory make up one log. `file_reader` fetches the bytes of one of them,
//! `codec` decompresses them a block at a time, and `lines` cuts the text into lines and skips damage.

mod codec;
mod file_reader;
mod files;
mod lines;

#[cfg(feature = "fuzzing")]
pub(crate) use codec::{Codec, Decoder, Step};
pub(crate) use file_reader::FileReader;
pub(crate) use files::{IN_PROGRESS, Log, LogFile, ROLLING_DIR_PREFIX, STATUS_FILE_PREFIX};
pub(crate) use lines::{LinePosition, LineReader};
