//! The names in a table's Delta log, and whether this process may write there.

pub(crate) const LOG_DIR: &str = "_delta_log";
/// The file in the log that names the newest checkpoint. It is only a hint, since a listing finds the same.
pub(crate) const LAST_CHECKPOINT: &str = "_last_checkpoint";

/// Whether opening and reading a table may change the archive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// A missing table is created, and a damaged file of its log is restored from its copy.
    ReadWrite,
    /// Nothing is written.
    ReadOnly,
}
