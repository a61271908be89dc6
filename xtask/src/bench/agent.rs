//! The slim agent beside a NameNode and a DataNode, with a collector and through an hour without.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Figure, cpu_seconds};
use crate::{Hdfs, HdfsOptions, Howdah, Tools, free_port, wait_for};

const WITH_COLLECTOR: Duration = Duration::from_mins(3);
const OUTAGE: Duration = Duration::from_hours(1);
const SAMPLED: [(&str, &str); 3] =
    [("HOST", "load_one"), ("namenode", "jvm.JvmMetrics.GcCount"), ("datanode", "jvm.JvmMetrics.GcCount")];

/// The agent has its default settings, so it also looks for logs to ship.
pub(super) fn through_an_outage(tools: &Tools, binary: &Path) -> Result<Vec<Figure>> {
    let hdfs = Hdfs::start(tools, &HdfsOptions::default())?;
    let collector = Howdah::new(binary)?;
    let slim = collector.path("howdah-slim");
    copy_out_of_cache(&binary.with_file_name("howdah-slim"), &slim)?;
    let mut node = Howdah::new(slim)?;
    let port = free_port()?;
    let serve = format!("serve --listen 127.0.0.1:{port}");
    let mut server = collector.serve(&serve)?;
    node.set("HADOOP_CONF_DIR", hdfs.conf_dir());
    let agent = node.start(&format!("agent --collector 127.0.0.1:{port}"))?;
    let start = Instant::now();
    // Linux maps a file that was just written in larger pieces, so the same agent has more pages resident.
    let just_written = collector.path("howdah-slim-just-written");
    std::fs::copy(binary.with_file_name("howdah-slim"), &just_written)?;
    let mut other_node = Howdah::new(just_written)?;
    other_node.set("HADOOP_CONF_DIR", hdfs.conf_dir());
    other_node.set("HOWDAH_HOSTNAME", "node2.example.com");
    let other_agent = other_node.start(&format!("agent --collector 127.0.0.1:{port}"))?;
    sleep(WITH_COLLECTOR);
    let cpu_with = cpu_seconds(&agent)?;
    let memory_with = Figure::peak_memory(&agent)?;
    let memory_just_written = Figure::peak_memory(&other_agent)?;
    drop(other_agent);

    server.daemon.stop()?;
    sleep(OUTAGE);
    let cpu_without = cpu_seconds(&agent)? - cpu_with;

    let _server = collector.serve(&serve)?;
    let samples = start.elapsed().as_secs() / 10;
    let fewest = || {
        let mut counts = Vec::new();
        for (app, metric) in SAMPLED {
            let series = format!("app = '{app}' AND metric = '{metric}' AND host = '{}'", Howdah::HOST);
            let query = format!("SELECT count(*) AS n FROM points WHERE {series}");
            counts.push(collector.rows("", &query)?[0]["n"].as_u64().context("no count")?);
        }
        anyhow::Ok(counts.into_iter().min().unwrap_or(0))
    };
    wait_for("the spool to be delivered", || Ok(fewest()? >= samples))?;
    ensure!(fewest()? <= start.elapsed().as_secs() / 10 + 2, "some samples count twice");
    let series =
        collector.rows("", "SELECT count(*) AS n FROM (SELECT DISTINCT app, metric FROM points)")?[0]["n"].as_f64();
    Ok(vec![
        Figure::new("series", series.context("no count")?, ""),
        Figure::new(
            "of a core, with a collector, start included",
            cpu_with / WITH_COLLECTOR.as_secs_f64() * 100.0,
            "%",
        )
        .under(0.5),
        Figure { what: "peak resident memory until then", ..memory_with },
        Figure { what: "the same, of a binary that was just written", ..memory_just_written }.under(20.0),
        Figure::new("of a core, in the hour without", cpu_without / OUTAGE.as_secs_f64() * 100.0, "%").under(0.5),
        Figure { what: "peak resident memory, the spool's delivery included", ..Figure::peak_memory(&agent)? }
            .under(20.0),
    ])
}

/// Copies the binary and drops the copy from the page cache, as it would be after a boot.
/// Linux maps a file that was just written megabytes at a time, whether or not the process uses them.
fn copy_out_of_cache(from: &Path, to: &Path) -> Result<()> {
    std::fs::copy(from, to)?;
    let file = std::fs::File::open(to)?;
    file.sync_all()?;
    Ok(rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?)
}
