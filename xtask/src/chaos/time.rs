//! Pauses the process, and makes its clock jump.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::Plan;
use super::rig::Rig;
use crate::{Sandbox, Signal, wait_for};

pub(super) fn pause(plan: &Plan, _: &Sandbox) -> Result<String> {
    let (mut rig, _proxy) = Rig::on_s3(plan)?;
    let pause = Duration::from_secs(plan.size(3, 60));
    rig.start("")?;
    rig.post(3)?;
    rig.write_log()?;
    let daemon = &rig.server()?.daemon;
    let delay = Duration::from_millis(100);
    std::thread::scope(|scope| {
        scope.spawn(|| rig.howdah.attempt("compact"));
        rig.under_load(Duration::from_millis(20), || {
            for (signal, time) in [(Signal::STOP, delay), (Signal::CONT, pause)] {
                std::thread::sleep(time);
                daemon.signal(signal)?;
            }
            rig.post(3)
        })
    })?;
    rig.write_log()?;
    rig.settle(&format!("a pause of {pause:?} under load"))
}

/// The archive is on disk, since S3 refuses a wrong clock.
pub(super) fn clock_jumps(plan: &Plan, _: &Sandbox) -> Result<String> {
    let mut rig = Rig::new(plan)?;
    let offsets = ["+3000d", "-400d", "+9h", "-9h", "+20d"];
    rig.howdah.write("offset", "+0")?;
    rig.howdah
        .set_all([("LD_PRELOAD", plan.tools.faketime()?), ("FAKETIME_TIMESTAMP_FILE", rig.howdah.path("offset"))]);
    rig.howdah.set_all(["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|name| (name, "1")));
    rig.start("")?;
    rig.howdah.unset("LD_PRELOAD");
    for offset in offsets {
        rig.post(6)?;
        rig.flush()?;
        rig.post(2)?;
        for offset in [offset, "+0"] {
            rig.howdah.write("next", offset)?;
            std::fs::rename(rig.howdah.path("next"), rig.howdah.path("offset"))?;
            let is_far = offset.ends_with('d');
            ensure!(rig.post(1).is_err() || !is_far, "it takes a point that it should find out of time at {offset}");
            rig.write_log()?;
            rig.howdah.run("compact")?;
        }
        rig.check_points()?;
        wait_for("the logs", || Ok(rig.check_logs().unwrap_or(false)))?;
    }
    rig.settle(&format!("leaps of {}", offsets.join(", ")))
}
