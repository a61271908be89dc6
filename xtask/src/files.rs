//! A directory's whole content, to compare it.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};

/// Contents by key.
pub type Files = BTreeMap<String, Vec<u8>>;

/// Reads every file below `dir`. One that vanishes meanwhile is left out, since a running howdah renames files.
pub fn files_in(dir: &Path) -> Result<Files> {
    let mut files = Files::new();
    for entry in dir.read_dir().into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() {
            files.extend(files_in(&entry.path())?.into_iter().map(|(key, bytes)| (format!("{name}/{key}"), bytes)));
            continue;
        }
        match std::fs::read(entry.path()) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            read => _ = files.insert(name, read.with_context(|| format!("cannot read {}", entry.path().display()))?),
        }
    }
    Ok(files)
}
