//! Bad entries, bad clocks, and what `status` says of them.

use anyhow::Result;
use serde_json::json;
use xtask::http;

use super::Ams;
use crate::now_ms;

#[test]
fn a_bad_entry_is_skipped_named_and_counted_and_the_rest_is_stored() -> Result<()> {
    let ams = Ams::start()?;
    let at = |host: &str, time_ms: i64| json!({"appid": "a", "metricname": "clock", "hostname": host, "metrics": {time_ms.to_string(): 1}});
    let errors = ams.post_entries(&[
        json!({"metricname": "no host", "appid": "a"}),
        ams.entry("a|empty|h", &[]),
        at("fast", now_ms() + 600_000),
        at("slow", now_ms() - 600_000),
        at("far ahead", now_ms() + 3_700_000),
        at("in seconds", now_ms() / 1000),
        json!({"metricname": "a list", "appid": "a", "hostname": "h", "metrics": [1]}),
    ])?;
    let expected =
        ["no host: it has no hostname", "of far ahead: 1 of its points", "must be in milliseconds", "a list of h"];
    assert_eq!(errors.len(), expected.len());
    for (error, text) in errors.iter().zip(expected) {
        assert!(error["message"].as_str().is_some_and(|message| message.contains(text)), "{error}");
    }
    assert_eq!(ams.get("/hosts")?.json()?, json!({"fast": ["a"], "slow": ["a"]}));

    let values = (0..100).map(|_| "4").chain(["NaN", "\"NaN\"", "Infinity", "\"-Infinity\"", "null"]);
    let points: Vec<_> =
        (0..).zip(values).map(|(index, value)| format!("\"{}\":{value}", ams.zero_ms + index)).collect();
    let body = format!(
        r#"{{"metrics":[{{"appid":"a","metricname":"m","hostname":"h","metrics":{{{}}}}}]}}"#,
        points.join(",")
    );
    assert_eq!(http::post(&ams.server.metrics_url(), &body)?.json()?, json!({"errors": []}));
    assert_eq!(
        ams.ask(&format!("m._avg,m._min&appId=a&hostname=h&{}", ams.range(0, 60)))?,
        ["m._avg@h 0:4", "m._min@h 0:4"]
    );

    let intake = &ams.howdah.status()?["collector"]["intake"];
    let counts = ["accepted_points", "refused_points", "empty_values", "bad_entries"].map(|name| intake[name].as_u64());
    assert_eq!(counts, [102, 2, 5, 4].map(Some));
    let minutes =
        |host: &str| intake["clocks"][host]["skew_ms"].as_f64().map(|ms| (ms / 600_000.0).round() as i64 * 10);
    assert_eq!([minutes("fast"), minutes("slow")], [Some(10), Some(-10)]);
    let status = ams.howdah.attempt("status")?;
    assert!(
        status.code == Some(1)
            && status.stdout.contains("check the host's clock")
            && status.stdout.contains(" s: slow"),
        "{status:?}"
    );
    Ok(())
}

#[test]
fn container_metrics_survive_a_kill_and_a_bad_one_harms_no_other() -> Result<()> {
    let ams = Ams::start()?;
    let reports = json!([
        {"containerId": "container_e07_1700000000000_0042_01_000003", "hostName": null, "pmemLimit": 2048, "exitCode": -104},
        {"containerId": "not one"},
    ]);
    let url = format!("{}/ws/v1/timeline/containermetrics", ams.server.url);
    let errors = &http::post(&url, &reports.to_string())?.json()?["errors"];
    assert_eq!((errors.as_array().map(Vec::len), &errors[0]["entity"]), (Some(1), &json!("not one")));
    assert!(ams.kill_and_restart()?.howdah.run("compact")?.contains("merged 1 file,"));
    Ok(())
}
