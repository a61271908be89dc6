//! Faults of S3 and of HDFS.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::Plan;
use super::rig::{Archive, Rig};
use crate::proxy::Treatment;
use crate::{Hdfs, HdfsOptions, Sandbox};

pub(super) fn s3_faults(plan: &Plan, _: &Sandbox) -> Result<String> {
    let (mut rig, proxy) = Rig::on_s3(plan)?;
    let faults = Arc::new(AtomicUsize::new(0));
    rig.start("")?;
    for round in 0..plan.size(8, 60) {
        let mut random = StdRng::seed_from_u64(rig.random.random());
        let faults = faults.clone();
        // A stall takes 30 s to be noticed.
        let mut stalls =
            Some([Treatment::LandAndHang, Treatment::Swallow][round / 30 % 2].clone()).filter(|_| round % 30 == 5);
        proxy.treat(move |request| {
            let is_long = request.starts_with("post") || request.contains("x-amz-copy-source:");
            let treatment = match random.random_range(0..16) {
                _ if round % 8 == 3 => Treatment::s3_error(400, "ExpiredToken"),
                _ if request.starts_with("put") && stalls.is_some() => stalls.take().unwrap_or(Treatment::Pass),
                0 => Treatment::LandAndReset,
                1 => Treatment::LandAndFail,
                2 => Treatment::s3_error(503, "SlowDown"),
                3 => Treatment::s3_error(400, "RequestTimeout"),
                4..8 if is_long => Treatment::s3_error(200, "InternalError"),
                _ => return Treatment::Pass,
            };
            faults.fetch_add(1, Ordering::Relaxed);
            treatment
        });
        rig.post(4)?;
        rig.write_log()?;
        if round % 4 == 2 { rig.howdah.attempt("compact").map(drop) } else { rig.flush() }.ok();
    }
    proxy.treat(|_| Treatment::Pass);
    ensure!(faults.load(Ordering::Relaxed) > 20, "too few requests came");
    rig.settle(&format!("{} faulty requests", faults.load(Ordering::Relaxed)))
}

pub(super) fn hdfs_faults(plan: &Plan, _: &Sandbox) -> Result<String> {
    let mut hdfs = Hdfs::start(plan.tools, &HdfsOptions { is_highly_available: true, ..HdfsOptions::default() })?;
    let mut rig = Rig::new(plan)?;
    let restarts = plan.size(1, 4);
    rig.howdah.set("HADOOP_CONF_DIR", hdfs.conf_dir());
    rig.howdah.set_all([("HOWDAH_ARCHIVE", "hdfs:///archive"), ("HOWDAH_SPARK_LOGS", "hdfs:///logs")]);
    rig.archive = Archive::Hdfs(hdfs.client()?);
    rig.start("")?;
    for round in 0..=restarts {
        (0..2).try_for_each(|_| rig.write_log())?;
        let delay = Duration::from_millis(rig.random.random_range(0..400));
        rig.under_load(Duration::from_millis(100), || {
            std::thread::scope(|scope| {
                scope.spawn(|| rig.howdah.attempt("compact"));
                std::thread::sleep(delay);
                if round == restarts {
                    return hdfs.fail_over();
                }
                hdfs.kill_datanode();
                hdfs.start_datanode()
            })
        })?;
    }
    rig.write_log()?;
    rig.settle(&format!("a fail-over, and DataNode restarts: {restarts}"))
}
