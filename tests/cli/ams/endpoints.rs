//! The shape of each endpoint's replies and errors.

use anyhow::Result;
use serde_json::json;
use xtask::http;

use super::Ams;

#[test]
fn replies_have_the_shape_that_ams_clients_expect() -> Result<()> {
    let ams = Ams::start()?;
    let base = format!("{}/ws/v1/timeline", ams.server.url);
    let zero = ams.zero_ms;
    let mut entry = ams.entry("HOST|cpu_user|dev1|", &[(20.0, 12.5), (10.0, 1.0)]);
    entry["type"] = "Double".into();
    assert_eq!(
        http::post(&format!("{base}/metrics/"), &json!({ "metrics": [entry] }).to_string())?.text,
        r#"{"errors":[]}"#
    );

    let first = zero + 10_000;
    let second = zero + 20_000;
    let names = r#"{"metrics":[{"metricname":"cpu_user","appid":"HOST","#;
    let in_seconds = format!("metricNames=cpu_user&appId=HOST&startTime={}&endTime={}", zero / 1000, zero / 1000 + 60);
    assert_eq!(
        ams.get(&format!("/?{in_seconds}&hostname=dev1&instanceId=undefined"))?.text,
        format!(
            r#"{names}"hostname":"dev1","timestamp":0,"starttime":{first},"metrics":{{"{first}":1.0,"{second}":12.5}},"metadata":{{}}}}]}}"#
        )
    );
    let slice = zero + 30_000;
    assert_eq!(
        ams.get(&format!("?{in_seconds}"))?.text,
        format!(r#"{names}"timestamp":0,"starttime":{slice},"metrics":{{"{slice}":6.75}},"metadata":{{}}}}]}}"#)
    );

    let metadata = json!({"HOST": [{
        "metricname": "cpu_user", "instanceId": "", "uuid": "O6UsYddylUh8j1EWPtwlOg==", "type": "Double",
        "seriesStartTime": first, "supportsAggregation": true, "isWhitelisted": true,
    }]});
    for (path, expected) in [
        ("/metadata?metricName=u_us&appId=undefined", metadata.clone()),
        ("/any/metadata/?metricName=^cpu", metadata),
        ("/metadata?appId=namenode", json!({})),
        ("/hosts/", json!({"dev1": ["HOST"]})),
        ("/instance?appId=other&instanceId=other", json!({"": {"HOST": ["dev1"]}})),
        ("/livenodes", json!(["127.0.0.1"])),
        ("?metricNames=x&appId=y&hostname=z&startTime=2&endTime=1", json!({"metrics": []})),
        (&format!("/other?{in_seconds}"), json!({"metrics": []})),
    ] {
        assert_eq!(ams.get(path)?.json()?, expected, "{path}");
    }
    assert_eq!(http::get(&base, &[])?.json()?, json!({"About": "AMS API"}));
    assert_eq!(ams.get("/summary")?.json()?["metadata"], json!({"Number of Hosts": "1", "HOST": "1"}));
    let uuid = ams.get("/uuid?metricName=cpu_user&appId=HOST&hostname=dev1")?.bytes;
    assert_eq!(uuid, [&0x3BA5_2C61_D772_9548_7C8F_5116_3EDC_253A_u128.to_be_bytes()[..], b"\x6E\xD2\xF0\x93"].concat());
    assert_eq!(ams.get("/uuid?metricName=other&appId=HOST")?.status, 204);

    let long_list =
        (0..3000).map(|number| format!("node{number}.example")).chain(["dev1".into()]).collect::<Vec<_>>().join(",");
    assert_eq!(ams.ask(&format!("cpu_user&appId=HOST&hostname={long_list}"))?, ["cpu_user@dev1 20:12.5"]);
    Ok(())
}

#[test]
fn a_bad_request_is_told_why_in_one_line_and_harms_nothing() -> Result<()> {
    let ams = Ams::start()?;
    let url = ams.server.metrics_url();
    ams.post("a|m|h", "5:1")?;
    let query = |rest: &str| ams.get(&format!("?metricNames=m&appId=a&{rest}"));
    for (reply, status, text) in [
        (http::post(&url, "{\"metrics\":[NaN,\n{\"appid\":}]}")?, 400, "at line 2 column 10"),
        (http::post(&url, "")?, 400, "malformed JSON"),
        (http::post(&url, &" ".repeat((64 << 20) + 1))?, 413, "64 MiB"),
        (http::post(&url, &" ".repeat(90 << 20))?, 413, "64 MiB"),
        (http::send("POST", &url, &[("Content-Type", "text/plain")], b"{}")?, 415, "application/json"),
        (http::send("DELETE", &url, &[], b"")?, 405, "another method"),
        (ams.get("?metricNames=,")?, 400, "metricNames is missing"),
        (ams.get("?metricNames=m._avg._rate._max")?, 400, "more than two"),
        (query("startTime=1")?, 400, "together"),
        (query("startTime=&endTime=")?, 400, "startTime must be"),
        (query("startTime=1&endTime=2&limit=5761")?, 400, "limit must be"),
        (query("topN=some")?, 400, "topN must be"),
        (query("precision=weeks")?, 400, "precision must be"),
        (query("topNFunction=median")?, 400, "topNFunction must be"),
        (query("seriesAggregateFunction=median")?, 400, "BadRequestException"),
        (ams.get("/metadata?metricName=(")?, 400, "regular expression"),
        (ams.get("/uuid?metricName=m")?, 400, "appId is missing"),
        (ams.get("/a/b/c")?, 404, "no such path"),
    ] {
        let is_one_line = !reply.text.contains('\n') && reply.text.contains("\"javaClassName\"");
        assert!(reply.status == status && reply.text.contains(text) && is_one_line, "{text}: {reply:?}");
    }
    assert_eq!(ams.ask("m&appId=a&hostname=h")?, ["m@h 5:1"]);
    Ok(())
}

#[test]
fn a_host_aggregators_summaries_and_a_wish_to_skip_aggregation_add_no_series() -> Result<()> {
    let ams = Ams::start()?;
    let mut entry = ams.entry("a|m|h", &[(0.0, 1.0)]);
    entry["metadata"] = json!({"skipAggregation": "true"});
    ams.post_entries(std::slice::from_ref(&entry))?;
    let summaries = json!({"result": [{"timelineMetric": entry, "metricAggregate": {"sum": 6.0, "numberOfSamples": 3}}], "timeInMilis": 0});
    http::post(&format!("{}/aggregated", ams.server.metrics_url()), &summaries.to_string())?.json()?;
    let cases: &[(String, &[&str])] = &[
        (format!("m&appId=a&hostname=h&precision=minutes&{}", ams.range(0, 300)), &["m@h 299:1"]),
        (format!("m&appId=a&{}", ams.range(0, 300)), &[]),
    ];
    ams.check(cases)
}
