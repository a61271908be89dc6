//! The resource `logs`: a zip file of the event logs themselves. They are copied byte for byte, with their secrets.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;

use archive::Storage;
use tokio::task::spawn_blocking;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::catalog::Attempt;
use crate::error::Error;
use crate::log::{FileReader, IN_PROGRESS, Log, ROLLING_DIR_PREFIX, STATUS_FILE_PREFIX};

/// Returns a temporary zip file with the logs of `attempts`.
///
/// The zip is not streamed, because Java cannot read an uncompressed entry unless its length comes before it.
pub async fn zip(attempts: &[Attempt]) -> Result<File, Error> {
    let mut logs = Vec::new();
    for attempt in attempts {
        logs.push((attempt.storage.clone(), attempt.log.refreshed(&*attempt.storage).await?));
    }
    spawn_blocking(move || {
        let mut zip = ZipWriter::new(tempfile::tempfile().map_err(write_error)?);
        for (storage, log) in &logs {
            add_log(&mut zip, storage, log)?;
        }
        let mut file = zip.finish().map_err(write_error)?;
        file.rewind().map_err(write_error)?;
        Ok(file)
    })
    .await?
}

fn add_log(zip: &mut ZipWriter<File>, storage: &Arc<dyn Storage>, log: &Log) -> Result<(), Error> {
    // Names in the zip start at the log's own file or directory, wherever that lies.
    let name_start = log.name.rfind('/').map_or(0, |slash| slash + 1);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).unix_permissions(0o600);
    for file in &log.files {
        let options = options.large_file(file.len >= u64::from(u32::MAX));
        zip.start_file(&file.key[name_start..], options).map_err(write_error)?;
        let mut reader = FileReader::new(storage, file, 0);
        while let Some(piece) = reader.next_piece()? {
            zip.write_all(&piece).map_err(write_error)?;
        }
    }
    // Spark does not read a rolling log that lacks its empty status file.
    if log.is_rolling
        && let Some(id) = log.name[name_start..].strip_prefix(ROLLING_DIR_PREFIX)
    {
        let suffix = if log.is_open { IN_PROGRESS } else { "" };
        let status_file = format!("{ROLLING_DIR_PREFIX}{id}/{STATUS_FILE_PREFIX}{id}{suffix}");
        zip.start_file(status_file, options).map_err(write_error)?;
    }
    Ok(())
}

fn write_error(cause: impl Into<io::Error>) -> Error {
    archive::Error::io("write a temporary file", &cause.into()).into()
}
