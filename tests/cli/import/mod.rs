//! Tests `import-ams` against a stand-in for AMS that cuts its answers.

mod change_over;
mod stand_in;

use anyhow::Result;
use serde_json::{Value, json};
use stand_in::{Row, StandIn};
use xtask::{Howdah, http};

use crate::suite::machine;

const HOUR_MS: i64 = 3_600_000;
const DAY_MS: i64 = 24 * HOUR_MS;
const ODD_NAME: &str = "queue=a,b._c(d)";
/// Each precision's step, and how many days ago its rows are. The daily ones are older than AMS usually keeps a host's.
const ROLLED: [(&str, i64, i64); 4] =
    [("seconds", 30_000, 2), ("minutes", 300_000, 5), ("hours", HOUR_MS, 25), ("days", DAY_MS, 500)];

fn today_ms() -> i64 {
    crate::now_ms() / DAY_MS * DAY_MS
}

/// Returns eight rows of each series in each rolled-up table. Row `n` has the mean `n`.
fn rolled_rows(today_ms: i64) -> Vec<Row> {
    let mut rows = Vec::new();
    for (precision, step_ms, days) in ROLLED {
        let of_hosts = [("HOST", "cpu_user", "h1"), ("HOST", "cpu_user", "h2"), ("datanode", ODD_NAME, "h1")];
        let of_cluster = [("HOST", "cpu_user", ""), ("datanode", "cpu_user", ""), ("datanode", "live_hosts", "")];
        for (app, metric, host) in of_cluster.into_iter().chain(of_hosts.into_iter().filter(|_| precision != "seconds"))
        {
            rows.extend((1..=8).map(|n| {
                let time_ms = today_ms - days * DAY_MS + n * step_ms - if precision == "seconds" { 0 } else { 1000 };
                let sum = if host.is_empty() && app == "HOST" { 2 * n } else { n };
                Row {
                    app,
                    metric,
                    host,
                    instance: None,
                    precision,
                    time_ms,
                    values: [n, sum, n - 1, n + 1].map(|value| (0, json!(value))).into(),
                }
            }));
        }
    }
    rows
}

fn raw_row(app: &'static str, metric: &'static str, time_ms: i64, value: Value) -> Row {
    Row {
        app,
        metric,
        host: "h1",
        instance: None,
        precision: "seconds",
        time_ms,
        values: vec![(0, json!(1.5)), (100, value)],
    }
}

fn import(howdah: &Howdah, ams: &StandIn, flags: &str) -> Result<xtask::Outcome> {
    howdah.attempt(&format!("import-ams {} --rate 100000 {flags}", ams.url))
}

/// Gives the value that is expected of the row with a given number.
type Expected = fn(i64) -> i64;

#[test]
fn every_precision_comes_whole_and_a_second_run_adds_nothing() -> Result<()> {
    let today_ms = today_ms();
    let howdah = machine()?;
    let mut rows = rolled_rows(today_ms);
    // There is a row for each second. AMS's estimate assumes one for each minute, so it will cut its answers.
    rows.extend((0..2500).map(|n| raw_row("HOST", "cpu_user", today_ms - HOUR_MS + n * 1000, json!(n))));
    rows.push(raw_row("nimbus", "topology.x", today_ms - HOUR_MS, json!("NaN")));
    // The time of day decides where a request ends. So the limit must be below half of those rows to be sure of a cut.
    let ams = StandIn::start(rows, 1200)?;
    let outcome = import(&howdah, &ams, "")?;
    assert!(outcome.code == Some(0) && ams.state().cut_answers > 0, "{outcome:?}");
    for line in
        ["host seconds: 5001 rows of 2 series", "cluster days: 24 rows of 3 series", "came: 5169 rows", "1 value that"]
    {
        assert!(outcome.stdout.contains(line), "{line}: {outcome:?}");
    }
    let first_requests = std::mem::take(&mut ams.state().requests);
    assert_eq!(import(&howdah, &ams, "")?.code, Some(0));
    assert!(ams.state().requests < first_requests / 3);

    let server = howdah.serve("serve")?;
    let values = |query: &str, start_ms: i64, end_ms: i64| {
        let reply = http::get(
            &format!("{}?startTime={start_ms}&endTime={end_ms}&metricNames={query}", server.metrics_url()),
            &[],
        )?;
        let points = reply.json()?["metrics"][0]["metrics"].as_object().cloned().unwrap_or_default();
        anyhow::Ok(
            points
                .into_iter()
                .map(|(time, value)| (time.parse().unwrap_or(0) - start_ms, value.as_f64().unwrap_or(0.0) as i64))
                .collect::<Vec<_>>(),
        )
    };
    for is_compacted in [false, true] {
        for (precision, step_ms, days) in ROLLED {
            let start_ms = today_ms - days * DAY_MS;
            let stamp = |n: i64| n * step_ms - if precision == "seconds" { 0 } else { 1000 };
            let cases: [(&str, Expected); 7] = [
                ("cpu_user&appId=HOST", |n| n),
                ("cpu_user._sum&appId=HOST", |n| 2 * n),
                ("cpu_user._min&appId=HOST", |n| n - 1),
                ("cpu_user._sum&appId=datanode", |n| n),
                ("live_hosts&appId=datanode", |n| n),
                ("cpu_user._max&appId=HOST&hostname=h2", |n| n + 1),
                ("queue%25&appId=datanode&hostname=h1", |n| n),
            ];
            for (query, value) in
                cases.iter().filter(|(query, _)| precision != "seconds" || !query.contains("hostname"))
            {
                // With no precision named, the finest that has rows is chosen.
                let expected: Vec<_> = (1..=8).map(|n| (stamp(n), value(n))).collect();
                assert_eq!(
                    values(query, start_ms, start_ms + 9 * step_ms)?,
                    expected,
                    "{query} {precision} {is_compacted}"
                );
            }
            let changes = values(
                &format!("cpu_user._diff._sum&appId=HOST&precision={precision}"),
                start_ms,
                start_ms + 9 * step_ms,
            )?;
            assert_eq!(changes, (2..=8).map(|n| (stamp(n), 2)).collect::<Vec<_>>());
        }
        let counts = "SELECT (SELECT count(*) FROM points) AS points, (SELECT count(*) FROM METRIC_TRANSIENT) AS transient, \
            (SELECT count(*) FROM METRIC_RECORD_DAILY_UUID) AS days";
        assert_eq!(howdah.rows("", counts)?, json!([{ "points": 5001, "transient": 1, "days": 25 }]));
        howdah.run("compact")?;
    }
    Ok(())
}

#[test]
fn rows_beyond_the_usual_time_come_among_many_series() -> Result<()> {
    let now_ms = crate::now_ms();
    let name = |number: i32| &*format!("m{number:03}").leak();
    let recent: Vec<Row> = (0..100).map(|number| raw_row("HOST", name(number), now_ms - HOUR_MS, json!(2))).collect();
    let transient = vec![raw_row("nimbus", "topology.x", now_ms - 6 * DAY_MS, json!(2))];
    let kept_longer = [53, 150].map(|half_hours| raw_row("HOST", "m099", now_ms - half_hours * HOUR_MS / 2, json!(2)));
    for old in [transient, kept_longer.into()] {
        let outcome = import(&machine()?, &StandIn::start([&recent[..], &old].concat(), 5760)?, "")?;
        assert!(outcome.stdout.contains(&format!("came: {} rows", 200 + 2 * old.len())), "{outcome:?}");
    }
    Ok(())
}

#[test]
fn an_imported_row_wins_over_one_that_is_computed() -> Result<()> {
    let hour_ms = today_ms() - 2 * HOUR_MS;
    let howdah = machine()?;
    let raw = [hour_ms, hour_ms + HOUR_MS].map(|time_ms| raw_row("HOST", "m", time_ms, json!(1.5)));
    let rolled =
        Row { precision: "hours", time_ms: hour_ms + HOUR_MS - 1000, values: vec![(0, json!(7)); 4], ..raw[0].clone() };
    assert_eq!(import(&howdah, &StandIn::start([&raw[..], &[rolled]].concat(), 5760)?, "")?.code, Some(0));
    let server = howdah.serve("serve")?;
    howdah.run("compact")?;
    let means = howdah
        .rows("", "SELECT METRIC_SUM / METRIC_COUNT AS mean FROM METRIC_RECORD_HOURLY_UUID ORDER BY SERVER_TIME")?;
    assert_eq!(means, json!([{ "mean": 7.0 }, { "mean": 1.5 }]));
    let query = format!(
        "metricNames=m&appId=HOST&hostname=h1&precision=hours&startTime={hour_ms}&endTime={}",
        hour_ms + 2 * HOUR_MS
    );
    let reply = http::get(&format!("{}?{query}", server.metrics_url()), &[])?.json()?;
    assert_eq!(
        reply["metrics"][0]["metrics"].as_object().into_iter().flatten().map(|(_, value)| value).collect::<Vec<_>>(),
        [7.0, 1.5]
    );
    Ok(())
}

#[test]
fn what_does_not_come_is_counted_and_comes_with_the_next_run() -> Result<()> {
    let today_ms = today_ms();
    let howdah = machine()?;
    let mut rows = rolled_rows(today_ms);
    rows.extend(["cpu_user", "cpu_bad"].map(|metric| raw_row("HOST", metric, today_ms - HOUR_MS, json!(2))));
    rows.push(raw_row("HOST", "cpu_user", today_ms - 14 * DAY_MS - HOUR_MS, json!(2)));
    let ams = StandIn::start(rows, 5760)?;
    let count =
        |table: &str| anyhow::Ok(howdah.rows("", &format!("SELECT count(*) AS n FROM {table}"))?[0]["n"].clone());

    ams.state().broken_metric = Some("cpu_bad");
    ams.state().lifetime = Some(60);
    let outcome = import(&howdah, &ams, "")?;
    assert_eq!(outcome.code, Some(1));
    for cause in ["cpu_bad of HOST: it answers 500", "--retention raw=", "the import has stopped", "run it again"] {
        assert!(outcome.stderr.contains(cause), "{cause}: {outcome:?}");
    }
    assert!(outcome.stdout.contains("2 rows past the archive's retention") && count("points")? == 2, "{outcome:?}");

    ams.state().broken_metric = None;
    ams.state().lifetime = None;
    assert_eq!(import(&howdah, &ams, "--retention raw=20d")?.code, Some(0));
    assert_eq!(
        [
            count("points")?,
            count(&format!("METRIC_AGGREGATE_DAILY_UUID WHERE SERVER_TIME < {}", today_ms - 99 * DAY_MS))?
        ],
        [6, 24]
    );
    howdah.refuses(&format!("import-ams 127.0.0.1:{}", xtask::free_port()?), &["cannot read the AMS", "refused"])
}

#[test]
fn all_hosts_instances_and_filtered_metrics_come_from_ambari_2_6() -> Result<()> {
    let howdah = machine()?;
    let then_ms = crate::now_ms() / HOUR_MS * HOUR_MS - 3 * HOUR_MS;
    let name = |stem: &str, number: i64| &*format!("{stem}{number}").leak();
    let mut rows = vec![raw_row("HOST", "filtered_since", then_ms, json!(2))];
    rows.extend((0..45).map(|number| Row { host: name("h", number), ..raw_row("HOST", "m", then_ms, json!(2)) }));
    // AMS's estimate knows nothing of instances, so it cuts these 16,200 rows at its limit.
    for channel in 0..270 {
        let instance = Some(name("CHANNEL.c", channel));
        let row =
            |minute: i64| Row { instance, ..raw_row("FLUME_HANDLER", "Size", then_ms + minute * 60_000, json!(2)) };
        rows.extend((0..60).map(row));
    }
    let points = 2 * rows.len();
    let ams = StandIn::start(rows, 15_840)?;
    ams.state().is_of_ambari_2_6 = true;
    let outcome = import(&howdah, &ams, "")?;
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    assert_eq!(howdah.rows("", "SELECT count(*) AS n FROM points")?, json!([{ "n": points }]));
    Ok(())
}
