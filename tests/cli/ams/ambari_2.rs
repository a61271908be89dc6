//! What the clients of Ambari 2.5 to 2.7 ask, where that differs from later releases. `clients.rs` has the rest.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::json;
use xtask::http;

use super::Ams;

/// The fields of `TimelineMetric` in each of these releases. Ambari's server fails on any other.
const KNOWN_FIELDS: [&str; 10] =
    ["metricname", "appid", "instanceid", "hostname", "timestamp", "starttime", "type", "units", "metrics", "metadata"];

#[test]
fn grafanas_pickers_get_their_hosts_clusters_and_metrics() -> Result<()> {
    let ams = Ams::start()?;
    for series in ["HOST|cpu_user|h1", "HOST|cpu_user|h2", "datanode|m|h2"] {
        ams.post(series, "0:1")?;
    }
    // From Ambari 2.5.2 on, Grafana's plug-in asks for instances, and picks its app out of the reply.
    for path in ["/instances?appId=", "/instances?appId=datanode", "/instances?appId=datanode&instanceId="] {
        assert_eq!(ams.get(path)?.json()?, json!({"": {"HOST": ["h1", "h2"], "datanode": ["h2"]}}), "{path}");
    }
    // Before Ambari 2.5.2, it asks for hosts.
    assert_eq!(ams.get("/hosts")?.json()?, json!({"h1": ["HOST"], "h2": ["HOST", "datanode"]}));
    for path in ["/metadata", "/metadata?query=all"] {
        assert_eq!(ams.get(path)?.json()?["datanode"][0]["metricname"], "m", "{path}");
    }
    Ok(())
}

#[test]
fn grafanas_pickers_tell_several_clusters_apart() -> Result<()> {
    let ams = Ams::with_site(&[("support.multiple.clusters", "true")])?;
    ams.post("datanode|m|h1|one", "0:1")?;
    ams.post("datanode|m|h2|two", "0:2")?;
    assert_eq!(
        ams.get("/instances?appId=datanode")?.json()?,
        json!({"one": {"datanode": ["h1"]}, "two": {"datanode": ["h2"]}})
    );
    assert_eq!(ams.get("/instances?appId=datanode&instanceId=two")?.json()?, json!({"two": {"datanode": ["h2"]}}));
    // Ambari's server names no cluster when it asks about a host.
    assert_eq!(ams.ask("m&appId=DATANODE&hostname=h2")?, ["m@h2/two 0:2"]);
    Ok(())
}

#[test]
fn a_hosts_metric_answers_with_all_instances_unless_it_has_a_series_with_none() -> Result<()> {
    let ams = Ams::start()?;
    ams.post("FLUME_HANDLER|ChannelSize|h1|CHANNEL.c1", "0:1 10:2")?;
    ams.post("FLUME_HANDLER|ChannelSize|h1|CHANNEL.c2", "0:3 10:4")?;
    ams.post("FLUME_HANDLER|Uptime|h1", "0:5")?;
    ams.post("FLUME_HANDLER|ChannelSize|h2|CHANNEL.c1", "0:6")?;
    ams.post("FLUME_HANDLER|ChannelSize|h2", "0:7")?;
    let range = ams.range(0, 60);
    let channels = ["ChannelSize@h1/CHANNEL.c1 0:1 10:2", "ChannelSize@h1/CHANNEL.c2 0:3 10:4"];
    let cases: &[(String, &[&str])] = &[
        (format!("ChannelSize&hostname=h1&appId=FLUME_HANDLER&{range}"), &channels),
        // Grafana sends an empty instance, also for NiFi and Druid, whose series have one.
        (format!("ChannelSize&hostname=h1&appId=FLUME_HANDLER&instanceId=&{range}"), &channels),
        (
            "ChannelSize&hostname=h1&appId=FLUME_HANDLER".into(),
            &["ChannelSize@h1/CHANNEL.c1 10:2", "ChannelSize@h1/CHANNEL.c2 10:4"],
        ),
        (format!("ChannelSize&hostname=h2&appId=FLUME_HANDLER&{range}"), &["ChannelSize@h2 0:7"]),
        (format!("ChannelSize&hostname=h1&appId=FLUME_HANDLER&instanceId=CHANNEL.c2&{range}"), &channels[1..]),
        (
            format!("ChannelSize._sum&appId=FLUME_HANDLER&instanceId=CHANNEL.c2&{range}"),
            &["ChannelSize._sum/CHANNEL.c2 30:3.5"],
        ),
    ];
    assert_eq!(ams.ask(&format!("%&hostname=%&appId=FLUME_HANDLER&{range}"))?.len(), 4);
    ams.check(cases)
}

#[test]
fn the_servers_queries_are_answered_in_fields_that_it_knows() -> Result<()> {
    let ams = Ams::with_site(&[("service.default.result.limit", "15840")])?;
    let name = "yarn.QueueMetrics.Queue=root.a.AppsRunning";
    ams.post(&format!("resourcemanager|{name}|h1"), "0:1 60:3")?;
    ams.post("HOST|cpu_user|h1", "0:1 60:3")?;
    // The server asks about 100 hosts at once, and its cache then asks for what is new, with a precision.
    let hosts = (1..=100).map(|number| format!("h{number}")).collect::<Vec<_>>().join("%2C");
    let in_seconds = format!("startTime={}&endTime={}", ams.zero_ms / 1000, ams.zero_ms / 1000 + 3600);
    let range = ams.range(0, 3600);
    for (query, expected) in [
        (format!("cpu_user&hostname={hosts}&appId=HOST"), "cpu_user"),
        (format!("cpu_user&hostname={hosts}&appId=HOST&{range}&precision=SECONDS"), "cpu_user"),
        (format!("cpu_user._sum%2Cother._avg&appId=HOST&{in_seconds}"), "cpu_user._sum"),
        (format!("cpu_user._rate._avg&appId=HOST&{in_seconds}"), "cpu_user._rate._avg"),
        (format!("cpu_user&appId=HOST&{range}&precision=MINUTES&limit=15840"), "cpu_user"),
        (format!("yarn.QueueMetrics.Queue%3D%25.AppsRunning&appId=RESOURCEMANAGER&{in_seconds}"), name),
        ("yarn.QueueMetrics.Queue%3D%25.AppsRunning&appId=RESOURCEMANAGER".to_owned(), name),
    ] {
        let reply = ams.get(&format!("?metricNames={query}"))?.json()?;
        let entry = &reply["metrics"][0];
        assert!(entry["metricname"] == expected && !ams.points_of(entry).is_empty(), "{query}: {reply}");
        let fields: BTreeSet<&str> = entry.as_object().context("no entry")?.keys().map(String::as_str).collect();
        assert!(fields.is_subset(&KNOWN_FIELDS.into()), "{query}: {reply}");
        // The server files a series under its host's name, and the cluster's under none.
        assert_eq!(fields.contains("hostname"), query.contains("hostname"), "{query}");
    }

    // The server reads only the first line of a refusal, and then asks for a coarser precision.
    let refusal =
        ams.get(&format!("?metricNames=cpu_user&hostname={hosts}&precision=SECONDS&{}", ams.range(0, 86_400)))?;
    let first_line = refusal.text.lines().next().unwrap_or_default();
    assert!(refusal.status == 400 && first_line.contains("PrecisionLimitExceededException"), "{refusal:?}");
    Ok(())
}

#[test]
fn the_names_in_the_dashboards_of_storm_solr_and_druid_are_found_as_the_plug_in_writes_them() -> Result<()> {
    let ams = Ams::with_site(&[("downsampler.event.metric.patterns", r"topology\.%")])?;
    let range = format!("startTime={}&endTime={}", ams.zero_ms / 1000, ams.zero_ms / 1000 + 60);
    // The plug-in escapes nothing, and writes the instance between the names and the app.
    for (app, name, asked) in [
        ("nimbus", "topology.t.spout.h1.6700.4.--ack-count.default", "topology.t.spout.%.--ack-count.%._sum"),
        ("ambari-infra-solr", "infra.solr.core.c.QUERY./select.requests", "infra.solr.core.c.%./select.requests._avg"),
        ("druid", "druid/broker.wiki.topN.query/time", "druid/broker.wiki.%.query/time._max&instanceId=%"),
        ("namenode", "ipc.client.Caller(etl).Volume", "ipc.client.Caller(etl).Volume._avg&instanceId="),
    ] {
        ams.post(&format!("{app}|{name}|h1"), "0:7")?;
        let series = ams.ask(&format!("{asked}&appId={app}&{range}"))?;
        assert!(
            series.len() == 1 && series[0].starts_with(name) && series[0].ends_with(" 30:7"),
            "{asked}: {series:?}"
        );
    }
    Ok(())
}

#[test]
fn the_posts_of_the_monitor_and_of_the_java_sinks_are_stored() -> Result<()> {
    let ams = Ams::start()?;
    let zero = ams.zero_ms.to_string();
    let of_monitor = json!({
        "hostname": "h1", "metricname": "cpu_user", "appid": "HOST", "instanceid": "",
        "starttime": ams.zero_ms, "metrics": { &zero: "1.5" },
    });
    let of_java = json!({
        "timestamp": 0, "type": "Long", "units": null, "metadata": {}, "instanceid": null,
        "metricname": "events.alerts", "appid": "ambari_server", "hostname": "h1",
        "starttime": ams.zero_ms, "metrics": { &zero: 2.0 },
    });
    for (slash, entry) in [("/", of_monitor), ("", of_java)] {
        let body = json!({ "metrics": [entry] }).to_string();
        assert_eq!(http::post(&format!("{}{slash}", ams.server.metrics_url()), &body)?.json()?, json!({"errors": []}));
    }
    assert_eq!(ams.ask("cpu_user,events.alerts&hostname=h1")?, ["cpu_user@h1 0:1.5", "events.alerts@h1 0:2"]);
    Ok(())
}
