//! What expires, by which time, and how names leave.

use std::fs::File;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde_json::{Value, json};
use xtask::{Howdah, Running, http};

use crate::suite::{files_in, machine};
use crate::{now_ms, series};

const DAY_MS: i64 = 86_400_000;
const CLUSTER: &str = "data/archive/local";

fn post(server: &Running, app: &str, metric: &str, age_days: i64) -> Result<Value> {
    let body = series(app, metric, &[(now_ms() - age_days * DAY_MS, 1.0)]);
    Ok(http::post(&server.metrics_url(), &body)?.json()?["errors"].take())
}

/// How many points of `app` the archive holds. Retention is lifted first, so that it hides none.
fn stored_points(howdah: &Howdah, app: &str) -> Result<Value> {
    let _server = howdah.serve("serve --retention raw=forever,host=forever")?;
    Ok(howdah.rows("", &format!("SELECT count(*) AS n FROM points WHERE app = '{app}'"))?[0]["n"].take())
}

/// Writes a file in the cluster's folder that was last changed so many days ago.
fn write_log(howdah: &Howdah, key: &str, age_days: u64) -> Result<()> {
    let path = format!("{CLUSTER}/{key}");
    howdah.write(&path, "a line\n")?;
    let file = File::options().write(true).open(howdah.path(path))?;
    Ok(file.set_modified(SystemTime::now() - Duration::from_hours(24 * age_days))?)
}

/// The files of the cluster that [`write_log`] wrote.
fn logs(howdah: &Howdah) -> Result<Vec<String>> {
    let files = files_in(&howdah.path(CLUSTER))?.into_iter();
    Ok(files.filter(|(_, bytes)| bytes == b"a line\n").map(|(key, _)| key).collect())
}

/// Makes the archive look as if nothing had run on it for so many days. The clock may also be that far ahead.
fn pause(howdah: &Howdah, days: i64) -> Result<()> {
    let note = json!({ "format": 1, "state": { "trusted_ms": now_ms() - days * DAY_MS } });
    howdah.write(&format!("{CLUSTER}/metrics/clock.json"), note.to_string())
}

#[test]
fn logs_expire_only_on_request_and_no_log_expires_in_part() -> Result<()> {
    let howdah = machine()?;
    let expiring = [
        "logs/h/.howdah/replaced/daemon.log/1-a",
        "logs/h/daemon.log.1",
        "sparklogs/.howdah/rerun/app-1.inprogress",
        "sparklogs/app-1",
        "sparklogs/eventlog_v2_app-2/appstatus_app-2",
        "sparklogs/eventlog_v2_app-2/events_1_app-2",
        "yarnlogs/etl/logs/application_1_0001/node_8041",
        "ytslogs/application_1_0001/appattempt_1/entitylog",
    ];
    let staying = [
        ("external/note", 40),
        ("logs/h/daemon.log.2", 29),
        ("sparklogs/eventlog_v2_app-3/appstatus_app-3.inprogress", 40),
        ("sparklogs/eventlog_v2_app-3/events_1_app-3", 40),
        ("sparklogs/eventlog_v2_app-3/events_2_app-3", 1),
        ("ytslogs/application_1_0002/appattempt_1/entitylog", 40),
        ("ytslogs/application_1_0002/appattempt_2/entitylog", 1),
    ];
    assert!(howdah.serve("serve")?.daemon.stop()?.success());
    for (key, age_days) in expiring.map(|key| (key, 4000)).into_iter().chain(staying) {
        write_log(&howdah, key, age_days)?;
    }
    howdah.run("compact")?;
    assert_eq!(logs(&howdah)?.len(), expiring.len() + staying.len());

    assert!(howdah.serve("serve --retention Logs=30d")?.daemon.stop()?.success());
    assert!(howdah.run("compact")?.contains("expired 8 log files"));
    assert_eq!(logs(&howdah)?, staying.map(|(key, _)| key));
    assert!(!howdah.path(format!("{CLUSTER}/sparklogs/eventlog_v2_app-2")).exists());

    let _server = howdah.serve("serve --retention logs=forever")?;
    write_log(&howdah, "sparklogs/app-4", 4000)?;
    howdah.run("compact")?;
    assert_eq!(logs(&howdah)?.len(), staying.len() + 1);
    Ok(())
}

#[test]
fn raw_host_points_expire_on_request_and_their_roll_ups_then_answer() -> Result<()> {
    let howdah = machine()?;
    let server = howdah.serve("serve")?;
    for age_days in [0, 5, 10] {
        post(&server, "HOST", "m", age_days)?;
    }
    drop(server);
    let server = howdah.serve("serve --retention raw=2d,host=7d")?;
    howdah.run("compact")?;
    let start_ms = now_ms() - 10 * DAY_MS - 1_800_000;
    let range = format!("startTime={start_ms}&endTime={}", start_ms + 3_600_000);
    let url = format!("{}?metricNames=m&appId=HOST&hostname={}&{range}", server.metrics_url(), Howdah::HOST);
    let values = http::get(&url, &[])?.json()?["metrics"][0]["metrics"].take();
    assert_eq!(values.as_object().map(|values| values.values().collect::<Vec<_>>()), Some(vec![&json!(1.0)]));
    drop(server);
    assert_eq!(stored_points(&howdah, "HOST")?, 2);
    Ok(())
}

#[test]
fn after_a_long_pause_nothing_expires_until_the_clock_is_confirmed() -> Result<()> {
    for has_server in [false, true] {
        let howdah = machine()?;
        let server = howdah.serve("serve")?;
        post(&server, "HOST", "m", 10)?;
        drop(server);
        write_log(&howdah, "sparklogs/app-1", 10)?;
        pause(&howdah, 9)?;
        let server = howdah.serve("serve --retention raw=2d,host=2d,logs=2d")?;
        post(&server, "app", "m", 0)?;
        let server = has_server.then_some(server);

        for _ in 0..2 {
            let held = howdah.attempt("compact --all-clusters")?;
            assert!(held.stdout.contains("expired 0 files") && held.stderr.contains("--trust-clock"), "{held:?}");
            assert_eq!(held.code, Some((!has_server).into()));
        }
        assert_eq!(logs(&howdah)?.len(), 1);
        assert_eq!(howdah.attempt("status")?.stdout.contains("--trust-clock"), has_server);

        assert!(howdah.run("compact --all-clusters --trust-clock")?.contains("expired 1 log file"));
        assert_eq!(howdah.attempt("compact")?.stderr, "");
        assert!(!howdah.attempt("status")?.stdout.contains("--trust-clock"));
        drop(server);
        assert_eq!(stored_points(&howdah, "HOST")?, 0);
    }
    Ok(())
}

#[test]
fn dropping_a_flood_of_names_lets_new_metrics_in_for_good() -> Result<()> {
    let howdah = machine()?;
    let serve = "serve --memory 200MB";
    let server = howdah.serve(serve)?;
    let long = "x".repeat(200);
    for round in 0..17 {
        let entry = |number| {
            let name = format!("{long}{round}.{number}");
            json!({ "metricname": name, "appid": "flood", "hostname": "h", "metrics": { now_ms().to_string(): 1 } })
        };
        let body = json!({ "metrics": (0..2000).map(entry).collect::<Value>() });
        http::post(&server.metrics_url(), &body.to_string())?.json()?;
    }
    assert_ne!(post(&server, "app", "first", 0)?, json!([]));

    howdah.refuses("compact --drop-app flod", &["no app called \"flod\""])?;
    assert!(howdah.run("compact --drop-app flood")?.contains("retired"));
    assert_eq!(post(&server, "app", "first", 0)?, json!([]));
    drop(server);
    let server = howdah.serve(serve)?;
    assert_eq!(post(&server, "app", "second", 0)?, json!([]));
    assert_eq!(howdah.rows("", "SELECT DISTINCT APP_ID FROM METRICS_METADATA_UUID")?, json!([{ "APP_ID": "app" }]));
    Ok(())
}
