//! One suite for every source and destination. `cargo test` runs it from disk to disk, and the
//! end-to-end tests over all the other pairs.

mod mirroring;
mod scale_out;
mod storage;

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
pub use mirroring::check_mirroring;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
pub use scale_out::check_scale_out;
pub use storage::check_storage;
use xtask::Howdah;
pub use xtask::{Files, files_in};

/// A directory that a test writes logs in, as an application would.
pub trait Source {
    fn url(&self) -> String;
    /// Adds bytes and leaves the file open.
    fn flush(&mut self, name: &str, bytes: &[u8]) -> Result<()>;
    fn close(&mut self, name: &str) -> Result<()>;
    fn rename(&mut self, name: &str, new_name: &str) -> Result<()>;
    fn delete(&mut self, name: &str) -> Result<()>;
}

/// A directory that a test reads back, without howdah's help.
pub trait Destination {
    fn url(&self) -> String;
    fn files(&mut self) -> Result<Files>;
}

pub struct LocalDir(pub PathBuf);

impl Source for LocalDir {
    fn url(&self) -> String {
        format!("file://{}/", self.0.display())
    }

    fn flush(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.0))?;
        Ok(fs::File::options().create(true).append(true).open(path)?.write_all(bytes)?)
    }

    fn close(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn rename(&mut self, name: &str, new_name: &str) -> Result<()> {
        Ok(fs::rename(self.0.join(name), self.0.join(new_name))?)
    }

    fn delete(&mut self, name: &str) -> Result<()> {
        Ok(fs::remove_file(self.0.join(name))?)
    }
}

impl Destination for LocalDir {
    fn url(&self) -> String {
        self.0.display().to_string()
    }

    fn files(&mut self) -> Result<Files> {
        files_in(&self.0)
    }
}

pub fn machine() -> Result<Howdah> {
    Howdah::new(env!("CARGO_BIN_EXE_howdah"))
}

/// `doctor` must fail in one check alone, whose line holds `expected`.
pub fn assert_diagnosis(howdah: &Howdah, flags: &str, expected: &str) -> Result<()> {
    let outcome = howdah.attempt(&format!("doctor {flags}"))?;
    let failures: Vec<&str> = outcome.stdout.lines().filter(|line| line.starts_with("FAILED")).collect();
    assert!(
        outcome.code == Some(1) && matches!(failures[..], [only] if only.contains(expected)),
        "{flags}: {outcome:?}"
    );
    Ok(())
}

/// The same bytes for the same seed.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    StdRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

/// Like `assert_eq`, with lengths in place of megabytes of content.
#[track_caller]
pub fn assert_same(found: &Files, expected: &Files) {
    let lens = |files: &Files| files.iter().map(|(key, bytes)| (key.clone(), bytes.len())).collect::<Vec<_>>();
    assert_eq!(lens(found), lens(expected));
    for (key, bytes) in expected {
        assert!(found[key] == *bytes, "{key} has other bytes");
    }
}

/// What the ledger says of the keys that contain `file`: each action, and the bytes that it sent.
pub fn history(howdah: &Howdah, file: &str) -> Result<Vec<(String, u64)>> {
    let lines: Vec<serde_json::Value> = serde_json::from_str(&howdah.run(&format!("status --json {file}"))?)?;
    Ok(lines
        .iter()
        .map(|line| (line["action"].as_str().unwrap_or_default().to_owned(), line["sent"].as_u64().unwrap_or_default()))
        .collect())
}
