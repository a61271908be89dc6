//! Event logs byte for byte, secrets included.

use std::fs::File;
use std::io::{self, Seek, Write};

use tokio::task::spawn_blocking;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::log::Source;
use crate::{Attempt, Error};

/// A temporary file with the attempts' logs. It is not streamed, since Java cannot read a stored entry whose length follows it.
pub async fn zip(attempts: &[Attempt]) -> Result<File, Error> {
    let mut logs = Vec::new();
    for attempt in attempts {
        logs.push((attempt.storage.clone(), attempt.log().look_again(&*attempt.storage).await?));
    }
    let failed = |cause: io::Error| Error::from(archive::Error::io("write a temporary file", &cause));
    spawn_blocking(move || {
        let mut zip = ZipWriter::new(tempfile::tempfile().map_err(failed)?);
        for (storage, log) in logs {
            let (outside_len, stored) = (log.name.rfind('/').map_or(0, |slash| slash + 1), CompressionMethod::Stored);
            let options = SimpleFileOptions::default().compression_method(stored).unix_permissions(0o600);
            for file in &log.files {
                let options = options.large_file(file.len >= u64::from(u32::MAX));
                zip.start_file(&file.key[outside_len..], options).map_err(|cause| failed(cause.into()))?;
                let mut source = Source::new(&storage, file, 0);
                while let Some(bytes) = source.next()? {
                    zip.write_all(&bytes).map_err(failed)?;
                }
            }
            if let Some(id) = log.name[outside_len..].strip_prefix("eventlog_v2_").filter(|_| log.is_rolling) {
                let marker = format!("eventlog_v2_{id}/appstatus_{id}{}", if log.is_open { ".inprogress" } else { "" });
                zip.start_file(marker, options).map_err(|cause| failed(cause.into()))?;
            }
        }
        let mut file = zip.finish().map_err(|cause| failed(cause.into()))?;
        file.rewind().map_err(failed)?;
        Ok(file)
    })
    .await?
}
