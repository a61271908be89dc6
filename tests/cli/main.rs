//! Tests of the real binary that need nothing installed.

mod agent;
mod aggregated_logs;
mod all_clear;
mod ams;
mod bad_input;
mod container_logs;
mod doctor;
mod durability;
mod formats;
mod history;
mod import;
mod losses;
mod operation;
mod page;
mod prometheus;
mod retention;
mod secrets;
mod sessions;
mod settings;
mod slow_daemon;
mod sql;
#[path = "../suite/mod.rs"]
mod suite;
mod summaries;

use anyhow::Result;
use suite::LocalDir;

#[test]
fn the_suite_passes_from_disk_to_disk() -> Result<()> {
    let howdah = suite::machine()?;
    suite::check_storage(&archive::Access::default(), &howdah.path("storage").display().to_string())?;
    suite::check_mirroring(&howdah, &mut LocalDir(howdah.path("source")), &mut LocalDir(howdah.path("copy")))
}

#[test]
fn three_collectors_share_a_directory() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let archive = dir.path().join("archive");
    let aside = dir.path().join("aside");
    suite::check_scale_out(&suite::machine, &archive.display().to_string(), &mut |is_reachable| {
        if is_reachable {
            std::fs::remove_file(&archive)?;
            Ok(std::fs::rename(&aside, &archive)?)
        } else {
            std::fs::rename(&archive, &aside)?;
            Ok(std::fs::write(&archive, "in the way")?)
        }
    })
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
