//! Several collectors, and readers that may change nothing, on one archive.

use anyhow::Result;
use serde_json::json;
use xtask::{Hdfs, HdfsOptions, Minio, Signal, Tools, http, wait_for};

use crate::aws::limited_machine;
use crate::places::Bucket;
use crate::suite::{check_scale_out, machine};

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
fn read_access_to_the_bucket_shows_all_up_to_the_last_upload() -> Result<()> {
    let bucket = Bucket::start(&Tools::install()?)?;
    let (archive, cluster) = (format!("--archive {}", Minio::url("a")), bucket.machine()?);
    let up = cluster.serve(&format!("up {archive} --cluster gone --sample-interval 1s --send-interval 1s"))?;
    wait_for("a sample", || Ok(!up.points("HOST", "load_one")?.is_empty()))?;
    let (samples, before) = (up.points("HOST", "load_one")?, chrono::Utc::now());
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
