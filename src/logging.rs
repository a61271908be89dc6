//! Sets up howdah's own log, which goes to standard error or to a file that is rotated.

use std::num::NonZeroU64;
use std::path::Path;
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

use crate::escape::sanitize;
use crate::settings::{Common, LogLevel};

/// How many rotated log files are kept.
const KEPT_FILES: usize = 5;

static HAS_FILE: AtomicBool = AtomicBool::new(false);

pub fn start(common: &Common) -> anyhow::Result<()> {
    let writer = match &common.log_file {
        None => BoxMakeWriter::new(std::io::stderr),
        Some(path) => BoxMakeWriter::new(Mutex::new(open_file(path, common.log_file_size)?)),
    };
    HAS_FILE.store(common.log_file.is_some(), Ordering::Relaxed);
    let level = match common.log_level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let filter = filter_fn(move |event| *event.level() <= level && is_from_howdah(event)).with_max_level_hint(level);
    // Messages quote users' text, which must not reveal a secret, start a new line or act on a terminal.
    let fields = debug_fn(|line, _, value| line.write_str(&sanitize(&format!("{value:?}"))));
    let lines =
        tracing_subscriber::fmt::layer().fmt_fields(fields).with_writer(writer).with_ansi(false).with_target(false);
    Ok(tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(filter))?)
}

/// Whether the log goes to a file, and not to standard error.
pub fn has_file() -> bool {
    HAS_FILE.load(Ordering::Relaxed)
}

/// Opens a file that is rolled at `max_size`.
pub fn open_file(path: &Path, max_size: NonZeroU64) -> anyhow::Result<FileRotate<AppendCount>> {
    let path = std::path::absolute(path)?;
    let mut options = disk::private_file();
    options.append(true);
    // `FileRotate` swallows errors, so the file is opened once here to report them.
    let opened = path.parent().map_or(Ok(()), disk::create_dir).and_then(|()| options.open(&path));
    opened.map_err(|cause| archive::Error::io(format_args!("write the log file {}", path.display()), &cause))?;
    let limit = ContentLimit::BytesSurpassed(max_size.get() as usize);
    Ok(FileRotate::new(path, AppendCount::new(KEPT_FILES), limit, Compression::None, Some(options)))
}

/// Libraries are kept silent, because their errors come back as values and their debug lines hold secrets. Cargo gives
/// the workspace's source files relative paths and a library's absolute ones, so a new crate needs no entry here.
fn is_from_howdah(event: &Metadata) -> bool {
    event.file().is_some_and(|file| file.starts_with("src/") || file.starts_with("crates/"))
}
