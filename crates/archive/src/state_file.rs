//! Small JSON files that hold a program's state, with a version and a checksum.
//!
//! ```text
//! {"format":1,"checksum":<CRC-32C of the version and the text of the state>,"state":...}
//! ```
//!
//! The checksum lets a reader tell a damaged file from one that a newer howdah wrote. This module encodes such files,
//! and reads and writes them on the local disk. [`crate::state_object`] keeps them in an archive.

use std::fmt::Display;
use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::disk::{self, Existing};
use crate::error::{Error, ErrorKind};

/// The version in which one kind of state file is written. Older versions of that kind can be read too.
///
/// Most kinds have never changed, and use the free functions of this module, which stand for [`Format::FIRST`].
#[derive(Clone, Copy)]
pub struct Format(pub u32);

/// The outcome of reading a state file.
pub enum Loaded<T> {
    Valid(T),
    Missing,
    /// The file was cut short or altered.
    Damaged,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: u32,
    checksum: Option<u32>,
    state: Option<Box<RawValue>>,
}

/// Calls [`Format::write`] with version 1.
pub fn write(path: &Path, state: &impl Serialize) -> Result<(), Error> {
    Format::FIRST.write(path, state)
}

/// Calls [`Format::read`] with version 1.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Loaded<T>, Error> {
    Format::FIRST.read(path)
}

/// Calls [`Format::read_or_set_aside`] with version 1.
pub fn read_or_set_aside<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    Format::FIRST.read_or_set_aside(path)
}

/// Returns the bytes of a state file of version 1.
pub fn encode(state: &impl Serialize) -> io::Result<Vec<u8>> {
    Format::FIRST.encode(state)
}

/// Decodes the bytes of a state file of version 1. An error names `place` as where they came from.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], place: &dyn Display) -> Result<Loaded<T>, Error> {
    Format::FIRST.decode(bytes, place)
}

impl Format {
    pub const FIRST: Self = Self(1);

    /// Replaces the file at `path` atomically and durably.
    pub fn write(self, path: &Path, state: &impl Serialize) -> Result<(), Error> {
        let written = self.encode(state).and_then(|bytes| disk::publish_bytes(path, &bytes, Existing::Replace));
        written.map_err(|cause| Error::io(format_args!("write {}", path.display()), &cause))
    }

    /// Reads the file at `path`. A file of a newer version is an error.
    pub fn read<T: DeserializeOwned>(self, path: &Path) -> Result<Loaded<T>, Error> {
        let bytes = match std::fs::read(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Loaded::Missing),
            read => read.map_err(|cause| Error::io(format_args!("read {}", path.display()), &cause))?,
        };
        self.decode(&bytes, &path.display())
    }

    /// Reads a file that the caller is about to write again. A damaged file is renamed to `*.damaged`, and then counts
    /// as missing.
    pub fn read_or_set_aside<T: DeserializeOwned>(self, path: &Path) -> Result<Option<T>, Error> {
        match self.read(path)? {
            Loaded::Valid(state) => Ok(Some(state)),
            Loaded::Missing => Ok(None),
            Loaded::Damaged => disk::set_aside(path, "it is written anew").map(|()| None),
        }
    }

    fn encode(self, state: &impl Serialize) -> io::Result<Vec<u8>> {
        let state = serde_json::value::to_raw_value(state)?;
        let envelope = Envelope { format: self.0, checksum: Some(checksum(self.0, &state)), state: Some(state) };
        Ok(serde_json::to_vec(&envelope)?)
    }

    fn decode<T: DeserializeOwned>(self, bytes: &[u8], place: &dyn Display) -> Result<Loaded<T>, Error> {
        Ok(match self.verified_state(bytes, place)? {
            Some(state) => serde_json::from_str(state.get()).map_or(Loaded::Damaged, Loaded::Valid),
            None => Loaded::Damaged,
        })
    }

    /// Returns the JSON text of the state, or `None` if the file is damaged.
    fn verified_state(self, bytes: &[u8], place: &dyn Display) -> Result<Option<Box<RawValue>>, Error> {
        let Ok(Envelope { format, checksum: stated, state }) = serde_json::from_slice(bytes) else {
            return Ok(None);
        };
        let is_valid = |state: &RawValue| match stated {
            Some(stated) => (1..=self.0).any(|known| stated == checksum(known, state)),
            // A person who writes such a file by hand may leave the checksum out.
            None => format <= self.0,
        };
        match state.filter(|state| is_valid(state)) {
            None if format > self.0 => {
                let message =
                    format!("cannot use {place}: it has format {format}, from a newer howdah; upgrade howdah");
                Err(Error::new(ErrorKind::Refused, message))
            }
            state => Ok(state),
        }
    }
}

/// The checksum covers the version, so that a flipped bit in `format` is not mistaken for a newer version.
fn checksum(version: u32, state: &RawValue) -> u32 {
    crc_fast::crc32_iscsi(format!("{version}{}", state.get()).as_bytes())
}
