//! `verify`, `status` and `doctor` pass only what they have looked at.
//!
//! `verify` never passes an archive that is on the cluster's own disk, so these tests look at its other failures. The
//! end-to-end tests have the all-clear on S3.

mod incidents;
mod sources;
mod yarn;

use anyhow::{Context, Result};
use xtask::{Howdah, wait_for};

const ARCHIVE: &str = "data/archive/local";

/// The lines of `verify` that fail for another reason than the archive's place.
fn failures(howdah: &Howdah, flags: &str) -> Result<Vec<String>> {
    let output = howdah.attempt(&format!("verify {flags}"))?;
    assert!(output.stderr.is_empty(), "{output:?}");
    let is_failure = |line: &&str| line.starts_with("FAILED") && !line.contains("on the cluster itself");
    Ok(output.stdout.lines().filter(is_failure).map(str::to_owned).collect())
}

fn assert_only_failure(howdah: &Howdah, expected: &[&str]) -> Result<String> {
    let mut found = failures(howdah, "--wait 1s")?;
    assert!(matches!(&found[..], [only] if expected.iter().all(|text| only.contains(text))), "{found:?}");
    Ok(found.remove(0))
}

fn id_in(line: &str) -> Result<&str> {
    Ok(line.split_once("howdah accept ").context("no incident is named")?.1.trim_end_matches('`'))
}

fn wait_for_copy(howdah: &Howdah, key: &str, bytes: &[u8]) -> Result<()> {
    wait_for(key, || Ok(std::fs::read(howdah.path(ARCHIVE).join(key)).is_ok_and(|found| found == bytes)))
}

fn site(settings: &[(&str, &str)]) -> String {
    let property =
        |(name, value): &(&str, &str)| format!("<property><name>{name}</name><value>{value}</value></property>");
    format!("<configuration>{}</configuration>", settings.iter().map(property).collect::<String>())
}
