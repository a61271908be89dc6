//! The names of howdah's temporary files, which listings leave out.
//!
//! They start with a dot, so that Spark's History Server and readers of Delta tables ignore them too.

const TEMPORARY_PREFIX: &str = ".howdah-writing-";

/// The key of the object with which a storage tests writes. It starts like a temporary file, so no listing shows it.
pub(crate) const PROBE_KEY: &str = ".howdah-writing-probe";

/// Whether a key or path is that of a write in progress on a file system, or of a probe object on S3.
pub fn is_temporary(key: &str) -> bool {
    file_name(key).starts_with(TEMPORARY_PREFIX)
}

/// Whether `temporary_key` is a temporary file of a write to `key`.
pub(crate) fn is_temporary_of(temporary_key: &str, key: &str) -> bool {
    file_name(temporary_key).starts_with(&temporary_prefix(key))
}

/// How the names of the temporary files for `key` start.
pub(crate) fn temporary_prefix(key: &str) -> String {
    format!("{TEMPORARY_PREFIX}{:016x}-", crc_fast::crc64_nvme(key.as_bytes()))
}

fn file_name(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}
