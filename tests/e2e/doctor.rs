//! The checks of `doctor` that need real servers to break.

use anyhow::Result;
use xtask::{Hdfs, HdfsOptions, Minio, Tools};

use crate::aws::{documented_policy, limited_machine};
use crate::places::Bucket;
use crate::suite::{assert_diagnosis, machine};

#[test]
fn an_hdfs_that_lists_but_cannot_read_is_found() -> Result<()> {
    let mut hdfs = Hdfs::start(&Tools::install()?, &HdfsOptions::default())?;
    let mut howdah = machine()?;
    howdah.set("HADOOP_CONF_DIR", hdfs.conf_dir());
    hdfs.client()?.write("/var/log/spark/apps/app", b"log")?;
    let report = howdah.run("doctor")?;
    assert!(
        ["HDFS is at", "read app", "ok      namenode", "ok      datanode"].iter().all(|text| report.contains(text)),
        "{report}"
    );
    hdfs.kill_datanode();
    assert_diagnosis(&howdah, "", "DataNode")
}

#[test]
fn each_missing_right_on_the_bucket_is_found() -> Result<()> {
    let bucket = Bucket::start(&Tools::install()?)?;
    let policy = documented_policy("mine")?;
    let flags = format!("--archive {} --cluster c", Minio::url("mine"));
    assert!(limited_machine(&bucket, &policy)?.run(&format!("doctor {flags}"))?.contains("and deleting"));
    assert_eq!(bucket.keys("")?, [""; 0]);
    let without = |action: &str| limited_machine(&bucket, &policy.replace(&format!(r#""s3:{action}", "#), ""));
    for action in ["PutObject", "GetObject", "ListBucket"] {
        assert_diagnosis(&without(action)?, &flags, "grant the IAM policy")?;
    }
    assert!(without("DeleteObject")?.run(&format!("doctor {flags}"))?.contains("grant s3:DeleteObject"));
    Ok(())
}
