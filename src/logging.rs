//! howdah's own log: standard error, or a file that rolls.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use archive::disk;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing::{Level, Metadata};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use crate::settings::{Common, LogLevel};
use crate::terminal::safe;

const KEPT_FILES: usize = 5;

static HAS_FILE: AtomicBool = AtomicBool::new(false);

pub fn start(common: &Common) -> anyhow::Result<()> {
    let writer = match &common.log_file {
        None => BoxMakeWriter::new(std::io::stderr),
        Some(path) => {
            let mut options = disk::private_file();
            options.append(true);
            // The rolling writer swallows errors, so the file is tried first.
            let path = std::path::absolute(path)?;
            let tried = path.parent().map_or(Ok(()), disk::create_dir).and_then(|()| options.open(&path));
            tried.map_err(|cause| archive::Error::io(format_args!("write the log file {}", path.display()), &cause))?;
            let limit = ContentLimit::BytesSurpassed(common.log_file_size.get() as usize);
            HAS_FILE.store(true, Ordering::Relaxed);
            BoxMakeWriter::new(Mutex::new(FileRotate::new(
                path,
                AppendCount::new(KEPT_FILES),
                limit,
                Compression::None,
                Some(options),
            )))
        }
    };
    let level = match common.log_level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let own = filter_fn(move |line| *line.level() <= level && is_own(line)).with_max_level_hint(level);
    // Messages quote users' text, which must not show a secret, start a line or act on a terminal.
    let fields = debug_fn(|line, _, value| line.write_str(&safe(&format!("{value:?}"))));
    let lines =
        tracing_subscriber::fmt::layer().fmt_fields(fields).with_writer(writer).with_ansi(false).with_target(false);
    Ok(tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(own))?)
}

/// Libraries stay silent, because their errors come back as values and their debug lines hold secrets. Cargo names
/// the workspace's files from its root, and a library's by an absolute path, so a new crate needs no entry here.
fn is_own(line: &Metadata) -> bool {
    line.file().is_some_and(|file| file.starts_with("src/") || file.starts_with("crates/"))
}

pub fn has_file() -> bool {
    HAS_FILE.load(Ordering::Relaxed)
}
