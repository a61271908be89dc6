//! Stores indexes in the data directory, each as one zstd frame of postcard. These functions block.

use std::cmp::Reverse;
use std::fs;
use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::log_index::LogIndex;
use crate::cache_files::compressor;

const EXTENSION: &str = "index";
/// Beyond either limit, the oldest indexes are deleted. The second keeps the listing of the directory short.
const MAX_TOTAL_BYTES: u64 = 2_000_000_000;
const MAX_FILES: u64 = 2000;

pub(super) fn path(dir: &Path, file_stem: &str) -> PathBuf {
    dir.join(file_stem).with_extension(EXTENSION)
}

/// Returns `None` if the file is missing or damaged.
pub(super) fn load(file: &Path) -> Option<LogIndex> {
    let mut bytes = Vec::new();
    zstd::Decoder::new(fs::File::open(file).ok()?).ok()?.read_to_end(&mut bytes).ok()?;
    postcard::from_bytes(&bytes).ok()
}

/// Replaces `file`, and then makes room in its directory. The file is not synced, because one that a crash has damaged
/// fails its checksum and is built again.
pub(super) fn save(index: &LogIndex, file: &Path) -> io::Result<()> {
    let dir = file.parent().unwrap_or(file);
    archive::disk::create_dir(dir)?;
    // The temporary file has the extension of an index, so one that a crash leaves behind is deleted in its turn.
    let temporary = NamedTempFile::with_suffix_in(format!(".{EXTENSION}"), dir)?;
    let writer = postcard::to_io(index, BufWriter::new(compressor(temporary)?)).map_err(io::Error::other)?;
    writer.into_inner()?.finish()?.persist(file)?;
    delete_oldest(dir, file)
}

fn delete_oldest(dir: &Path, just_saved: &Path) -> io::Result<()> {
    let mut indexes = Vec::new();
    for entry in fs::read_dir(dir)?.flatten() {
        let path = entry.path();
        if path.extension().is_some_and(|extension| extension == EXTENSION)
            && let Ok(metadata) = entry.metadata()
        {
            indexes.push((metadata, path));
        }
    }
    indexes.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
    let mut total_bytes = 0;
    for (metadata, path) in indexes {
        // Counting a small file as its share of the total enforces both limits at once.
        total_bytes += metadata.len().max(MAX_TOTAL_BYTES / MAX_FILES);
        if total_bytes > MAX_TOTAL_BYTES && path != just_saved {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
