//! howdah with real Prometheus, vmagent, Alertmanager and exporters.

mod comparison;

use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::prometheus::Server;
use xtask::{Hdfs, HdfsOptions, Howdah, Tools, Yarn, checkout, free_port, http, run, wait_for};

fn machine() -> Result<Howdah> {
    let mut howdah = crate::suite::machine()?;
    howdah.set("HOWDAH_TOKEN", Howdah::TOKEN);
    Ok(howdah)
}

#[test]
fn prometheus_and_vmagent_deliver_through_an_outage_and_end_their_series() -> Result<()> {
    let tools = Tools::install()?;
    let howdah = machine()?;
    let mut exporter = Server::node_exporter(&tools)?;
    let port = free_port()?;
    let write_url = format!("http://127.0.0.1:{port}/prometheus/api/v1/write");
    let scrape = |job| {
        format!(
            "scrape_configs: [{{job_name: {job}, scrape_interval: 1s, static_configs: [{{targets: ['{}']}}]}}]\n",
            exporter.address
        )
    };
    let remote = format!(
        "remote_write: [{{url: '{write_url}', queue_config: {{batch_send_deadline: 1s}}, metadata_config: {{send_interval: 1s}}}}]"
    );
    let prometheus = Server::prometheus(&tools, &(scrape("p") + &remote))?;
    let _vmagent = Server::vmagent(&tools, &scrape("v"), &write_url)?;
    wait_for("some scrapes", || {
        Ok(prometheus.api().values("count_over_time(up[1m])")?.first().is_some_and(|count| *count > 2.0))
    })?;

    let server = howdah.serve(&format!("serve --listen 127.0.0.1:{port}"))?;
    let api = server.prometheus();
    wait_for("both senders", || Ok(api.values("count(node_load1)")? == [2.0]))?;
    wait_for(
        "metadata",
        || Ok(api.data("metadata", &[("metric", "node_load1")])?["node_load1"][0]["type"] == "gauge"),
    )?;
    exporter.daemon.stop()?;
    wait_for("stale markers", || Ok(api.values("node_load1 or up == 1")?.is_empty()))?;
    let all = [("query", r#"node_cpu_seconds_total{job="p"}[1h]"#)];
    assert_eq!(
        xtask::prometheus::difference(&api.data("query", &all)?, &prometheus.api().data("query", &all)?, 0.0),
        None
    );
    assert_eq!(howdah.status()?["collector"]["intake"]["refused_points"], 0);
    Ok(())
}

#[test]
fn an_alert_reaches_the_alertmanager_and_ends_there() -> Result<()> {
    let tools = Tools::install()?;
    run(Command::new(tools.peer("prometheus", "promtool")?)
        .args(["check", "rules"])
        .arg(checkout("packaging/rules.yml")))?;
    let alertmanager = Server::alertmanager(&tools)?;
    let howdah = machine()?;
    let rule =
        "{alert: High, expr: load > 5, for: 1s, annotations: {summary: '{{ $labels.host }} is at {{ $value }}'}}";
    howdah.write("rules.yml", format!("groups: [{{name: g, interval: 500ms, rules: [{rule}]}}]"))?;
    let server = howdah.serve(&format!("serve --rules rules.yml --alertmanager http://{}/", alertmanager.address))?;
    let post = |value: f64| {
        let points = serde_json::json!({ chrono::Utc::now().timestamp_millis().to_string(): value });
        let entry = serde_json::json!({ "metricname": "load", "appid": "HOST", "hostname": "h1", "metrics": points });
        http::post(&server.metrics_url(), &format!(r#"{{"metrics":[{entry}]}}"#))?.json()
    };
    let alerts = || http::get(&format!("http://{}/api/v2/alerts", alertmanager.address), &[])?.json();
    post(7.5)?;
    wait_for("the alert", || Ok(alerts()?[0]["annotations"]["summary"] == "h1 is at 7.5"))?;
    assert_eq!(alerts()?[0]["labels"], serde_json::json!({ "alertname": "High", "app": "HOST", "host": "h1" }));
    post(1.0)?;
    wait_for("its end", || Ok(alerts()?[0].is_null()))
}

#[test]
fn the_agent_scrapes_endpoints_and_every_panel_has_data() -> Result<()> {
    let tools = Tools::install()?;
    let settings = &[("hadoop.prometheus.endpoint.enabled", "true")];
    let hdfs = Hdfs::start(&tools, &HdfsOptions { settings, ..HdfsOptions::default() })?;
    let _yarn = Yarn::start(&hdfs)?;
    let exporter = Server::node_exporter(&tools)?;
    let mut howdah = machine()?;
    howdah.set("HADOOP_CONF_DIR", hdfs.conf_dir());
    howdah.write("logs/empty", "")?;
    let port = free_port()?;
    let endpoints = format!("--scrape node={} --scrape namenode={}/prom", exporter.address, hdfs.web_url());
    let mut agent = howdah.start(&format!(
        "agent --collector 127.0.0.1:{port} --spark-logs logs --sample-interval 1s --send-interval 1s {endpoints}"
    ))?;
    wait_for("a spooled scrape", || Ok(howdah.path("data/spool-labelled/000000000001.spool").exists()))?;
    let started_s = chrono::Utc::now().timestamp_millis() as f64 / 1000.0;
    let server = howdah.serve(&format!("serve --data collector --listen 127.0.0.1:{port}"))?;
    let api = server.prometheus();

    let instance = format!("{}:{}", Howdah::HOST, exporter.address.rsplit(':').next().unwrap_or_default());
    let spooled = format!(r#"node_load1{{job="node",instance="{instance}"}} @ {started_s}"#);
    let mut queries =
        vec![spooled, r#"jvm_metrics_gc_count{job="namenode"}"#.into(), "sum(scrape_lines_skipped) == 0".into()];
    for name in ["hosts", "hdfs", "yarn"] {
        let dashboard: Value =
            serde_json::from_str(&std::fs::read_to_string(checkout(&format!("packaging/grafana-{name}.json")))?)?;
        for panel in dashboard["panels"].as_array().context("no panels")? {
            let targets =
                panel["targets"].as_array().context("no targets")?.iter().filter_map(|target| target["expr"].as_str());
            queries.extend(targets.map(|query| query.replace("$host", ".*").replace("$__rate_interval", "1m")));
        }
    }
    assert!(queries.len() > 40);
    queries.iter().try_for_each(|query| wait_for(query, || Ok(!api.values(query)?.is_empty())))?;
    assert!(agent.stop()?.success());
    Ok(())
}
