//! What `howdah-ambari` asks of the import: a dry run, a comparison, and the points of AMS's last moments.

use anyhow::{Context, Result};
use serde_json::json;

use super::stand_in::{Row, StandIn};
use super::{HOUR_MS, import, raw_row, rolled_rows, today_ms};
use crate::now_ms;
use crate::suite::{files_in, machine};

#[test]
fn a_dry_run_tells_what_would_come_and_writes_nothing() -> Result<()> {
    let howdah = machine()?;
    let ams = StandIn::start(rolled_rows(today_ms()), 5760)?;
    let outcome = import(&howdah, &ams, "--dry-run --compare --follow")?;
    assert!(outcome.code == Some(0) && outcome.stdout.contains("would copy 4 metrics of 2 hosts"), "{outcome:?}");
    assert_eq!(files_in(&howdah.path(""))?.len(), 0);
    Ok(())
}

#[test]
fn a_comparison_passes_after_an_import_and_names_each_kind_of_difference() -> Result<()> {
    let howdah = machine()?;
    let then_ms = now_ms() - 2 * HOUR_MS;
    let mut rows = rolled_rows(today_ms());
    rows.push(raw_row("HOST", "cpu_user", then_ms, json!(2)));
    rows.push(Row { instance: Some("CHANNEL.c1"), ..raw_row("FLUME_HANDLER", "Size", then_ms, json!(2)) });
    // AMS's own rows for the time of the raw points, with other values than howdah would compute.
    for (precision, step_ms, host) in [("seconds", 30_000, ""), ("minutes", 300_000, ""), ("minutes", 300_000, "h1")] {
        let time_ms = (then_ms / step_ms + 1) * step_ms;
        let values = [7, 21, 6, 8].map(|value| (0, json!(value))).into();
        rows.push(Row { host, precision, values, ..raw_row("HOST", "cpu_user", time_ms, json!(0)) });
    }
    let ams = StandIn::start(rows, 5760)?;
    ams.state().is_of_ambari_2_6 = true;
    let outcome = import(&howdah, &ams, "--compare")?;
    // Those three, four raw points, and eight rows of five series in hours and in days. The others are too old.
    assert!(outcome.code == Some(0) && outcome.stdout.contains("AMS: 87 rows, of which 0 differ"), "{outcome:?}");

    // No later import asks for rows that are this old.
    let mut state = ams.state();
    state.rows.push(raw_row("HOST", "cpu_user", then_ms + 60_000, json!(3)));
    let is_hourly = |row: &&mut Row| (row.precision, row.app, row.host) == ("hours", "HOST", "");
    state.rows.iter_mut().find(is_hourly).context("no row")?.values[3].1 = json!(99);
    drop(state);
    let outcome = import(&howdah, &ams, "--compare --follow")?;
    assert!(outcome.code == Some(1) && outcome.stdout.contains("of which 3 differ"), "{outcome:?}");
    for cause in ["host seconds: cpu_user of HOST on h1: howdah lacks the row", "is 99 in AMS and 2 in howdah"] {
        assert!(outcome.stderr.contains(cause), "{cause}: {outcome:?}");
    }
    Ok(())
}

#[test]
fn a_pass_over_new_points_copies_only_raw_points_and_fails_if_any_is_missing() -> Result<()> {
    let howdah = machine()?;
    let since_ms = now_ms() - HOUR_MS;
    // The second post is filed under a time before `since_ms`, as one is that AMS got a little later.
    let mut rows = rolled_rows(today_ms());
    rows.extend([-HOUR_MS, -120_000, 60_000].map(|offset_ms| raw_row("HOST", "m", since_ms + offset_ms, json!(2))));
    let ams = StandIn::start(rows, 5760)?;
    let since = chrono::DateTime::from_timestamp_millis(since_ms).context("no time")?.to_rfc3339();
    let flag = format!("--new-points-since {since}");

    ams.state().broken_metric = Some("m");
    let failed = import(&howdah, &ams, &flag)?;
    assert!(failed.code == Some(1) && !failed.stdout.contains("copied up to"), "{failed:?}");

    ams.state().broken_metric = None;
    let outcome = import(&howdah, &ams, &flag)?;
    assert!(outcome.code == Some(0) && outcome.stdout.starts_with("new points: 4 rows\nAMS's points"), "{outcome:?}");
    let counts = format!(
        "SELECT (SELECT count(*) FROM points) AS points, \
        (SELECT count(*) FROM METRIC_RECORD_HOURLY_UUID WHERE SERVER_TIME < {}) AS old_hours",
        since_ms - 24 * HOUR_MS
    );
    assert_eq!(howdah.rows("", &counts)?, json!([{ "points": 4, "old_hours": 0 }]));
    Ok(())
}

#[test]
fn following_brings_new_points_metrics_and_hosts_until_ams_stops() -> Result<()> {
    let howdah = machine()?;
    let ams = StandIn::start(vec![raw_row("HOST", "m", now_ms() - HOUR_MS, json!(2))], 5760)?;
    let mut follower = howdah.start(&format!("import-ams {} --rate 100000 --follow", ams.url))?;
    follower.wait_for("the history", |follower| Ok(follower.output().contains("following AMS")))?;
    let copied_until_ms = |output: String| {
        let time = output.lines().rev().find_map(|line| line.strip_prefix("AMS's points are copied up to "));
        anyhow::Ok(chrono::DateTime::parse_from_rfc3339(time.context("no time")?)?.timestamp_millis())
    };

    // A pass that fails must not count as copied.
    ams.state().broken_metric = Some("m");
    let broken_ms = now_ms();
    ams.state().rows.extend([
        raw_row("HOST", "m", broken_ms - 240_000, json!(3)),
        Row { host: "new-host", ..raw_row("new-app", "new-metric", broken_ms, json!(4)) },
    ]);
    follower.wait_for("a failure", |follower| Ok(follower.output().contains("1 metric did not come")))?;
    assert!(copied_until_ms(follower.output())? <= broken_ms);

    ams.state().broken_metric = None;
    follower.wait_for("a whole pass", |follower| Ok(copied_until_ms(follower.output())? > broken_ms))?;
    ams.state().is_stopped = true;
    assert!(follower.wait()?.success() && follower.output().contains("AMS has stopped"), "{}", follower.output());
    assert_eq!(howdah.rows("", "SELECT count(*) AS n FROM points")?, json!([{ "n": 6 }]));
    Ok(())
}
