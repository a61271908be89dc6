//! The calls of Grafana and Ambari, and AMS's series in PromQL.

use anyhow::Result;
use serde_json::json;
use xtask::{EventLog, Howdah, http};

use super::{at, labelled, machine, write};
use crate::{now_ms, series};

#[test]
fn grafana_and_ambari_get_what_they_ask_for() -> Result<()> {
    let howdah = machine()?;
    let server = howdah.serve("serve")?;
    let (api, now_ms) = (server.prometheus(), now_ms() / 1000 * 1000);
    let old_ms = now_ms - 5 * 3_600_000;
    write(
        &api,
        &[
            labelled("up", &[("c", "1"), ("a.b", "x")], &[(now_ms, 1.0)]),
            labelled("up", &[("c", "2")], &[(now_ms, 5.0)]),
        ],
    );
    write(&api, &[labelled("gone", &[("c", "3")], &[(old_ms, 1.0)])]);
    let [old, now] = [old_ms + 1000, now_ms].map(|time_ms| (time_ms / 1000).to_string());
    for _ in ["in memory", "in the archive"] {
        assert_eq!(api.data("labels", &[])?, json!(["__name__", "a.b", "c"]));
        assert_eq!(api.data("label/__name__/values", &[("start", &old)])?, json!(["up"]));
        assert_eq!(api.data("label/c/values", &[("match[]", "gone"), ("match[]", r#"{c="1"}"#)])?, json!(["1", "3"]));
        assert_eq!(api.data("label/U__a_2e_b/values", &[("limit", "40000")])?, json!(["x"]));
        assert_eq!(
            api.data("series", &[("match[]", "up"), ("extra_label", "c=2")])?,
            json!([{ "__name__": "up", "c": "2" }])
        );
        let narrowed = api.data(
            "query_range",
            &[("query", "sum(up)"), ("start", &now), ("end", &now), ("step", "15s"), ("extra_label", "c=2")],
        )?;
        assert_eq!(narrowed["result"], json!([{ "metric": {}, "values": [[now_ms / 1000, "5"]] }]));
        http::post(&format!("{}/-/flush", server.url), "")?.json()?;
    }
    // Grafana tests a data source like this, with the token as the password of Basic.
    let headers = [
        ("Content-Type", "application/x-www-form-urlencoded"),
        ("Authorization", "Basic eDpodW50ZXIyLWlzLXRoZS10b2tlbi1vZi1hbGwtdGVzdHM="),
    ];
    let url = format!("{}/api/v1/query", api.0);
    let tested = http::send("POST", &url, &headers, b"query=1%2B1&time=4")?.json()?;
    assert_eq!(tested, json!({ "status": "success", "data": { "resultType": "scalar", "result": [4, "2"] } }));
    assert!(api.data("status/buildinfo", &[])?["features"].is_null());
    assert_eq!(api.data("rules", &[])?, json!({ "groups": [] }));
    assert_eq!(http::send("POST", &url, &headers[..1], b"query=up")?.status, 401);
    Ok(())
}

#[test]
fn each_failure_has_its_status_and_names_its_limit() -> Result<()> {
    let howdah = machine()?;
    let server = howdah.serve("serve --memory 200MB")?;
    let api = server.prometheus();
    write(&api, &[labelled("a", &[("x", "1")], &[(now_ms(), 1.0)]), labelled("a", &[("x", "2")], &[(now_ms(), 1.0)])]);
    let deep = format!("{}a{}", "(".repeat(1900), ")".repeat(1900));
    assert_eq!(api.values(&deep)?, [1.0, 1.0]);
    let slow = vec!["quantile_over_time(0.5, quantile_over_time(0.5, vector(time())[2h:1s])[2h:1s])"; 50].join("+");
    let cases: [(&str, &[_], u16, &str); 7] = [
        ("query", &[("query", "sum(")], 400, "bad_data"),
        ("query", &[("query", "a"), ("time", "noon")], 400, r#"\"time\""#),
        ("query", &[("query", "sort_by_label(a)")], 400, "experimental"),
        ("query_range", &[("query", "a"), ("start", "0"), ("end", "99999"), ("step", "1")], 400, "11,000"),
        ("query", &[("query", "a + on () a")], 422, "execution"),
        ("query", &[("query", "count_over_time(a[1y:1s])")], 422, "--memory"),
        ("query", &[("query", &slow), ("timeout", "50ms")], 503, "time limit of 50ms"),
    ];
    for (path, parameters, status, text) in cases {
        let reply = api.get(path, parameters)?;
        assert!(
            reply.status == status && reply.text.contains(text),
            "{:.40}: {} {}",
            parameters[0].1,
            reply.status,
            reply.text
        );
    }
    Ok(())
}

#[test]
fn the_series_of_ams_have_labels_and_names_that_collide_become_one() -> Result<()> {
    let howdah = machine()?;
    let server = howdah.serve("serve")?;
    let (api, now_ms) = (server.prometheus(), now_ms());
    http::post(&server.metrics_url(), &series("HOST", "cpu_user", &[(now_ms, 7.0)]))?.json()?;
    http::post(&server.metrics_url(), &series("namenode", "jvm.Gc=x", &[(now_ms - 1, 1.0)]))?.json()?;
    http::post(&format!("{}/-/flush", server.url), "")?.json()?;
    http::post(&server.metrics_url(), &series("namenode", "jvm_Gc.x", &[(now_ms, 2.0)]))?.json()?;
    let found = at(&api, &format!(r#"cpu_user{{app="HOST",host="{}"}}"#, Howdah::HOST), now_ms)?;
    assert_eq!(found[0]["metric"], json!({ "__name__": "cpu_user", "app": "HOST", "host": Howdah::HOST }));
    assert_eq!(api.values("sum_over_time(jvm_Gc_x[1h])")?, [3.0]);
    assert_eq!(api.values(r#"cpu_user{job="x"} or cpu_user{host="other"}"#)?, [0.0; 0]);
    assert_eq!(api.data("label/__name__/values", &[])?, json!(["cpu_user", "jvm_Gc_x"]));
    assert_eq!(api.data("label/host/values", &[("match[]", "jvm_Gc_x")])?, json!([Howdah::HOST]));

    let page = |query| http::get(&format!("{}/clusters/local/metrics?query={query}", server.url), &[Howdah::BEARER]);
    assert!(page("sum(cpu_user)*6")?.text.contains("42"));
    assert!(page("sum(")?.text.contains("parse error"));
    Ok(())
}

#[test]
fn an_application_is_charted_from_node_exporter_where_there_is_no_agent() -> Result<()> {
    let howdah = machine()?;
    let start_ms = now_ms() - 3_600_000;
    let mut log = EventLog::start("app-1", "nightly", "h1", start_ms);
    log.run_job(3, &json!({}));
    howdah.write("logs/app-1", log.end())?;
    let server = howdah.serve("serve --history logs")?;
    let times_ms = || (-20..20).map(|scrape| start_ms + scrape * 15_000);
    let of = |metric, value: &dyn Fn(i64) -> f64| {
        labelled(
            metric,
            &[("instance", "h1:9100"), ("mode", "idle")],
            &times_ms().map(|time_ms| (time_ms, value(time_ms))).collect::<Vec<_>>(),
        )
    };
    let idle = |time_ms| (time_ms - start_ms + 1_000_000) as f64 / 1000.0 * 0.27;
    write(
        &server.prometheus(),
        &[
            of("node_cpu_seconds_total", &idle),
            of("node_memory_MemTotal_bytes", &|_| 1e10),
            of("node_memory_MemAvailable_bytes", &|_| 4.2e9),
        ],
    );
    let url =
        format!("{}/clusters/local/applications/app-1?from={}&to={}", server.url, start_ms - 60_000, start_ms + 60_000);
    let page = http::get(&url, &[Howdah::BEARER])?.text;
    assert!(page.contains("73 %") && page.contains("58 %") && !page.contains("No agent has reported"), "{page}");
    Ok(())
}
