//! Faults of the data directory's disk. It is a real ext4, on a loop device.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rand::RngExt;

use super::Plan;
use super::rig::Rig;
use crate::proxy::Treatment;
use crate::{Daemon, Sandbox, Signal, wait_for};

const BULK_LEN: usize = 4000;

/// The file system that holds the data directory. It is unmounted when the value is dropped.
struct Volume<'a> {
    sandbox: &'a Sandbox,
    dir: String,
}

impl<'a> Volume<'a> {
    fn new(rig: &Rig, sandbox: &'a Sandbox, size: &str) -> Result<Self> {
        let dir = rig.howdah.path("data").display().to_string();
        sandbox.sh(&format!("mkdir {dir}; truncate --size={size} {dir}.img; mkfs.ext4 -q -m 0 {dir}.img"))?;
        Self { sandbox, dir }.mounted()
    }

    /// Mounts the volume so that, for ten minutes, only what is synced reaches the device.
    fn mounted(self) -> Result<Self> {
        self.sh("mount -o loop,commit=600,noauto_da_alloc DIR.img DIR").map(|_| self)
    }

    fn sh(&self, script: &str) -> Result<String> {
        self.sandbox.sh(&script.replace("DIR", &self.dir))
    }
}

impl Drop for Volume<'_> {
    fn drop(&mut self) {
        self.sh("umount --lazy DIR").ok();
    }
}

pub(super) fn full(plan: &Plan, sandbox: &Sandbox) -> Result<String> {
    let (mut rig, proxy) = Rig::on_s3(plan)?;
    let volume = Volume::new(&rig, sandbox, "8M")?;
    let resumes = |rig: &Rig| wait_for("posts to be taken again", || Ok(rig.post(1).is_ok()));
    // This leaves little room, so that a few points fill the disk.
    volume.sh("head --bytes=3M /dev/zero >DIR/other")?;
    for (flags, expected) in [("--wal-limit 300KB", "--wal-limit"), ("", "the disk of")] {
        rig.start(flags)?;
        rig.write_log()?;
        rig.post(1)?;
        rig.flush()?;
        proxy.treat(|_| Treatment::s3_error(503, "SlowDown"));
        let url = rig.server()?.metrics_url();
        let refusal = (0..200).find_map(|_| rig.points.post(&url, BULK_LEN).err()).context("the disk never fills")?;
        ensure!(refusal.starts_with("503") && refusal.contains(expected), "{refusal}");
        let held: u64 = volume.sh("cat DIR/wal/* | wc --bytes")?.trim().parse()?;
        ensure!(flags.is_empty() || held <= 300_000, "the WAL takes {held} bytes");
        proxy.treat(|_| Treatment::Pass);
        rig.check_points()?;
        rig.flush()?;
        resumes(&rig)?;
    }
    volume.sh("cat /dev/zero >DIR/filler || true")?;
    wait_for("a refusal", || Ok(rig.post(1).is_err()))?;
    rig.write_log()?;
    rig.flush().ok();
    rig.check_points()?;
    volume.sh("rm DIR/filler")?;
    resumes(&rig)?;
    rig.settle("the WAL's limit, the reserve, and a disk that another program has filled")
}

pub(super) fn failing_and_slow_syncs(plan: &Plan, _: &Sandbox) -> Result<String> {
    let mut rig = Rig::new(plan)?;
    rig.start("")?;
    for _ in 0..plan.size(1, 5) {
        rig.post(3)?;
        let mut tracer = tamper(&rig, "error=EIO")?;
        rig.write_log()?;
        ensure!((0..5).all(|_| rig.post(1).is_err()) && rig.flush().is_err(), "it vouches for what it could not sync");
        tracer.stop()?;
        let mut tracer = tamper(&rig, "error=EIO:when=2+3")?;
        rig.under_load(Duration::from_millis(20), || Ok((0..5).filter(|_| rig.flush().is_ok()).count()))?;
        tracer.stop()?;
        rig.post(3)?;
        rig.check_points()?;
    }
    let mut tracer = tamper(&rig, "delay_enter=5s")?;
    rig.under_load(Duration::from_millis(100), || rig.post(plan.size(1, 5)))?;
    tracer.stop()?;
    rig.start("")?;
    rig.settle("syncs that all fail, that fail now and then, and that take 5 s")
}

/// Starts `strace`, which fails or delays each sync of the server until it is stopped.
fn tamper(rig: &Rig, how: &str) -> Result<Daemon> {
    let log = rig.howdah.path("strace.log");
    let id = rig.server()?.daemon.id().to_string();
    std::fs::write(&log, "")?;
    let inject = format!("--inject=fsync,fdatasync:{how}");
    let mut tracer =
        Daemon::start(Command::new("strace").args(["-f", "--trace=fsync,fdatasync", &inject, "-p", &id]), &log)?;
    tracer.wait_for("strace", |tracer| Ok(tracer.output().contains("attached")))?;
    Ok(tracer)
}

/// Simulates power cuts by shutting the file system down with its journal unwritten, which discards all that was not
/// synced. The archive is on the same disk.
pub(super) fn power_cuts(plan: &Plan, sandbox: &Sandbox) -> Result<String> {
    let mut rig = Rig::new(plan)?;
    let cuts = plan.size(4, 40);
    let mut volume = Volume::new(&rig, sandbox, "512M")?;
    rig.start("")?;
    for cut in 0..cuts {
        rig.post(2)?;
        rig.write_log()?;
        let delay = Duration::from_millis(rig.random.random_range(10..plan.size(1500, 400)));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                [|rig: &Rig| rig.flush(), |rig: &Rig| rig.howdah.run("compact").map(drop), |_: &Rig| Ok(())][cut % 3](
                    &rig,
                )
            });
            rig.under_load(Duration::from_millis(10), || {
                std::thread::sleep(delay);
                // In the other order, ext4 may report success for a sync that the shutdown has cut off.
                rig.server()?.daemon.signal(Signal::KILL)?;
                volume.sh("echo unsynced >DIR/witness; xfs_io -x -c shutdown DIR")
            })
        })?;
        rig.server = None;
        volume.sh("umount DIR")?;
        volume = volume.mounted()?;
        ensure!(volume.sh("cat DIR/witness || true; rm -f DIR/witness")?.is_empty(), "the cut has thrown nothing away");
        rig.check_logs()?;
        rig.start("")?;
        rig.check_points()?;
    }
    rig.settle(&format!("{cuts} power cuts"))
}
