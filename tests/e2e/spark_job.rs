//! The main job: a real Spark application's log and its host's metrics outlive the cluster.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use chrono::Utc;
use serde_json::{Value, json};
use xtask::{Hdfs, HdfsOptions, Howdah, Minio, Spark, SparkJob, Tools, http, run, wait_for};

use crate::places::{Bucket, HdfsDir, wait_for_files};
use crate::suite::{Destination, Files};

const PROMISED_LAG: Duration = Duration::from_secs(10);

/// What Spark 3 and EMR write, what Spark 4 writes, and the codec that must be cut at a chunk.
const FORMS: [&[&str]; 3] = [
    &["spark.eventLog.rolling.enabled=false", "spark.eventLog.compress=false"],
    &["spark.eventLog.rolling.maxFileSize=2m"],
    &["spark.eventLog.rolling.enabled=false", "spark.eventLog.compression.codec=snappy"],
];

#[test]
fn a_jobs_log_and_metrics_outlive_its_cluster() -> Result<()> {
    let tools = Tools::install()?;
    let bucket = Bucket::start(&tools)?;
    let hdfs = Hdfs::start(&tools, &HdfsOptions::default())?;
    let spark = Spark::new(&tools, &hdfs)?;
    let mut source = HdfsDir::new(&hdfs, Spark::LOG_DIR)?;
    let mut archive = bucket.prefix("prod/sparklogs");
    let mut node = bucket.machine()?;
    node.set("HADOOP_CONF_DIR", hdfs.conf_dir());
    let settings = format!("--archive {} --cluster prod", Minio::url(""));
    let up = format!("up {settings} --spark-logs hdfs://{} --sample-interval 1s --send-interval 1s", Spark::LOG_DIR);
    let mut howdah = node.serve(&up)?;
    let began_ms = Utc::now().timestamp_millis();

    let mut ids = Vec::new();
    for form in FORMS {
        let mut job = spark.submit(form)?;
        flushed_bytes_arrive_in_time(&mut job, &mut source, &mut archive)?;

        eprintln!("2. howdah is killed in the middle of {}", job.id);
        let acknowledged = howdah.points("HOST", "cpu_user")?;
        drop(howdah);
        job.shuffle(700)?;
        howdah = node.serve(&up)?;
        assert!(howdah.points("HOST", "cpu_user")?.starts_with(&acknowledged));
        job.shuffle(8)?;
        ids.push(job.id.clone());
        job.finish()?;
        wait_for_files(&mut archive, &source.files()?)?;
    }
    let ended_ms = Utc::now().timestamp_millis();
    let logs = archive.files()?;
    assert!(
        logs.keys().all(|key| !key.contains("inprogress")) && logs.keys().any(|key| key.contains("/events_2_")),
        "{:?}",
        logs.keys()
    );

    eprintln!("   points reach the bucket with no stop, and verify gives the all-clear");
    wait_for("a flush", || Ok(!bucket.keys("prod/metrics/points/hour=")?.is_empty()))?;
    assert!(node.run("verify --deep")?.ends_with("is in the archive.\n"));
    let during_the_jobs = |points: Vec<(i64, f64)>| {
        points.into_iter().filter(|(time, _)| (began_ms..ended_ms).contains(time)).collect::<Vec<_>>()
    };
    let recorded = during_the_jobs(howdah.points("HOST", "cpu_user")?);
    assert!(recorded.len() > 10 && recorded.iter().any(|(_, percent)| *percent > 1.0), "{recorded:?}");
    assert!(howdah.daemon.stop()?.success(), "{}", howdah.daemon.output());
    drop((source, node));
    hdfs.stop()?;

    a_history_server_lists_them_as_complete(&spark, &logs, &ids)?;

    eprintln!("4. a second server has the bucket alone");
    let laptop = bucket.machine()?;
    let viewer = laptop.serve(&format!("serve {settings}"))?;
    let served = viewer.points("HOST", "cpu_user")?;
    assert_eq!(during_the_jobs(served.clone()), recorded);
    assert_eq!(
        http::get(&format!("{}/hosts", viewer.metrics_url()), &[])?.json()?,
        json!({Howdah::HOST: ["HOST", "datanode", "namenode"]})
    );

    eprintln!("5. Python's deltalake reads the same points");
    let mut script = tools.script("read_points.py");
    script.args([&Minio::url("prod/metrics/points"), "cpu_user"]).env_clear().envs(bucket.minio.environment());
    let rows: Vec<Value> = serde_json::from_str(&run(&mut script)?)?;
    assert!(rows.iter().all(|row| row["app"] == "HOST" && row["host"] == Howdah::HOST && row["instance"] == ""));
    assert_eq!(
        rows.iter().filter_map(|row| row["time"].as_i64().zip(row["value"].as_f64())).collect::<Vec<_>>(),
        served
    );
    Ok(())
}

fn flushed_bytes_arrive_in_time(job: &mut SparkJob, source: &mut HdfsDir, archive: &mut dyn Destination) -> Result<()> {
    for _ in 0..2 {
        job.shuffle(8)?;
        let asked = Instant::now();
        let flushed = source.files()?;
        let live: usize = flushed.iter().filter(|(key, _)| key.contains(&job.id)).map(|(_, bytes)| bytes.len()).sum();
        assert!(live > 10_000 && flushed.keys().any(|key| key.contains(&job.id) && key.ends_with(".inprogress")));
        wait_for("the flushed bytes", || {
            let copies = archive.files()?;
            Ok(flushed.iter().all(|(key, bytes)| copies.get(key).is_some_and(|copy| copy.starts_with(bytes))))
        })?;
        eprintln!("1. {live} flushed bytes of the running {} were in the bucket after {:.1?}", job.id, asked.elapsed());
        assert!(asked.elapsed() < PROMISED_LAG);
    }
    Ok(())
}

fn a_history_server_lists_them_as_complete(spark: &Spark, logs: &Files, ids: &[String]) -> Result<()> {
    eprintln!("3. a stock History Server reads a copy of the bucket");
    let copy = crate::suite::machine()?;
    logs.iter().try_for_each(|(key, bytes)| copy.write(&format!("logs/{key}"), bytes))?;
    let (_server, url) = spark.start_history_server(&format!("file://{}", copy.path("logs").display()))?;
    let get = |path: &str| {
        http::get(&format!("{url}/api/v1/applications{path}"), &[])?.json()?.as_array().cloned().context("no list")
    };
    wait_for("the applications", || Ok(get("")?.len() == ids.len()))?;
    assert!(get("")?.iter().all(|application| application["attempts"][0]["completed"] == true));
    for id in ids {
        let jobs = get(&format!("/{id}/jobs"))?;
        assert!(jobs.len() >= 4 && jobs.iter().all(|job| job["status"] == "SUCCEEDED"), "{id}: {jobs:?}");
    }
    Ok(())
}
