//! Small JSON files. Each has a version, and a checksum that tells damage from a newer version.

use std::fmt::Display;
use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::disk::{self, Existing};
use crate::{Error, ErrorKind};

/// The version in which one kind of note is written. Notes of that kind in an older version can be read too.
/// The functions of this module are for the kinds that have never changed.
#[derive(Clone, Copy)]
pub struct Format(pub u32);

/// What a file turned out to be.
pub enum Note<T> {
    /// As it was written.
    Sound(T),
    /// There is none.
    Missing,
    /// Cut short or altered.
    Damaged,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: u32,
    checksum: Option<u32>,
    state: Option<Box<RawValue>>,
}

/// As [`Format::write`].
pub fn write(path: &Path, state: &impl Serialize) -> Result<(), Error> {
    Format::FIRST.write(path, state)
}

/// The bytes of a note.
pub fn encode(state: &impl Serialize) -> io::Result<Vec<u8>> {
    Format::FIRST.encode(state)
}

/// As [`Format::read`].
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Note<T>, Error> {
    Format::FIRST.read(path)
}

/// As [`read`], of bytes that were read from `place`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], place: &dyn Display) -> Result<Note<T>, Error> {
    Format::FIRST.decode(bytes, place)
}

/// As [`Format::take_over`].
pub fn take_over<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    Format::FIRST.take_over(path)
}

impl Format {
    /// Version 1.
    pub const FIRST: Self = Self(1);

    /// Writes a note all at once.
    pub fn write(self, path: &Path, state: &impl Serialize) -> Result<(), Error> {
        let written = self.encode(state).and_then(|bytes| disk::publish_bytes(path, &bytes, Existing::Replace));
        written.map_err(|cause| Error::io(format_args!("write {}", path.display()), &cause))
    }

    /// Reads a note. One of a newer version is an error.
    pub fn read<T: DeserializeOwned>(self, path: &Path) -> Result<Note<T>, Error> {
        let bytes = match std::fs::read(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Note::Missing),
            read => read.map_err(|cause| Error::io(format_args!("read {}", path.display()), &cause))?,
        };
        self.decode(&bytes, &path.display())
    }

    /// Reads a note for the one who is about to write it anew. A damaged one is set aside, and counts as missing.
    pub fn take_over<T: DeserializeOwned>(self, path: &Path) -> Result<Option<T>, Error> {
        match self.read(path)? {
            Note::Sound(state) => Ok(Some(state)),
            Note::Missing => Ok(None),
            Note::Damaged => disk::set_aside(path, "it is written anew").map(|()| None),
        }
    }

    fn encode(self, state: &impl Serialize) -> io::Result<Vec<u8>> {
        let state = serde_json::value::to_raw_value(state)?;
        let envelope = Envelope { format: self.0, checksum: Some(checksum(self.0, &state)), state: Some(state) };
        Ok(serde_json::to_vec(&envelope)?)
    }

    fn decode<T: DeserializeOwned>(self, bytes: &[u8], place: &dyn Display) -> Result<Note<T>, Error> {
        let Ok(Envelope { format, checksum: stated, state }) = serde_json::from_slice(bytes) else {
            return Ok(Note::Damaged);
        };
        let is_sound = |state: &RawValue| match stated {
            Some(stated) => (1..=self.0).any(|known| stated == checksum(known, state)),
            // One that a person has written has no checksum.
            None => format <= self.0,
        };
        match state.filter(|state| is_sound(state)) {
            Some(state) => Ok(serde_json::from_str(state.get()).map_or(Note::Damaged, Note::Sound)),
            None if format > self.0 => {
                let message =
                    format!("cannot use {place}: it has format {format}, from a newer howdah; upgrade howdah");
                Err(Error::new(ErrorKind::Refused, message))
            }
            None => Ok(Note::Damaged),
        }
    }
}

/// It covers the version that the note was written in, so a flipped bit there is not taken for a newer version.
fn checksum(version: u32, state: &RawValue) -> u32 {
    crc_fast::crc32_iscsi(format!("{version}{}", state.get()).as_bytes())
}
