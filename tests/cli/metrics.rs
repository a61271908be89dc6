//! The AMS API and the promise behind its 200.

use anyhow::Result;
use serde_json::json;
use xtask::{Howdah, free_port, http, wait_for};

use crate::series;
use crate::suite::machine;

const T: i64 = 1_790_000_000_000;

#[test]
fn replies_have_the_shape_that_ams_clients_expect() -> Result<()> {
    let server_machine = machine()?;
    let server = server_machine.serve("serve")?;
    let url = server.metrics_url();
    let entry = |host, points| json!({"metricname": "cpu_user", "appid": "HOST", "hostname": host, "instanceid": "", "type": "Double", "metrics": points});
    let body = json!({"metrics": [
        entry("h1", json!({(T + 20).to_string(): "12.50", (T + 10).to_string(): 1, (T + 30).to_string(): 3})),
        {"metricname": "no host", "appid": "HOST"},
        entry("h2", json!({(T + 10).to_string(): 9})),
    ]});
    let errors = &http::post(&format!("{url}/"), &body.to_string())?.json()?["errors"];
    assert_eq!((errors.as_array().map(Vec::len), &errors[0]["entity"]), (Some(1), &json!("no host")));

    let points = http::get(
        &format!("{url}?metricNames=cpu_user,other&appId=host&hostname=h1&startTime={}&endTime={}", T + 10, T + 30),
        &[],
    )?;
    let expected = r#"{"metrics":[{"metricname":"cpu_user","appid":"HOST","hostname":"h1","timestamp":0,"starttime":1790000000010,"#;
    assert_eq!(
        points.text,
        format!(r#"{expected}"metrics":{{"1790000000010":1.0,"1790000000020":12.5}},"metadata":{{}}}}]}}"#)
    );
    let unknown = http::get(&format!("{url}?metricNames=x&appId=y&hostname=z&startTime=2&endTime=1"), &[])?;
    assert_eq!(unknown.json()?, json!({"metrics": []}));

    assert_eq!(http::get(&format!("{url}/hosts/"), &[])?.json()?, json!({"h1": ["HOST"], "h2": ["HOST"]}));
    let metadata = json!({"HOST": [{
        "metricname": "cpu_user", "instanceId": "", "uuid": "O6UsYddylUh8j1EWPtwlOg==", "type": "Double",
        "seriesStartTime": T + 10, "supportsAggregation": true, "isWhitelisted": true,
    }]});
    assert_eq!(http::get(&format!("{url}/metadata?metricName=u_us&appId=undefined"), &[])?.json()?, metadata);
    assert_eq!(http::get(&format!("{url}/metadata?appId=namenode"), &[])?.json()?, json!({}));
    Ok(())
}

#[test]
fn a_bad_request_is_told_why_and_harms_nothing() -> Result<()> {
    let howdah = machine()?;
    let server = howdah.serve("serve")?;
    let url = server.metrics_url();
    http::post(&url, &series("a", "m", r#""5":1"#))?.json()?;
    for (reply, status, text) in [
        (http::post(&url, "{\"metrics\":[\n{\"appid\":}]}")?, 400, "at line 2 column 10"),
        (http::post(&url, "")?, 400, "malformed JSON"),
        (http::post(&url, &" ".repeat((64 << 20) + 1))?, 413, "64 MiB"),
        (http::send("POST", &url, &[("Content-Type", "text/plain")], b"{}")?, 415, "application/json"),
        (http::get(&url, &[])?, 400, "metricNames is missing"),
        (http::get(&format!("{url}/metadata?metricName=("), &[])?, 400, "regular expression"),
        (http::get(&format!("{url}/other"), &[])?, 404, "does not serve"),
    ] {
        assert!(reply.status == status && reply.text.contains(text) && reply.text.lines().count() == 1, "{reply:?}");
    }
    assert_eq!(server.points("a", "m")?, [(5, 1.0)]);
    Ok(())
}

#[test]
fn acknowledged_points_survive_a_kill_and_reach_the_archive_at_a_clean_stop() -> Result<()> {
    let howdah = machine()?;
    let serve = "serve --archive kept --cluster c";
    for points in [r#""1000":1,"2000":5"#, r#""2000":2,"3000":3"#] {
        // Dropping the server kills it.
        http::post(&howdah.serve(serve)?.metrics_url(), &series("a", "m", points))?.json()?;
    }
    let expected = [(1000, 1.0), (2000, 5.0), (3000, 3.0), (4000, 4.0)];
    let mut server = howdah.serve(serve)?;
    http::post(&server.metrics_url(), &series("a", "m", r#""4000":4"#))?.json()?;
    assert_eq!(server.points("a", "m")?, expected);
    assert!(server.daemon.stop()?.success());

    std::fs::remove_dir_all(howdah.path("data"))?;
    assert_eq!(howdah.serve(serve)?.points("a", "m")?, expected);
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn an_agent_waits_for_its_collector_and_passes_over_a_dead_one() -> Result<()> {
    let (howdah, [dead, port]) = (machine()?, [free_port()?, free_port()?]);
    let collectors = format!("127.0.0.1:{dead},http://127.0.0.1:{port}/");
    let mut agent =
        howdah.start(&format!("agent --sample-interval 50ms --send-interval 50ms --collector {collectors}"))?;
    agent.wait_for("a warning", |agent| Ok(agent.output().contains("does not answer")))?;
    let outage_ms = chrono::Utc::now().timestamp_millis();

    let server = howdah.serve(&format!("serve --listen 127.0.0.1:{port}"))?;
    wait_for("samples", || Ok(server.points("HOST", "cpu_idle")?.len() > 3))?;
    assert!(agent.stop()?.success());
    assert!(server.points("HOST", "load_one")?[0].0 <= outage_ms);
    let kib: f64 = std::fs::read_to_string("/proc/meminfo")?.split_whitespace().nth(1).unwrap_or_default().parse()?;
    assert!(server.points("HOST", "mem_total")?.iter().all(|(_, total)| total.total_cmp(&kib).is_eq()));
    assert_eq!(http::get(&format!("{}/hosts", server.metrics_url()), &[])?.json()?, json!({Howdah::HOST: ["HOST"]}));
    Ok(())
}
