//! What Hadoop's sink, Ambari and Grafana send.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::http;

use super::Ams;
use crate::now_ms;

/// Recorded from a NameNode and a DataNode of Hadoop 3.4.2, through AMS's own sink.
const SINK_REQUESTS: &str = include_str!("../testdata/sink-requests.jsonl");
const RECORDED_MS: i64 = 1_798_719_000_000;

#[test]
fn every_point_that_the_java_sink_posted_comes_back() -> Result<()> {
    let ams = Ams::start()?;
    let mut series = 0;
    for line in SINK_REQUESTS.lines() {
        let request: Value = serde_json::from_str(line)?;
        let [method, target, body] =
            ["method", "target", "body"].map(|field| request[field].as_str().unwrap_or_default());
        let headers = request["headers"].as_array().context("no headers")?.iter();
        let headers: Vec<_> = headers.filter_map(|pair| pair[0].as_str().zip(pair[1].as_str())).collect();
        // Times keep their last five digits, and move into the retention.
        let body = (0..3).fold(body.to_owned(), |body, later| {
            body.replace(
                &format!("\"{}", RECORDED_MS / 100_000 + later),
                &format!("\"{}", ams.zero_ms / 100_000 + later),
            )
        });
        let reply = http::send(method, &format!("{}{target}", ams.server.url), &headers, body.as_bytes())?.json()?;
        assert_eq!(reply, if method == "GET" { json!(["localhost"]) } else { json!({"errors": []}) });

        let posted: Value = serde_json::from_str(&body).unwrap_or_default();
        for entry in posted["metrics"].as_array().into_iter().flatten() {
            let [name, app, host] =
                ["metricname", "appid", "hostname"].map(|field| entry[field].as_str().unwrap_or_default());
            let found = ams.get(&format!(
                "?metricNames={}&appId={app}&hostname={host}&{}",
                name.replace(' ', "+"),
                ams.range(0, 300)
            ))?;
            let found = ams.points_of(&found.json()?["metrics"][0]);
            let sent = ams.points_of(entry);
            assert!(!sent.is_empty() && sent.iter().all(|point| found.contains(point)), "{name}");
            series += 1;
        }
    }
    assert!(series > 100);
    Ok(())
}

#[test]
fn every_shape_of_dashboard_query_has_its_series() -> Result<()> {
    let ams = Ams::start()?;
    let rising: Vec<_> = (0..120).map(|step| (f64::from(step) * 10.0, f64::from(step))).collect();
    for name in ["top.op=open.count", "top.op=create.count", "top.op=*.count", "Total Slots"] {
        ams.post_entries(&["h1", "h2", "h3"].map(|host| ams.entry(&format!("app|{name}|{host}"), &rising)))?;
    }
    for line in include_str!("../testdata/dashboard-shapes.tsv").lines().skip(1) {
        let (count, query) = line.split_once("\tmetricNames=").context("no query")?;
        let series = ams.ask(&format!("{query}&{}", ams.range(0, 6 * 3600)))?;
        assert!(
            series.len() == count.parse::<usize>()? && series.iter().all(|line| line.contains(':')),
            "{query}: {series:?}"
        );
    }
    Ok(())
}

#[test]
fn ambaris_service_check_and_alerts_pass() -> Result<()> {
    let ams = Ams::start()?;
    let name = "AMBARI_METRICS.SmokeTest.FakeMetric";
    let now_ms = now_ms() / 1000 * 1000;
    let points = json!({now_ms.to_string(): 0.123_456_789_012, (now_ms + 1000).to_string(): now_ms as f64});
    let entry = json!({"metricname": name, "appid": "amssmoketestfake", "hostname": "h1", "starttime": now_ms, "metrics": points});
    http::post(&format!("{}/", ams.server.metrics_url()), &json!({ "metrics": [entry] }).to_string())?.json()?;
    let start = now_ms - 60_000;
    let end = now_ms + 61_000;
    let query =
        format!("appId=amssmoketestfake&hostname=h1&startTime={start}&endTime={end}&precision=seconds&grouped=false");
    assert_eq!(ams.get(&format!("?metricNames={name}&{query}"))?.json()?["metrics"][0]["metrics"], points);

    let heap = "jvm.JvmMetrics.MemHeapUsedM";
    let capacity = "dfs.FSNamesystem.CapacityUsed";
    let now = (now_ms - ams.zero_ms) as f64 / 1000.0;
    let samples: Vec<_> = (1..=4 * 60).map(|minute| (now - f64::from(minute) * 60.0, f64::from(minute))).collect();
    ams.post_entries(&[heap, capacity].map(|name| ams.entry(&format!("namenode|{name}|h1"), &samples)))?;
    let ask = |names: &str, hours: i64, rest: &str| {
        let range = format!("startTime={}&endTime={now_ms}", now_ms - hours * 3_600_000);
        anyhow::Ok(ams.get(&format!("?metricNames={names}&appId=NAMENODE&hostname=h1&grouped=true&{range}{rest}"))?.json()?["metrics"].take())
    };
    // The deviation alerts get the precision that AMS would give them.
    for (hours, step_ms) in [(1, 60_000), (24, 300_000), (7 * 24, 3_600_000)] {
        let points = ams.points_of(&ask(heap, hours, "")?[0]);
        assert!(
            points.len() >= 2 && points.windows(2).all(|pair| pair[1].0 - pair[0].0 == step_ms),
            "{hours}: {points:?}"
        );
    }
    let joined = ask(&format!("{capacity},{heap}"), 1, "&precision=seconds")?;
    assert_eq!(
        [&joined[0]["metricname"], &joined[1]["metricname"], &joined[0]["metrics"]],
        [&json!(capacity), &json!(heap), &joined[1]["metrics"]]
    );
    let latest =
        ams.get(&format!("?metricNames={heap}&appId=namenode&hostname=h1&precision=seconds&grouped=true"))?.json()?;
    assert_eq!(latest["metrics"][0]["metrics"], json!({(now_ms - 60_000).to_string(): 1.0}));
    Ok(())
}
