//! Small JSON files. Each has a version, and a checksum that tells damage from a newer version.

use std::fmt::Display;
use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::disk::{self, Existing};
use crate::{Error, ErrorKind};

const FORMAT_VERSION: u32 = 1;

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

/// Writes it all at once.
pub fn write(path: &Path, state: &impl Serialize) -> Result<(), Error> {
    let written = encode(state).and_then(|bytes| disk::publish_bytes(path, &bytes, Existing::Replace));
    written.map_err(|cause| Error::io(format_args!("write {}", path.display()), &cause))
}

/// The bytes of a note.
pub fn encode(state: &impl Serialize) -> io::Result<Vec<u8>> {
    let state = serde_json::value::to_raw_value(state)?;
    Ok(serde_json::to_vec(&Envelope { format: FORMAT_VERSION, checksum: Some(checksum(&state)), state: Some(state) })?)
}

/// One of a newer version is an error.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Note<T>, Error> {
    let bytes = match std::fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Note::Missing),
        read => read.map_err(|cause| Error::io(format_args!("read {}", path.display()), &cause))?,
    };
    decode(&bytes, &path.display())
}

/// The same of bytes that were read from `place`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], place: &dyn Display) -> Result<Note<T>, Error> {
    let Ok(Envelope { format, checksum: stated, state }) = serde_json::from_slice(bytes) else {
        return Ok(Note::Damaged);
    };
    // One that a person has written has no checksum.
    match state.filter(|state| stated.map_or(format <= FORMAT_VERSION, |stated| stated == checksum(state))) {
        Some(state) => Ok(serde_json::from_str(state.get()).map_or(Note::Damaged, Note::Sound)),
        None if format > FORMAT_VERSION => {
            let message = format!("cannot use {place}: it has format {format}, from a newer howdah; upgrade howdah");
            Err(Error::new(ErrorKind::Refused, message))
        }
        None => Ok(Note::Damaged),
    }
}

/// For the one who is about to write it anew: a damaged one is set aside, and counts as missing.
pub fn take_over<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    match read(path)? {
        Note::Sound(state) => Ok(Some(state)),
        Note::Missing => Ok(None),
        Note::Damaged => disk::set_aside(path, "it is written anew").map(|()| None),
    }
}

/// It covers the version that it was written in, whatever the file now says.
fn checksum(state: &RawValue) -> u32 {
    crc_fast::crc32_iscsi(format!("{FORMAT_VERSION}{}", state.get()).as_bytes())
}
