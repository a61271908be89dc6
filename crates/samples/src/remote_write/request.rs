//! A request as it arrives, and the headers that say how to read it.

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The WAL stores this as it is, so the order of all fields and variants here is part of the WAL's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WriteRequest {
    pub version: Version,
    pub compression: Compression,
    #[serde(serialize_with = "serialize_body", deserialize_with = "deserialize_body")]
    pub body: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Version {
    One,
    Two,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compression {
    /// Snappy's block format, which the protocol prescribes.
    Snappy,
    /// vmagent tries this first.
    Zstd,
}

/// Why nothing of a request can be stored. Sending it again would not help.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum InvalidRequest {
    #[error("the body is not compressed as its Content-Encoding says: {0}")]
    Compression(String),
    #[error("the body is not a remote write message of the version that its Content-Type says")]
    Malformed,
    #[error("the request unpacks to more than {} MiB; send fewer samples at a time", .0 >> 20)]
    TooLarge(usize),
}

impl Version {
    /// Returns `None` for any other `Content-Type`. A message of version 2 would look empty if it were read as version 1.
    pub fn of_content_type(header: &str) -> Option<Self> {
        let mut parts = header.split(';').map(str::trim);
        parts.next().filter(|media_type| media_type.eq_ignore_ascii_case("application/x-protobuf"))?;
        let mut parameters = parts.filter_map(|parameter| parameter.split_once('='));
        let message = parameters.find(|(name, _)| name.eq_ignore_ascii_case("proto"));
        match message.map(|(_, message)| message.trim_matches('"')) {
            None | Some("prometheus.WriteRequest") => Some(Self::One),
            Some("io.prometheus.write.v2.Request") => Some(Self::Two),
            Some(_) => None,
        }
    }
}

impl Compression {
    pub fn of_content_encoding(header: &str) -> Option<Self> {
        let known = [("snappy", Self::Snappy), ("zstd", Self::Zstd)];
        known.into_iter().find(|(name, _)| header.trim().eq_ignore_ascii_case(name)).map(|(_, known)| known)
    }
}

impl WriteRequest {
    /// The most bytes that the body can unpack to, which is `max_len` if it does not say.
    pub fn unpacked_len(&self, max_len: usize) -> Result<usize, InvalidRequest> {
        let len = match self.compression {
            Compression::Snappy => snap::raw::decompress_len(&self.body).map_err(not_compressed)?,
            Compression::Zstd => {
                let len = zstd::zstd_safe::get_frame_content_size(&self.body).map_err(not_compressed)?;
                len.map_or(max_len, |len| len as usize)
            }
        };
        if len > max_len { Err(InvalidRequest::TooLarge(max_len)) } else { Ok(len) }
    }

    pub(super) fn unpack(&self, max_len: usize) -> Result<Vec<u8>, InvalidRequest> {
        let len = self.unpacked_len(max_len)?;
        match self.compression {
            Compression::Snappy => snap::raw::Decoder::new().decompress_vec(&self.body).map_err(not_compressed),
            Compression::Zstd => zstd::bulk::decompress(&self.body, len).map_err(not_compressed),
        }
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to map_err")]
fn not_compressed(cause: impl ToString) -> InvalidRequest {
    InvalidRequest::Compression(cause.to_string())
}

fn serialize_body<S: Serializer>(body: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(body)
}

fn deserialize_body<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    serde_bytes::deserialize::<Vec<u8>, D>(deserializer).map(Bytes::from)
}
