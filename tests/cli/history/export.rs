//! `export`, and what `open` and `explain` make of its file on another machine.

use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use xtask::{Howdah, http};

use super::run::{Run, task};
use super::{HOUR_MS, Site, yarn_record};
use crate::suite::{files_in, machine};

const SLOW: &str = "application_1700000000000_0009";
const CONTAINER: &str = "container_1700000000000_0009_01_000001";

/// Five usual runs and a slow one. Each secret starts with `hunter3`.
fn site() -> Result<Site> {
    let site = Site::start("")?;
    let settings = json!({ "spark.executorEnv.STRIPE_KEY": "hunter3a", "spark.hadoop.fs.s3a.access.key": "hunter3b" });
    let start_ms = crate::now_ms() - 2 * HOUR_MS;
    for night in 4..=9 {
        let id = format!("application_1700000000000_000{night}");
        let mut run = Run::start(&id, "nightly", start_ms - (9 - night) * 24 * HOUR_MS, 2, &settings);
        run.job(&vec![task(if id == SLOW { 60_000 } else { 10_000 }); 4]);
        run.log.run_job(1, &settings);
        run.log.text += "{\"password\": hunter3c\n";
        site.add(&id, run.log.end())?;
    }
    let report = json!({
        "id": SLOW, "user": "hadoop", "state": "FINISHED", "finalStatus": "SUCCEEDED", "startedTime": start_ms,
        "finishedTime": start_ms + 130_000, "queue": "etl", "diagnostics": "password=hunter3d", "applicationTags": "hunter3e"
    });
    site.howdah.write("data/archive/local/yarn/application_1700000000000_0.json", yarn_record(&report))?;
    site.howdah
        .write(&format!("data/archive/local/logs/worker1/{SLOW}/{CONTAINER}/stderr"), "last words\ntoken=hunter3f\n")?;
    let points: serde_json::Map<_, _> =
        (0..13).map(|step| ((start_ms + step * 10_000).to_string(), json!(37.5))).collect();
    let series = json!({ "metricname": "cpu_idle", "appid": "HOST", "hostname": "worker1", "metrics": points });
    http::post(&site.server.metrics_url(), &json!({ "metrics": [series] }).to_string())?.json()?;
    Ok(site)
}

#[test]
fn an_export_gives_the_same_answers_elsewhere_and_holds_no_secret() -> Result<()> {
    let site = site()?;
    let original = site.howdah.run(&format!("explain {SLOW} --format json"))?;
    assert!(original.contains(r#""verdict":"slower""#), "{original}");
    site.howdah.run(&format!("export {SLOW} run.zip"))?;

    let mut elsewhere = machine()?;
    elsewhere.set("HOWDAH_TOKEN", Howdah::TOKEN);
    elsewhere.write("ticket-17", std::fs::read(site.howdah.path("run.zip"))?)?;
    assert_eq!(elsewhere.run("explain ticket-17 --format json")?, original);
    xtask::run(
        Command::new("python3").args(["-m", "zipfile", "-e", "ticket-17", "unpacked"]).current_dir(elsewhere.path("")),
    )?;
    let files = files_in(&elsewhere.path("unpacked"))?;
    assert_eq!(files.len(), 5, "{:?}", files.keys());
    for (name, bytes) in files {
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter3"), "{name}");
    }

    let opened = Site { server: elsewhere.serve("open ticket-17")?, howdah: elsewhere };
    assert_eq!(opened.get(&format!("/api/runs/{SLOW}/explain"))?.json()?, serde_json::from_str::<Value>(&original)?);
    assert_eq!(opened.api(&format!("/{SLOW}/stages"))?, site.api(&format!("/{SLOW}/stages"))?);
    let page = format!("/clusters/local/applications/{SLOW}");
    for each in [&site, &opened] {
        each.page(&page, &["slower", "etl", "62.5"])?;
    }
    opened.page(&format!("{page}/logs/worker1/{SLOW}/{CONTAINER}/stderr"), &["last words"])?;
    opened.page("/", &["slower"]).map(drop)
}

#[test]
fn a_server_that_shows_no_logs_exports_none_and_no_other_file_is_overwritten() -> Result<()> {
    let site = site()?;
    let exported = site.howdah.attempt(&format!("export {SLOW} run.zip --server {}", site.server.url))?;
    assert!(exported.code == Some(0) && exported.stderr.contains("--show-logs"), "{exported:?}");
    for name in [".stderr", "%2Estderr"] {
        site.howdah.write(&format!("data/archive/local/logs/worker1/{SLOW}/{CONTAINER}/{name}"), "more\n")?;
    }
    site.howdah.run(&format!("export {SLOW} run.zip"))?;
    site.howdah.refuses("mcp --history run.zip", &["is an export"])?;
    site.howdah.write("notes.txt", "mine")?;
    site.howdah.refuses(&format!("export {SLOW} notes.txt"), &["notes.txt", "no export"])?;
    site.howdah.refuses("export application_1_1 other.zip", &["unknown app"])?;
    assert!(!site.howdah.path("other.zip").exists());
    let zip = std::fs::read(site.howdah.path("run.zip"))?;
    site.howdah.write("cut.zip", &zip[..zip.len() / 2])?;
    site.howdah.refuses("explain cut.zip", &["cannot read the export", "cut.zip"])
}

#[test]
fn fail_on_sets_the_exit_status() -> Result<()> {
    let site = site()?;
    let mut run = Run::start("failed-1", "other", crate::now_ms() - HOUR_MS, 1, &json!({}));
    run.job(&[json!({ "ms": 5, "error": "java.lang.ArithmeticException: / by zero" })]);
    site.add("failed-1", run.log.end())?;
    site.add(
        "killed-1.inprogress",
        Run::start("killed-1", "other", crate::now_ms() - HOUR_MS, 1, &json!({})).log.text,
    )?;
    for (id, flags, code) in [
        (SLOW, "", 0),
        (SLOW, "--fail-on failed", 0),
        (SLOW, "--fail-on Slower,failed", 3),
        ("application_1700000000000_0008", "--fail-on slower,failed", 0),
        ("failed-1", "--fail-on slower", 0),
        ("failed-1", "--fail-on failed", 3),
        ("killed-1", "--fail-on failed", 3),
        ("unknown-1", "--fail-on failed", 1),
    ] {
        let outcome = site.howdah.attempt(&format!("explain {id} {flags}"))?;
        assert_eq!((outcome.code, outcome.stdout.is_empty()), (Some(code), code == 1), "{id} {flags}");
    }
    Ok(())
}
