//! The version of the stored catalogs and indexes, and the removal of older ones.
//!
//! Older files were masked by older rules, so they may hold secrets. They are never read, and all that they held is
//! rebuilt from the logs.

use std::path::{Path, PathBuf};

use archive::{Access, Location, layout};

/// The version is a part of the path of every catalog and index, so that no howdah reads those of another version.
/// Raise it whenever their encoding changes, or what the rules in `secrets` mask.
pub const FORMAT: u32 = 4;

/// Deletes the catalogs that older versions of howdah left in the folder of a cluster. Returns how many there were.
pub async fn delete_old_catalogs(access: &Access, cluster: &Location) -> Result<usize, archive::Error> {
    let storage = access.storage(&cluster.join(layout::CATALOGS))?;
    let mut catalogs = storage.list("", "").await?;
    catalogs.retain(|catalog| catalog.key.split_once('/').is_some_and(|(version, _)| is_older(version)));
    for catalog in &catalogs {
        storage.delete(&catalog.key).await?;
    }
    Ok(catalogs.len())
}

/// Deletes the catalogs and indexes that older versions left in `cache_dir`, and returns the directory for this
/// version's.
pub(crate) fn prepare_cache_dir(cache_dir: &Path) -> PathBuf {
    let entries = cache_dir.read_dir().into_iter().flatten().flatten();
    for old in entries.filter(|entry| entry.file_name().to_str().is_some_and(is_older)) {
        if let Err(cause) = std::fs::remove_dir_all(old.path()) {
            tracing::warn!(
                "cannot delete {}: {cause}; delete it yourself, as it may hold secrets",
                old.path().display()
            );
        }
    }
    cache_dir.join(FORMAT.to_string())
}

/// A newer howdah may share the archive, so its files stay.
fn is_older(version: &str) -> bool {
    version.parse().is_ok_and(|version: u32| version < FORMAT)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The version, and a checksum of the rules by which its files are masked.
    const RULES_OF_FORMAT: (u32, u64) = (4, 0xc1e0_9085_d081_feef);

    /// Comments and layout do not count. Tests are in a directory of their own, so they do not count either.
    fn checksum_of_rules() -> u64 {
        let entries = xtask::checkout("crates/history/src/secrets").read_dir().unwrap();
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "rs"));
        files.sort();
        let source: String = files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
        let code: String = source.lines().map(str::trim).filter(|line| !line.starts_with("//")).collect();
        crc_fast::crc64_nvme(code.as_bytes())
    }

    #[test]
    fn the_format_is_raised_when_the_rules_for_secrets_change() {
        assert_eq!(
            (FORMAT, checksum_of_rules()),
            RULES_OF_FORMAT,
            "the rules have changed, and stored indexes keep what the old ones missed: raise FORMAT, then record both \
             here. If the rules mask exactly what they did before, record only the checksum"
        );
    }
}
