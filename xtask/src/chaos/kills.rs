//! Sends `kill -9` in each phase of the work. A proxy before S3 tells the phase by the requests that it sees.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use serde_json::json;

use super::Plan;
use super::auditor::{HOUR_MS, body};
use super::rig::Rig;
use crate::proxy::{HttpProxy, Treatment};
use crate::{Sandbox, Signal, http, wait_for};

const DAY_MS: i64 = 24 * HOUR_MS;
const OLDEST_DAY: i64 = 300;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    Ingest,
    Flush,
    Commit,
    Compaction,
    RollUp,
    Expiry,
    Indexing,
    Upload,
}

impl Phase {
    const ALL: [Self; 8] = [
        Self::Ingest,
        Self::Flush,
        Self::Commit,
        Self::Compaction,
        Self::RollUp,
        Self::Expiry,
        Self::Indexing,
        Self::Upload,
    ];

    fn shows_in(self, request: &str) -> bool {
        let (method, part) = match self {
            Self::Ingest => return false,
            Self::Flush => ("put", "/flushed-"),
            Self::Commit => ("put", "/points/_delta_log/"),
            Self::Compaction => ("put", "/merged"),
            Self::RollUp => ("put", "/rollups/level"),
            Self::Expiry => ("put", "/terms.json"),
            Self::Indexing => ("get", "/sparklogs/"),
            Self::Upload => ("put", "/sparklogs/"),
        };
        request.starts_with(method) && request.lines().next().is_some_and(|line| line.contains(part))
    }
}

pub(super) fn in_every_phase(plan: &Plan, _: &Sandbox) -> Result<String> {
    let (mut rig, proxy) = Rig::on_s3(plan)?;
    let rounds = plan.size(2, 25);
    let retention = |round: i64| format!("--retention raw={}d", OLDEST_DAY - round);
    // Each round expires one of these.
    rig.start(&retention(-1))?;
    let now_ms = chrono::Utc::now().timestamp_millis();
    let old: Vec<_> = (0..rounds).map(|round| (now_ms - (OLDEST_DAY - round) * DAY_MS, 7)).collect();
    ensure!(http::post(&rig.server()?.metrics_url(), &body("old", "m", &old))?.json()? == json!({"errors": []}));
    rig.write_log()?;

    for (round, phase) in (0..rounds).flat_map(|round| Phase::ALL.map(|phase| (round, phase))) {
        if phase == Phase::Expiry {
            rig.start(&retention(round + 1))?;
        }
        rig.post(3)?;
        kill_in(phase, &mut rig, &proxy).with_context(|| format!("{phase:?} of round {round}"))?;
        rig.check_logs()?;
        rig.start("")?;
        if phase == Phase::Upload {
            rig.check_points()?;
            rig.points.repeat_unanswered(&rig.server()?.metrics_url()).ok();
            check_index(&rig)?;
        }
    }
    rig.howdah.run("compact")?;
    let raw = rig.howdah.rows("", "SELECT count(*) AS n FROM points WHERE app = 'old'")?;
    let daily = rig.totals("DAILY", "old")?;
    ensure!(
        raw == json!([{"n": 0}]) && daily == json!([{"n": rounds, "total": 7.0 * rounds as f64}]),
        "expiry left {raw} and {daily}"
    );
    rig.settle(&format!("{} kills", rounds * 8))
}

/// The kill comes at the phase's first request or at one of the next few, before or after that has landed.
fn kill_in(phase: Phase, rig: &mut Rig, proxy: &HttpProxy) -> Result<()> {
    let mut passing = rig.random.random_range(0..4);
    let lands = rig.random.random();
    let delay = rig.random.random_range(5..60);
    let (tell, told) = mpsc::channel();
    let mut has_begun = false;
    proxy.treat(move |request| {
        has_begun |= phase.shows_in(request);
        passing -= i32::from(has_begun);
        let is_held = has_begun && passing < 0;
        has_begun.then(|| tell.send(is_held));
        match (is_held, lands) {
            (false, _) => Treatment::Pass,
            (true, true) => Treatment::LandAndHang,
            (true, false) => Treatment::Swallow,
        }
    });
    if matches!(phase, Phase::Indexing | Phase::Upload) {
        rig.write_log()?;
    }
    let rig = &*rig;
    let killed = std::thread::scope(|scope| {
        scope.spawn(|| match phase {
            Phase::Flush | Phase::Commit => rig.flush(),
            Phase::Compaction | Phase::RollUp | Phase::Expiry => rig.howdah.run("compact").map(drop),
            Phase::Indexing => wait_for("the kill", || {
                rig.get(&format!("/api/v1/applications/app-{}/jobs", rig.logs.count)).map(|_| false)
            }),
            Phase::Ingest | Phase::Upload => Ok(()),
        });
        rig.under_load(Duration::from_millis(if phase == Phase::Ingest { 1 } else { 200 }), || {
            let first = (phase != Phase::Ingest).then(|| told.recv_timeout(Duration::from_mins(2))).transpose();
            let mut is_held = first.unwrap_or_default().unwrap_or(true);
            while !is_held {
                is_held = told.recv_timeout(Duration::from_millis(300)).unwrap_or(true);
            }
            std::thread::sleep(Duration::from_millis(delay));
            rig.server()?.daemon.signal(Signal::KILL)?;
            first.map(drop).context("the phase never came")
        })
    });
    proxy.treat(|_| Treatment::Pass);
    killed
}

/// An index that was cut off must not count a task twice, or miss one.
fn check_index(rig: &Rig) -> Result<()> {
    let name = format!("app-{}", rig.logs.count);
    let log = &rig.logs.written;
    let expected = String::from_utf8_lossy(&log[&name]).matches("SparkListenerTaskEnd").count() as u64;
    wait_for("the tasks of the last log", || {
        let jobs = rig.get(&format!("/api/v1/applications/{name}/jobs"))?.json().unwrap_or_default();
        Ok(jobs.as_array().into_iter().flatten().filter_map(|job| job["numCompletedTasks"].as_u64()).sum::<u64>()
            == expected)
    })
}
