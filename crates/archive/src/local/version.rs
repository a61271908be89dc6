//! Describes a local file as an object. Its version is made of its inode, its length and its modification time.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use crate::storage::{Object, Version};

pub(super) fn describe(key: String, metadata: &Metadata) -> Object {
    let modified = metadata.modified().unwrap_or(std::time::UNIX_EPOCH);
    Object { key, len: metadata.len(), version: version_of(metadata), modified }
}

pub(super) fn version_of(metadata: &Metadata) -> Version {
    Version(format!("{}-{}-{}.{}", metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec()))
}
