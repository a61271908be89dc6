//! Tests of the real binary that need nothing installed.

mod agent;
mod ams;
mod bad_input;
mod doctor;
mod durability;
mod operation;
mod page;
mod settings;
mod slow_daemon;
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
fn series(app: &str, metric: &str, points: &[(i64, f64)]) -> String {
    let points = points.iter().map(|(time, value)| format!(r#""{time}":{value}"#)).collect::<Vec<_>>().join(",");
    format!(
        r#"{{"metrics":[{{"metricname":"{metric}","appid":"{app}","hostname":"{}","metrics":{{{points}}}}}]}}"#,
        xtask::Howdah::HOST
    )
}

fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
