//! An export: one zip with all that is known of one run, masked, which opens on a machine without the archive.
//!
//! `writer.rs` makes one, and `reader.rs` opens it. Beside its two JSON files the zip holds a folder that is laid out
//! like an archive, so a viewer shows it as it shows any other.

mod reader;
mod writer;

pub use reader::Export;
use serde::{Deserialize, Serialize};

/// A state file with the run's [`runs::Evidence`]. It is the zip's first entry, by which an export is recognised.
/// A change of the profiles that keeps older ones from being read needs a new version of this file.
const EVIDENCE_FILE: &str = "howdah-export.json";
/// A JSON list of [`HostPoints`].
const HOSTS_FILE: &str = "hosts.json";
/// If container logs are missing, an entry of this name says why.
const MISSING_LOGS_FILE: &str = "missing-logs.txt";
const ARCHIVE_DIR: &str = "archive";

/// One metric of one host, as pairs of a time in milliseconds and a value.
#[derive(Serialize, Deserialize)]
struct HostPoints {
    host: String,
    metric: String,
    points: Vec<(i64, f64)>,
}
