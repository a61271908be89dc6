//! Several collectors, a wrong clock, and readers that may change nothing, on one archive.

use anyhow::Result;
use serde_json::json;
use xtask::{Hdfs, HdfsOptions, Minio, Running, Signal, Tools, http, wait_for};

use crate::aws::limited_machine;
use crate::places::Bucket;
use crate::suite::{check_scale_out, machine};

const DAY_MS: i64 = 86_400_000;

#[test]
fn three_collectors_share_a_bucket() -> Result<()> {
    let bucket = Bucket::start(&Tools::install()?)?;
    let mut set_reachable =
        |is_reachable| bucket.minio.daemon.signal(if is_reachable { Signal::CONT } else { Signal::STOP });
    check_scale_out(&|| bucket.machine(), &Minio::url("shared"), &mut set_reachable)
}

#[test]
fn three_collectors_share_hdfs() -> Result<()> {
    let mut hdfs = Hdfs::start(&Tools::install()?, &HdfsOptions::default())?;
    let conf_dir = hdfs.conf_dir();
    let on_hdfs = || {
        let mut howdah = machine()?;
        howdah.set("HADOOP_CONF_DIR", &conf_dir);
        Ok(howdah)
    };
    check_scale_out(&on_hdfs, "hdfs:///archive", &mut |is_reachable| {
        hdfs.kill();
        if is_reachable { hdfs.restart() } else { Ok(()) }
    })
}

#[test]
fn a_clock_that_is_years_ahead_expires_nothing_on_disk_in_hdfs_or_in_a_bucket() -> Result<()> {
    let tools = Tools::install()?;
    let hdfs = Hdfs::start(&tools, &HdfsOptions::default())?;
    let bucket = Bucket::start(&tools)?;
    let mut on_hdfs = machine()?;
    on_hdfs.set("HADOOP_CONF_DIR", hdfs.conf_dir());
    for (mut howdah, archive) in [
        (machine()?, "archive".to_owned()),
        (on_hdfs, "hdfs:///archive".to_owned()),
        (bucket.machine()?, Minio::url("a")),
    ] {
        howdah.set_all([("HOWDAH_ARCHIVE", &*archive), ("HOWDAH_CLUSTER", "c"), ("FAKETIME", "+3y")]);
        howdah.set("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        let post = |server: &Running, offset_ms: i64| {
            let points = json!({ (chrono::Utc::now().timestamp_millis() + offset_ms).to_string(): 1 });
            let entry = |app| json!({ "metricname": "m", "appid": app, "hostname": "h", "metrics": points });
            let reply =
                http::post(&server.metrics_url(), &json!({ "metrics": [entry("app"), entry("HOST")] }).to_string())?;
            anyhow::ensure!(reply.json()?["errors"] == json!([]), "{}", reply.text);
            Ok(())
        };
        let mut server = howdah.serve("serve --retention host=30d,logs=30d")?;
        post(&server, -2 * DAY_MS)?;
        post(&server, 0)?;
        howdah.run("compact")?;
        assert!(server.daemon.stop()?.success());
        howdah.write("source/app-1", "a log")?;
        howdah.run(&format!("push --once source {archive}/c/sparklogs"))?;

        howdah.set("LD_PRELOAD", tools.faketime()?);
        // S3 refuses requests that are signed with a wrong time, so a server may not even start there.
        if !archive.starts_with("s3:") {
            let mut server = howdah.serve("serve")?;
            // Now the newest commit agrees with the wrong clock.
            post(&server, 1094 * DAY_MS)?;
            assert!(howdah.attempt("compact")?.stderr.contains("--trust-clock"));
            assert!(server.daemon.stop()?.success());
        }
        for _ in 0..2 {
            assert_eq!(howdah.attempt("compact")?.code, Some(1), "{archive}");
        }

        howdah.unset("LD_PRELOAD");
        let server = howdah.serve("serve")?;
        post(&server, 0)?;
        for rows in [
            "count(*) AS n FROM points WHERE time < now()",
            "sum(METRIC_COUNT) AS n FROM METRIC_RECORD_HOURLY_UUID WHERE SERVER_TIME < to_unixtime(now()) * 1000 + 3600000",
        ] {
            assert_eq!(howdah.rows("", &format!("SELECT {rows}"))?, json!([{ "n": 6 }]), "{archive}");
        }
        howdah.run(&format!("push --once {archive}/c/sparklogs copy"))?;
        assert!(howdah.path("copy/app-1").exists(), "{archive}");
    }
    Ok(())
}

#[test]
fn read_access_to_the_bucket_shows_all_up_to_the_last_upload() -> Result<()> {
    let bucket = Bucket::start(&Tools::install()?)?;
    let archive = format!("--archive {}", Minio::url("a"));
    let cluster = bucket.machine()?;
    let up = cluster.serve(&format!("up {archive} --cluster gone --sample-interval 1s --send-interval 1s"))?;
    wait_for("a sample", || Ok(!up.points("HOST", "load_one")?.is_empty()))?;
    let samples = up.points("HOST", "load_one")?;
    let before = chrono::Utc::now();
    http::post(&format!("{}/-/flush", up.url), "")?.json()?;
    drop((up, cluster));
    let keys = bucket.keys("")?;

    let resources = [format!("arn:aws:s3:::{}", Minio::BUCKET), format!("arn:aws:s3:::{}/*", Minio::BUCKET)];
    let statement = json!({ "Effect": "Allow", "Action": ["s3:GetObject", "s3:ListBucket"], "Resource": resources });
    let mut laptop =
        limited_machine(&bucket, &json!({ "Version": "2012-10-17", "Statement": [statement] }).to_string())?;
    laptop.set("HOWDAH_TOKEN", xtask::Howdah::TOKEN);
    let mut viewer = laptop.serve(&format!("serve --read-only {archive}"))?;
    assert!(viewer.points("HOST", "load_one")?.starts_with(&samples));
    let query = "SELECT count(*) AS n FROM points WHERE metric = 'load_one'";
    assert_eq!(laptop.rows(&archive, query)?[0]["n"], viewer.points("HOST", "load_one")?.len());

    let page = http::get(&viewer.url, &[xtask::Howdah::BEARER])?.text;
    for shown in [page, viewer.daemon.output(), laptop.attempt(&format!("sql {archive} !tables"))?.stderr] {
        let shown = shown.replace("Last upload</dt><dd>", "last upload ");
        let time = shown.split_once("last upload ").and_then(|(_, rest)| rest.get(..19)).unwrap_or_default();
        let time = chrono::NaiveDateTime::parse_from_str(time, "%Y-%m-%d %H:%M:%S")?.and_utc();
        assert!((before.timestamp()..=chrono::Utc::now().timestamp()).contains(&time.timestamp()), "{shown}");
    }
    assert!(viewer.daemon.stop()?.success() && !viewer.daemon.output().contains("WARN"), "{}", viewer.daemon.output());
    assert_eq!(bucket.keys("")?, keys);
    Ok(())
}
