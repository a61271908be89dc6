//! Tests of the real binary that need nothing installed.

mod bad_input;
mod metrics;
mod operation;
mod page;
mod settings;
#[path = "../suite/mod.rs"]
mod suite;

use anyhow::Result;
use suite::LocalDir;

#[test]
fn the_suite_passes_from_disk_to_disk() -> Result<()> {
    let howdah = suite::machine()?;
    suite::check_storage(&archive::Access::default(), &howdah.path("storage").display().to_string())?;
    suite::check_mirroring(&howdah, &mut LocalDir(howdah.path("source")), &mut LocalDir(howdah.path("copy")))
}

/// A POST body with one series of the test machine.
fn series(app: &str, metric: &str, points: &str) -> String {
    format!(
        r#"{{"metrics":[{{"metricname":"{metric}","appid":"{app}","hostname":"{}","metrics":{{{points}}}}}]}}"#,
        xtask::Howdah::HOST
    )
}
