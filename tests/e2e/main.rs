//! The real binary against real HDFS, Spark, MinIO, Kerberos and Chromium. Run with `cargo xtask e2e`.

mod access;
mod alerts;
mod applications;
mod aws;
mod browser;
mod daemons;
mod doctor;
mod emr;
mod federation;
mod harness;
mod hdfs_faults;
mod history;
mod kerberos;
mod limits;
mod main_job;
mod no_hadoop;
mod open_tables;
mod places;
mod prometheus;
mod rollout;
mod s3_faults;
mod s3_stores;
mod secured_collector;
mod shared_archive;
mod spark_job;
#[path = "../suite/mod.rs"]
mod suite;
mod team;

use anyhow::Result;
use archive::Access;
use places::{Bucket, HdfsDir};
use suite::{Destination, LocalDir, Source};
use xtask::{Hdfs, HdfsOptions, Tools};

#[test]
fn nothing_is_lost_in_the_short_form_of_chaos() -> Result<()> {
    let binary = env!("CARGO_BIN_EXE_howdah").as_ref();
    xtask::chaos::Plan { tools: &Tools::install()?, binary, seed: 1, is_short: true }.run(&[])
}

#[test]
fn the_suite_passes_over_every_source_and_destination() -> Result<()> {
    let tools = Tools::install()?;
    let bucket = Bucket::start(&tools)?;
    let hdfs = Hdfs::start(&tools, &HdfsOptions::default())?;
    let hadoop_config = Some(hadoop::Config::load(&hdfs.conf_dir(), &|_| None)?);
    let access = Access { hadoop_config, ..Bucket::access(&bucket.minio.endpoint()) };
    suite::check_storage(&access, &xtask::Minio::url("storage"))?;
    suite::check_storage(&access, "hdfs:///storage")?;

    let kinds = ["disk", "hdfs", "s3"];
    // The pair from disk to disk is left out, since `cargo test` runs it.
    for (from, to) in kinds.into_iter().flat_map(|from| kinds.map(|to| (from, to))).skip(1) {
        eprintln!("from {from} to {to}");
        let mut howdah = bucket.machine()?;
        howdah.set("HADOOP_CONF_DIR", hdfs.conf_dir());
        let mut source: Box<dyn Source> = match from {
            "hdfs" => Box::new(HdfsDir::new(&hdfs, &format!("/for-{to}"))?),
            "s3" => Box::new(bucket.prefix(&format!("for-{to}"))),
            _ => Box::new(LocalDir(howdah.path("source"))),
        };
        let mut destination: Box<dyn Destination> = match to {
            "hdfs" => Box::new(HdfsDir::new(&hdfs, &format!("/from-{from}"))?),
            "s3" => Box::new(bucket.prefix(from)),
            _ => Box::new(LocalDir(howdah.path("copy"))),
        };
        suite::check_mirroring(&howdah, &mut *source, &mut *destination)?;
    }
    Ok(())
}
