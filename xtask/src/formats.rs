//! A small archive and data directory with something in every format, which all later versions must open.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{EventLog, Howdah, Running, free_port, http, run, wait_for};

/// 2026-01-01 at 23:00 UTC.
pub const START_MS: i64 = 1_767_308_400_000;
/// The number of points. They are ten minutes apart, each has its number as its value, and the last is only in the WAL.
pub const POINTS: i64 = 14;
/// The number of tasks in the application `app-1`.
pub const TASKS: u32 = 9;

/// A machine whose paths stay the same wherever its home is copied to, since its state holds them.
pub fn machine(binary: &Path) -> Result<Howdah> {
    let mut howdah = Howdah::new(binary)?;
    for (name, dir) in [("HOWDAH_DATA", "data"), ("HOWDAH_ARCHIVE", "archive"), ("HOWDAH_SPARK_LOGS", "logs")] {
        howdah.set(name, format!("/proc/self/cwd/{dir}"));
    }
    howdah.set_all([
        ("HOWDAH_CLUSTER", "c"),
        ("HOWDAH_TOKEN", Howdah::TOKEN),
        ("HOWDAH_JMX", "none"),
        ("HOWDAH_INTERVAL", "100ms"),
    ]);
    Ok(howdah)
}

/// Writes the archive and the data directory into `dir`, which must not exist.
pub fn write(binary: &Path, dir: &Path) -> Result<()> {
    ensure!(!dir.exists(), "{} exists; data that a released version wrote is never replaced", dir.display());
    let howdah = machine(binary)?;
    let mut log = EventLog::start("app-1", "kept", Howdah::HOST, START_MS);
    log.run_job(TASKS, &json!({}));
    howdah.write("logs/app-1", log.end())?;
    let record = json!({"id": "application_1_0001", "name": "of YARN", "state": "FINISHED", "startedTime": START_MS});
    howdah.write("archive/c/yarn/application_1_0000.json", json!({"format": 1, "state": [record]}).to_string())?;

    let mut agent = howdah.start(&format!("agent --collector 127.0.0.1:{} --sample-interval 1s", free_port()?))?;
    wait_for("the log", || {
        Ok(howdah.path("archive/c/sparklogs/app-1").exists() && howdah.path("data/spool/000000000000.spool").exists())
    })?;
    agent.stop()?;

    let for_ever = "--retention raw=100years,minutes=100years,hours=100years,days=100years,containers=100years";
    let server = howdah.serve(&format!("serve {for_ever}"))?;
    for number in 0..POINTS {
        post(&server, "kept", START_MS + number * 600_000, number)?;
        let container =
            json!([{"containerId": format!("container_1_0001_01_{number:06}"), "hostName": "h", "exitCode": number}]);
        if [0, POINTS - 1].contains(&number) {
            http::post(&format!("{}/ws/v1/timeline/containermetrics", server.url), &container.to_string())?.json()?;
        }
        match POINTS - number {
            1 => {}
            3 => drop(howdah.run("compact")?),
            _ => drop(http::post(&format!("{}/-/flush", server.url), "{}")?.json()?),
        }
    }
    http::get(&format!("{}/api/v1/applications/app-1/jobs", server.url), &[Howdah::BEARER])?.json()?;
    let has = |pattern| run(Command::new("sh").args(["-c", pattern]).current_dir(howdah.path(""))).is_ok();
    wait_for("the index and the catalogs", || {
        Ok(has("ls data/history/*/*.index data/history/*/*.catalog archive/c/apps/*/*"))
    })?;
    drop(server);

    let other = Howdah::new(binary)?;
    let ams = other.serve("serve")?;
    post(&ams, "imported", chrono::Utc::now().timestamp_millis() - 3 * 86_400_000, 5)?;
    howdah.run(&format!("import-ams {} --rate 10000", ams.url))?;
    std::fs::create_dir_all(dir)?;
    run(Command::new("cp").arg("--recursive").args(["archive", "data", "logs"].map(|name| howdah.path(name))).arg(dir))
        .map(drop)
}

fn post(server: &Running, metric: &str, time_ms: i64, value: i64) -> Result<()> {
    let points = json!({ time_ms.to_string(): value });
    let entry =
        json!({"metricname": metric, "appid": "app", "hostname": Howdah::HOST, "type": "COUNTER", "metrics": points});
    http::post(&server.metrics_url(), &json!({ "metrics": [entry] }).to_string())?.json().map(drop)
}
