//! A directory's whole content, to compare it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

/// Contents by key.
pub type Files = BTreeMap<String, Vec<u8>>;

/// All that are below `dir`. What cannot be read is left out, since a running howdah renames files.
pub fn files_in(dir: &Path) -> Result<Files> {
    let mut files = Files::new();
    for entry in dir.read_dir().into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() {
            files.extend(files_in(&entry.path())?.into_iter().map(|(key, bytes)| (format!("{name}/{key}"), bytes)));
        } else if let Ok(bytes) = std::fs::read(entry.path()) {
            files.insert(name, bytes);
        }
    }
    Ok(files)
}
