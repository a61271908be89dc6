//! Tests of configurations and replies that the daemons of the end-to-end tests cannot produce.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};

use hadoop::{Config, Http, Identity, Service};
use series::Name;

use super::scrape::TIMEOUT;
use super::{Outcome, Target, discover, discover_service, scrape_once};

fn config(settings: &[(&str, &str)]) -> Config {
    let dir = tempfile::tempdir().unwrap();
    let mut xml = String::new();
    for (key, value) in settings {
        write!(xml, "<property><name>{key}</name><value>{value}</value></property>").unwrap();
    }
    std::fs::write(dir.path().join("core-site.xml"), format!("<configuration>{xml}</configuration>")).unwrap();
    Config::load(dir.path(), &|_| None).unwrap()
}

fn found(settings: &[(&str, &str)]) -> Vec<String> {
    let targets = discover(&config(settings), "me.example.com", |host| host == "me");
    targets.iter().map(|target| format!("{} {}", target.app, target.url)).collect()
}

/// Scrapes a fake daemon, which answers `body` to a request that contains `bean`, and no beans to any other.
async fn scraped(app: &str, query: &str, bean: &'static str, body: String) -> (Outcome, Vec<String>) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/{query}", listener.local_addr().unwrap()).parse().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let head: String =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            assert!(head.contains("/jmx?qry=") || head.contains("/jmx?get="));
            let body = if head.contains(bean) { &body } else { r#"{"beans":[]}"# };
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}").ok();
        }
    });
    let target = Target::named(app, url, &config(&[("dfs.namenode.servicerpc-address.ns.nn1", "me:8021")]));
    let mut lines = Vec::new();
    let keep = |values: Vec<(Name, f64)>| lines.extend(values.iter().map(|(name, value)| format!("{name} {value}")));
    (scrape_once(&target, &Http::new(Identity::default()).unwrap(), TIMEOUT, keep).await, lines)
}

fn beans(list: &str) -> String {
    format!(r#"{{"beans":[{list}]}}"#)
}

#[test]
fn only_this_hosts_daemons_of_services_in_use_are_tried() {
    assert_eq!(found(&[("fs.defaultFS", "s3a://bucket")]), [""; 0]);
    let highly_available = [
        ("dfs.namenode.http-address.ns.nn1", "other:50070"),
        ("dfs.namenode.http-address.ns.nn2", "me:50070"),
        ("dfs.namenode.shared.edits.dir", "qjournal://a:8485/ns"),
        ("yarn.resourcemanager.hostname.rm1", "other"),
    ];
    assert_eq!(
        found(&highly_available),
        [
            "namenode http://me:50070/jmx",
            "datanode http://localhost:9864/jmx",
            "datanode http://localhost:50075/jmx",
            "journalnode http://localhost:8480/jmx",
            "nodemanager http://localhost:8042/jmx"
        ]
    );
    let secured = [
        ("yarn.http.policy", "https_only"),
        ("yarn.resourcemanager.hostname", "me"),
        ("yarn.nodemanager.webapp.https.address", "${yarn.nodemanager.hostname}:9"),
    ];
    assert_eq!(found(&secured), ["resourcemanager https://me:8090/jmx", "nodemanager https://me.example.com:9/jmx"]);
}

#[test]
fn the_default_ports_of_hadoop_2_are_tried_where_no_address_is_set() {
    assert_eq!(
        found(&[("dfs.replication", "1"), ("dfs.datanode.http.address", "me:1022")]),
        ["namenode http://localhost:9870/jmx", "namenode http://localhost:50070/jmx", "datanode http://me:1022/jmx"]
    );
    assert_eq!(
        found(&[("dfs.http.policy", "HTTPS_ONLY")]),
        [
            "namenode https://me.example.com:9871/jmx",
            "namenode https://me.example.com:50470/jmx",
            "datanode https://me.example.com:9865/jmx",
            "datanode https://me.example.com:50475/jmx"
        ]
    );
}

#[test]
fn the_jobhistory_and_timeline_servers_are_found_by_their_own_settings() {
    let timeline_on = ("yarn.timeline-service.enabled", "true");
    for (settings, expected) in [
        (&[("mapreduce.framework.name", "yarn")][..], Some("jobhistoryserver http://localhost:19888/jmx")),
        (&[("mapreduce.jobhistory.address", "me:10020")], Some("jobhistoryserver http://me:19888/jmx")),
        (&[("mapreduce.jobhistory.address", "other:10020")], None),
        (&[("mapreduce.jobhistory.webapp.address", "me:9")], Some("jobhistoryserver http://me:9/jmx")),
        (
            &[("mapreduce.jobhistory.http.policy", "HTTPS_ONLY")],
            Some("jobhistoryserver https://me.example.com:19890/jmx"),
        ),
        (&[timeline_on], Some("applicationhistoryserver http://localhost:8188/jmx")),
        (&[timeline_on, ("yarn.timeline-service.hostname", "other")], None),
        (
            &[timeline_on, ("yarn.timeline-service.hostname", "me"), ("yarn.http.policy", "HTTPS_ONLY")],
            Some("applicationhistoryserver https://me:8190/jmx"),
        ),
        (&[("yarn.timeline-service.enabled", "false")], None),
    ] {
        let target = found(settings).into_iter().find(|target| target.contains("historyserver"));
        assert_eq!(target.as_deref(), expected, "{settings:?}");
    }
}

#[tokio::test]
async fn a_datanodes_capacity_comes_once_whatever_its_bean_is_called() {
    let bean = |suffix| format!(r#"{{"name":"Hadoop:service=DataNode,name=FSDatasetState{suffix}","Capacity":9}}"#);
    for suffixes in [&["-null"][..], &["-5f2e0c1a"], &["-5f2e0c1a", ""]] {
        let body = beans(&suffixes.iter().map(bean).collect::<Vec<_>>().join(","));
        assert_eq!(
            scraped("datanode", "", "FSDatasetState*", body).await.1,
            ["FSDatasetState.org.apache.hadoop.hdfs.server.datanode.fsdataset.impl.FsDatasetImpl.Capacity 9"]
        );
    }
}

#[test]
fn hbase_and_hive_are_tried_where_their_pages_are_on() {
    let found = |service, settings: &[(&str, &str)]| -> Vec<String> {
        let targets = discover_service(service, &config(settings), "me.example.com", |host| host == "me");
        targets.iter().map(|target| format!("{} {}", target.title(), target.url)).collect()
    };
    assert_eq!(
        found(
            Service::HBase,
            &[("hbase.regionserver.info.port.auto", "false"), ("hbase.master.info.bindAddress", "::")]
        ),
        ["hbase master http://localhost:16010/jmx", "hbase regionserver http://localhost:16030/jmx"]
    );
    assert_eq!(
        found(Service::HBase, &[("hbase.master.info.port", "-1"), ("hbase.ssl.enabled", "true")]),
        ["hbase regionserver https://me.example.com:16030/jmx"]
    );
    assert_eq!(found(Service::Hive, &[("hive.server2.webui.host", "me")]), ["hiveserver2 http://me:10002/jmx"]);
    assert_eq!(found(Service::Hive, &[("hive.server2.webui.host", "other")]), [""; 0]);
    assert_eq!(found(Service::Hive, &[("hive.server2.webui.port", "0")]), [""; 0]);
}

#[tokio::test]
async fn an_operation_of_top_users_loses_its_spaces_and_a_null_is_a_gap() {
    let report = r#"{"windows":[{"windowLenMs":60000,"ops":[
        {"opType":"rename (options=[NONE])","totalCount":3,"topUsers":[{"user":"etl","count":2}]}]}]}"#;
    let body = |report| beans(&serde_json::json!({ "TopUserOpCounts": report }).to_string());
    assert_eq!(
        scraped("namenode", "", "TopUser", body(Some(report))).await.1,
        [
            "dfs.NNTopUserOpCounts.windowMs=60000.op=rename(options=[NONE]).TotalCount 3",
            "dfs.NNTopUserOpCounts.windowMs=60000.op=rename(options=[NONE]).user=etl.count 2"
        ]
    );
    assert_eq!(scraped("namenode", "", "TopUser", body(None)).await.1, [""; 0]);
}

#[tokio::test]
async fn hive_gives_its_memory_with_its_metrics_off_and_never_twice() {
    let memory = beans(r#"{"name":"java.lang:type=Memory","HeapMemoryUsage":{"used":5}}"#);
    assert_eq!(
        scraped("hiveserver2", "", "java.lang", memory).await,
        (Outcome::Scraped, vec!["default.General.memory.heap.used 5".to_owned()])
    );
    let metrics = beans(
        r#"{"name":"metrics:name=memory.heap.used","Value":6},
           {"name":"metrics:name=threads.deadlocks","Value":"[]"},
           {"name":"metrics:name=open_connections,type=counters","Count":2},
           {"name":"metrics:name=api_compile","Count":3,"Mean":NaN,"50thPercentile":4,"RateUnit":"events/second"}"#,
    );
    assert_eq!(
        scraped("hiveserver2", "", "metrics%3A", metrics).await.1,
        [
            "default.General.api_compile_count 3",
            "default.General.api_compile_median 4",
            "default.General.open_connections 2"
        ]
    );
}

#[tokio::test]
async fn every_port_is_kept_and_a_bare_nan_is_a_gap() {
    let port = |port| {
        format!(r#"{{"name":"Hadoop:service=N,name=Port{port}","tag.port":"{port}","Calls":{port},"Mean":NaN}}"#)
    };
    let body = beans(&[8021, 8022, 8020].map(port).join(","));
    let (outcome, lines) = scraped("namenode", "jmx/", "RpcActivity", body).await;
    assert_eq!(outcome, Outcome::Scraped);
    assert_eq!(
        lines,
        ["rpc.rpc.client.Calls 8020", "rpc.rpc.client.Port8022.Calls 8022", "rpc.rpc.datanode.Calls 8021"]
    );
}

#[tokio::test]
async fn a_bad_reply_gives_no_values_and_names_its_cause() {
    for (body, cause) in
        [(beans(""), "none of the beans"), (String::new(), "malformed"), (" ".repeat(50 << 20), "longer than 8 MiB")]
    {
        let (outcome, lines) = scraped("datanode", "", "JvmMetrics", body).await;
        assert!(
            lines.is_empty() && matches!(&outcome, Outcome::Failed(message) if message.contains(cause)),
            "{outcome:?}"
        );
    }
}

#[tokio::test]
async fn a_daemon_with_the_sink_of_ams_is_left_to_it() {
    let scrape = scraped("datanode", "", "Hadoop", beans(r#"{"name":"Hadoop:name=S","Sink_timelineNumOps":4}"#));
    assert_eq!(scrape.await, (Outcome::HasSink, Vec::new()));
}

#[tokio::test]
async fn a_query_in_the_url_chooses_the_beans() {
    let body =
        beans(r#"{"name":"Hadoop:service=HBase,name=RegionServer,sub=WAL","tag.Context":"regionserver","rolls":3}"#);
    assert_eq!(scraped("hbase", "jmx?qry=Hadoop:sub=WAL,*", "WAL", body).await.1, ["regionserver.WAL.rolls 3"]);
}
