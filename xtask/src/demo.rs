//! Records what `howdah demo` shows: a real job with real faults, and this machine's metrics meanwhile.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{Daemon, Howdah, Spark, Tools, run};

const HOST: &str = "worker1";
const QUIET_TIME: Duration = Duration::from_secs(8);

/// Writes the two files of `demo/`. Run it on a machine that is otherwise idle.
pub fn record(binary: &Path) -> Result<()> {
    let tools = Tools::install()?;
    let mut howdah = Howdah::new(binary)?;
    howdah.set("HOWDAH_HOSTNAME", HOST);
    let spark = Spark::logging_to(&tools, &howdah.path("events"))?;
    let (_daemons, master) = spark.start_standalone(&["localhost"])?;
    let _up = howdah.serve("up --sample-interval 1s --send-interval 1s")?;
    std::thread::sleep(QUIET_TIME);
    let id = spark.run_scenarios(&master, &["nightly-report"])?.remove("nightly-report").context("it has no id")?;
    std::thread::sleep(QUIET_TIME);

    let log = fs::read_to_string(howdah.path(format!("events/eventlog_v2_{id}/events_1_{id}")))?;
    let lines: Vec<String> = log.lines().map(without_this_machine).collect::<Result<_>>()?;
    fs::write("demo/events.zstd", zstd::encode_all(lines.concat().as_bytes(), 19)?)?;

    // Metrics of devices and mounts are left out, because their names describe the recording machine.
    let query = "SELECT metric, CAST(time AS BIGINT) AS ms, value FROM points \
        WHERE app = 'HOST' AND metric NOT LIKE 'sdisk%' AND metric NOT LIKE 'mount.%' ORDER BY metric, time";
    let rows: Vec<Value> = serde_json::from_value(howdah.rows("", query)?)?;
    let entry = |rows: &[Value]| {
        let points: Value = rows.iter().map(|row| (row["ms"].to_string(), row["value"].clone())).collect();
        json!({ "metricname": rows[0]["metric"], "appid": "HOST", "hostname": HOST, "metrics": points })
    };
    let body = json!({ "metrics": rows.chunk_by(|a, b| a["metric"] == b["metric"]).map(entry).collect::<Vec<_>>() });
    Ok(fs::write("demo/metrics.json.zst", zstd::encode_all(body.to_string().as_bytes(), 19)?)?)
}

/// Drives the demo's page in Chromium, and leaves a screenshot of each view in `dir`.
pub fn drive(tools: &Tools, howdah: &Howdah, dir: &Path) -> Result<Daemon> {
    let demo = howdah.serve("demo")?.daemon;
    let output = demo.output();
    let link = output.lines().find_map(|line| line.strip_prefix("Open ")).context("it prints no link")?;
    run(tools.script("drive_page.py").arg(link).arg(dir))?;
    Ok(demo)
}

/// Removes the settings that hold paths from an event, and gives the loopback host a name.
fn without_this_machine(line: &str) -> Result<String> {
    let mut event: Value = serde_json::from_str(&line.replace("localhost", HOST).replace("127.0.0.1", HOST))?;
    for section in ["System Properties", "Hadoop Properties", "Classpath Entries"] {
        event.get_mut(section).into_iter().for_each(|settings| *settings = json!({}));
    }
    for section in ["Spark Properties", "JVM Information", "Properties"] {
        let settings = event.get_mut(section).and_then(Value::as_object_mut);
        settings
            .into_iter()
            .for_each(|all| all.retain(|_, value| value.as_str().is_some_and(|text| !text.contains('/'))));
    }
    let checkout = format!("{}/", std::env::current_dir()?.display());
    Ok(format!("{event}\n").replace(&checkout, ""))
}
