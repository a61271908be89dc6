//! What the stored forms of catalogs and indexes have in common: their local names and their compression.

use std::io::{self, Write};

use archive::Location;

/// Returns the name, without an extension, of the local file that caches what was read from `location`.
pub(crate) fn file_stem(location: &Location) -> String {
    format!("{:016x}", crc_fast::crc64_nvme(location.to_string().as_bytes()))
}

/// Starts a zstd frame with a checksum, so that a damaged file fails to decompress and is rebuilt.
pub(crate) fn compressor<W: Write>(writer: W) -> io::Result<zstd::Encoder<'static, W>> {
    let mut encoder = zstd::Encoder::new(writer, 1)?;
    encoder.include_checksum(true)?;
    Ok(encoder)
}
