//! Runs each check of `doctor` on a sound set-up and on a broken one. The checks of HDFS and S3 are end-to-end tests.

use std::io::{BufRead, BufReader, Write};

use anyhow::Result;
use xtask::{free_port, http, wait_for};

use crate::suite::{assert_diagnosis, files_in, machine};
use crate::{now_ms, series};

#[test]
fn a_sound_node_passes_and_each_fault_is_named_alone() -> Result<()> {
    let mut howdah = machine()?;
    howdah.write("logs/app", "log")?;
    let up = howdah.serve("up")?;
    howdah.set("HOWDAH_COLLECTOR", &up.url);
    wait_for("a sample", || Ok(!up.points("HOST", "load_one")?.is_empty()))?;
    let report = howdah.run("doctor --spark-logs logs")?;
    assert!(["logs: read app", "clock: within", "HOST reported"].iter().all(|text| report.contains(text)), "{report}");
    assert!(files_in(&howdah.path("data/archive/local/.howdah"))?.is_empty());

    let closed = format!("127.0.0.1:{}", free_port()?);
    assert_diagnosis(&howdah, "--spark-logs typo", "typo does not exist; check the path")?;
    assert_diagnosis(&howdah, "--logs typo/*.log", "does not exist; check the path")?;
    assert_diagnosis(&howdah, "--archive logs/app --cluster c", "archive: cannot")?;
    assert_diagnosis(&howdah, "--archive other --cluster c", "still records to")?;
    assert_diagnosis(&howdah, &format!("--collector {closed}"), "start `howdah serve`")?;
    assert_diagnosis(&howdah, &format!("--collector none --jmx hbase={closed}"), "hbase: cannot scrape")?;
    assert_diagnosis(&howdah, "--hostname localhost", "give --hostname")?;
    assert_diagnosis(&howdah, "--hostname Node1", "knows Node1 as node1.example.com too")?;

    http::post(&up.metrics_url(), &series("datanode", "m", &[(now_ms() - 3_630_000, 1.0)]))?.json()?;
    assert_diagnosis(&howdah, "", "datanode has been silent for 60 minutes")?;
    howdah.write("yarn-site.xml", "<configuration><property>")?;
    assert_diagnosis(&howdah, "--collector none", "yarn-site.xml")
}

#[test]
fn a_collector_with_another_time_fails_the_clock() -> Result<()> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept()?;
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        write!(stream, "HTTP/1.1 200 OK\r\nDate: Thu, 01 Jan 2015 00:00:00 GMT\r\nConnection: close\r\n\r\n{{}}")
    });
    assert_diagnosis(&machine()?, &format!("--collector {address}"), "ahead of the collector's; run chrony")
}
