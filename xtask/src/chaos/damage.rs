//! Truncates each kind of local file, and flips a bit in it. howdah must still start, lose only what the damaged part
//! held, and report the loss.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::Plan;
use super::auditor::HOUR_MS;
use super::rig::Rig;
use crate::{Sandbox, free_port, wait_for};

/// The kinds of file to damage, by their paths below the data directory.
const KINDS: [&str; 22] = [
    "wal/*.wal",
    "archive/c/metrics/points/hour=*/*.parquet",
    "archive/c/metrics/rollups/*/*/*.parquet",
    "archive/c/metrics/metadata/*.parquet",
    "wal/archive.json",
    "outbox/*",
    "spool/*.spool",
    "ledger/*.sqlite*",
    "history/*/*.index",
    "history/*/*.catalog",
    "*.json",
    "token",
    "locks/*",
    "wal/*.mark",
    "archive/c/metrics/hosts/*.parquet",
    "archive/c/metrics/*/_delta_log/*.json",
    "archive/c/metrics/*/_delta_log/*.parquet",
    "archive/c/metrics/*/_delta_log/_last_checkpoint",
    "archive/c/metrics/*/_log_copies/*/*",
    "archive/c/metrics/terms.json",
    "archive/c/metrics/copies/terms.json",
    "archive/c/metrics/collectors/*.json",
];

pub(super) fn of_every_kind_of_file(plan: &Plan, sandbox: &Sandbox) -> Result<String> {
    let mut rig = Rig::new(plan)?;
    let rounds = plan.size(1, 8);
    rig.start("")?;
    for (round, (place, kind)) in
        (0..rounds).flat_map(|round| KINDS.into_iter().enumerate().map(move |kind| (round, kind)))
    {
        let is_cut = (round + place) % 2 == 1;
        let files = leave_files(&mut rig, sandbox, kind)?;
        let file = files.choose(&mut rig.random).context("there is no such file")?;
        let mut bytes = std::fs::read(file)?;
        let at = rig.random.random_range(0..bytes.len());
        if is_cut {
            bytes.truncate(at);
        } else {
            bytes[at] ^= 1 << rig.random.random_range(0..8);
        }
        std::fs::write(file, bytes)?;
        let damage = format!(
            "{} of {}",
            if is_cut { format!("a cut at {at}") } else { format!("a flip at {at}") },
            file.display()
        );
        check_loss(&mut rig, kind, is_cut).context(damage)?;
    }
    rig.settle(&format!("{} damaged files", rounds * KINDS.len()))
}

/// Makes howdah write a file of this kind, kills howdah, and returns all files of the kind.
fn leave_files(rig: &mut Rig, sandbox: &Sandbox, kind: &str) -> Result<Vec<PathBuf>> {
    let pattern = rig.howdah.path("data").join(kind).display().to_string();
    let find = || {
        anyhow::Ok(
            sandbox.sh(&format!("find {pattern} -size +0 || true"))?.lines().map(PathBuf::from).collect::<Vec<_>>(),
        )
    };
    rig.write_log()?;
    rig.post(4)?;
    if kind.starts_with("archive") {
        // Only the newest files are sure to be in the table.
        sandbox.sh(&format!("rm -f {0}.before; touch {0}.before", rig.howdah.path("data").display()))?;
        rig.howdah.run("compact")?;
    }
    let _agent = match kind {
        "spool/*.spool" => {
            rig.server = None;
            Some(rig.howdah.start(&format!(
                "agent --collector 127.0.0.1:{} --sample-interval 100ms --send-interval 100ms",
                free_port()?
            ))?)
        }
        "token" => {
            rig.howdah.unset("HOWDAH_TOKEN");
            rig.start("")?;
            None
        }
        _ => None,
    };
    wait_for(kind, || {
        if kind.starts_with("history") {
            rig.get(&format!("/api/v1/applications/app-{}/jobs", rig.logs.count))?;
        } else if kind.starts_with("outbox") || kind.contains("_delta_log") {
            rig.post(1).and_then(|()| rig.flush())?;
        }
        Ok(!find()?.is_empty())
    })?;
    rig.server = None;
    let mut files = find()?;
    if kind.contains("/*/_") {
        // A start reads only the end of a log, and names sort by version.
        let last_of_each: BTreeMap<_, _> = files.into_iter().map(|file| (file.with_file_name(""), file)).collect();
        files = last_of_each.into_values().collect();
    } else if kind.contains("/points/") || kind.contains("/rollups/") {
        let before = rig.howdah.path("data.before").metadata()?.modified()?;
        files.retain(|file| file.metadata().and_then(|found| found.modified()).is_ok_and(|time| time >= before));
        files.retain(|file| !file.to_string_lossy().contains("/flushed-"));
    }
    Ok(files)
}

fn check_loss(rig: &mut Rig, kind: &str, is_cut: bool) -> Result<()> {
    rig.start("")?;
    if kind == "token" {
        ensure!(std::fs::read_to_string(rig.howdah.path("data/token"))?.trim().len() >= 32, "the token is short");
        rig.howdah.set("HOWDAH_TOKEN", crate::Howdah::TOKEN);
        rig.start("")?;
    }
    // These queries run into the damage, as a user's dashboards would.
    let now_ms = chrono::Utc::now().timestamp_millis();
    let url = rig.server()?.metrics_url();
    for (precision, host) in
        ["seconds", "minutes", "hours", "days"].into_iter().flat_map(|precision| [(precision, "h1"), (precision, "")])
    {
        let range = format!("startTime={}&endTime={now_ms}&precision={precision}", now_ms - 30 * HOUR_MS);
        crate::http::get(&format!("{url}?metricNames=m%25&appId=chaos&hostname={host}&{range}"), &[])?.json()?;
    }
    let lost = rig.take_lost()?;
    let said = rig.server()?.daemon.output();
    let is_named = said.contains(" lost") && said.contains(" UTC") || said.contains("the start of the file");
    let hours: BTreeSet<i64> = lost.iter().map(|(_, points)| points[0].0 / HOUR_MS).collect();
    let is_in_bounds = match kind {
        "wal/*.wal" => lost.is_empty() || (is_cut || lost.len() == 1) && is_named,
        _ => lost.is_empty() || kind.contains("/points/") && hours.len() == 1 && is_named,
    };
    ensure!(is_in_bounds, "{} posts are lost, and it says:\n{said}", lost.len());
    if kind.starts_with("spool") && is_cut {
        wait_for("the loss to be named", || {
            Ok(rig.server()?.daemon.output().contains("samples of one send are lost"))
        })?;
    }
    rig.points.repeat_unanswered(&url).map_err(anyhow::Error::msg)?;
    rig.flush()?;
    let incidents = rig.howdah.path("data/archive/c/incidents/open").read_dir().into_iter().flatten();
    let incidents: Vec<PathBuf> = incidents.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    ensure!(lost.is_empty() || !incidents.is_empty(), "{} posts are lost, and no incident is open", lost.len());
    for incident in incidents {
        rig.howdah.run(&format!("accept {}", incident.file_stem().context("no name")?.display()))?;
    }
    wait_for("a status with no fault", || Ok(matches!(rig.howdah.attempt("status")?.code, Some(0 | 1))))
}
