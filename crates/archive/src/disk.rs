//! Helpers for local files that only their owner may read and that survive a power cut, and locks on a data directory.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::Access;
use tempfile::NamedTempFile;

use crate::error::{Error, ErrorKind};

/// This much of a disk is kept free. The WAL shrinks only after a flush, and a flush needs room for its file.
const RESERVED_LEN: u64 = 256 * 1024 * 1024;

/// Returns how many of a volume's `free` bytes may be filled. The reserve is at most a fifth of its `size`, and a
/// volume that reports no size is never full.
pub fn fillable_len(free: u64, size: u64) -> u64 {
    if size == 0 { u64::MAX } else { free.saturating_sub(RESERVED_LEN.min(size / 5)) }
}

/// Creates `dir` and its missing parents with mode 0700, and syncs each new name.
pub fn create_dir(dir: &Path) -> io::Result<()> {
    if dir.is_dir() {
        return Ok(());
    }
    create_dir(parent(dir))?;
    match DirBuilder::new().mode(0o700).create(dir) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ if !dir.is_dir() => Err(io::ErrorKind::NotADirectory.into()),
        _ => sync_dir(parent(dir)),
    }
}

/// Makes the creation, renaming and removal of the names in `dir` durable.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

/// Options that create a file with mode 0600.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600).read(true).write(true).create(true);
    options
}

/// Whether [`publish`] may take the place of an existing file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    /// The existing file is replaced.
    Replace,
    /// The existing file stays, and the call fails with `AlreadyExists`.
    Keep,
}

/// Gives a finished temporary file its name, durably: syncs the file, renames it, and syncs the directory.
pub fn publish(file: NamedTempFile, path: &Path, existing: Existing) -> io::Result<File> {
    file.as_file().sync_all()?;
    let file = match existing {
        Existing::Replace => file.persist(path)?,
        Existing::Keep => file.persist_noclobber(path)?,
    };
    sync_dir(parent(path))?;
    Ok(file)
}

/// Writes a small file atomically and durably, and creates its directory if need be.
pub fn publish_bytes(path: &Path, bytes: &[u8], existing: Existing) -> io::Result<()> {
    create_dir(parent(path))?;
    let mut file = NamedTempFile::new_in(parent(path))?;
    file.write_all(bytes)?;
    publish(file, path, existing).map(drop)
}

/// Renames a damaged file to `*.damaged`, and logs that and its `consequence`.
pub fn set_aside(path: &Path, consequence: &str) -> Result<(), Error> {
    let aside = path.with_added_extension("damaged");
    std::fs::rename(path, &aside).map_err(|cause| Error::io(format_args!("rename {}", path.display()), &cause))?;
    tracing::warn!("{} is damaged, and kept as {}; {consequence}", path.display(), aside.display());
    Ok(())
}

/// Fails unless this process could write in `dir`, or could create it. It changes nothing.
pub fn check_writable(dir: &Path) -> io::Result<()> {
    match dir.metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && parent(dir) != dir => check_writable(parent(dir)),
        Ok(found) if !found.is_dir() => Err(io::ErrorKind::NotADirectory.into()),
        found => found.and_then(|_| Ok(rustix::fs::access(dir, Access::WRITE_OK | Access::EXEC_OK)?)),
    }
}

/// Runs blocking file work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An exclusive lock on one job in a data directory. It is released when this is dropped or the process dies.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// Takes the lock called `name`. If another process has it, the error says "process 7 holds it to `job`".
    pub fn acquire(data_dir: &Path, name: &str, job: &str) -> Result<Self, Error> {
        let failed = |cause| Error::io(format_args!("use the data directory {}", data_dir.display()), &cause);
        let path = data_dir.join("locks").join(name);
        create_dir(parent(&path)).map_err(failed)?;
        let mut file = private_file().open(&path).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
            Err(TryLockError::WouldBlock) => {
                let holder = std::fs::read_to_string(&path).unwrap_or_default();
                let message = format!(
                    "cannot use the data directory {}: process {holder} holds it to {job}; \
                     stop that process or choose another --data",
                    data_dir.display()
                );
                return Err(Error::new(ErrorKind::Conflict, message));
            }
        }
        file.set_len(0).and_then(|()| write!(file, "{}", std::process::id())).map_err(failed)?;
        Ok(Self { _file: file })
    }

    /// Whether some process holds the lock called `name`.
    pub fn is_held(data_dir: &Path, name: &str) -> bool {
        let file = File::open(data_dir.join("locks").join(name));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
