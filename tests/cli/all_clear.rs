//! `verify`, `status` and `doctor` pass only what they have looked at.
//!
//! An archive on disk never gets the last word of `verify`, so these tests look at its other failures. The
//! end-to-end tests have the all-clear on S3.

use std::io::{BufRead, BufReader, Write};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::{Howdah, Signal, http, wait_for};

use crate::suite::{files_in, machine};
use crate::{now_ms, series};

const ARCHIVE: &str = "data/archive/local";

/// The lines of `verify` that fail for another reason than the archive's place.
fn failures(howdah: &Howdah, flags: &str) -> Result<Vec<String>> {
    let output = howdah.attempt(&format!("verify {flags}"))?;
    assert!(output.stderr.is_empty(), "{output:?}");
    let is_failure = |line: &&str| line.starts_with("FAILED") && !line.contains("on the cluster itself");
    Ok(output.stdout.lines().filter(is_failure).map(str::to_owned).collect())
}

fn assert_only_failure(howdah: &Howdah, expected: &[&str]) -> Result<String> {
    let mut found = failures(howdah, "--wait 1s")?;
    assert!(matches!(&found[..], [only] if expected.iter().all(|text| only.contains(text))), "{found:?}");
    Ok(found.remove(0))
}

fn id_in(line: &str) -> Result<&str> {
    Ok(line.split_once("howdah accept ").context("no incident is named")?.1.trim_end_matches('`'))
}

fn wait_for_copy(howdah: &Howdah, key: &str, bytes: &[u8]) -> Result<()> {
    wait_for(key, || Ok(std::fs::read(howdah.path(ARCHIVE).join(key)).is_ok_and(|found| found == bytes)))
}

fn site(settings: &[(&str, &str)]) -> String {
    let property =
        |(name, value): &(&str, &str)| format!("<property><name>{name}</name><value>{value}</value></property>");
    format!("<configuration>{}</configuration>", settings.iter().map(property).collect::<String>())
}

#[test]
fn the_logs_of_every_spark_on_the_node_are_shipped() -> Result<()> {
    let mut howdah = machine()?;
    let home = howdah.path("").display().to_string();
    howdah.set("SPARK_HOME", howdah.path("tarball"));
    howdah
        .write("core-site.xml", site(&[("fs.viewfs.mounttable.all.link./logs", &format!("file://{home}mounted"))]))?;
    let latin_1 = [b"# Jos\xe9\r\n".as_slice(), format!("spark.eventLog.dir\t{home}latin/ \r\n").as_bytes()].concat();
    let cases: [(&str, Vec<u8>, &str); 7] = [
        ("", format!("spark.eventLog.dir {home}bare").into(), "bare"),
        ("tarball/conf/", format!("\u{feff}spark.eventLog.dir = file\\://{home}url").into(), "url"),
        ("etc/spark/conf/", latin_1, "latin"),
        ("etc/spark2/conf/", format!("spark.eventLog.dir=x\nspark.eventLog.dir: \\\n  file:{home}last").into(), "last"),
        ("etc/spark3/conf/", "spark.eventLog.dir viewfs://all/logs/spark".into(), "mounted/spark"),
        ("opt/spark-4.0.0/conf/", "spark.eventLog.enabled TRUE".into(), "tmp/spark-events"),
        ("usr/lib/spark/conf/", format!("spark.eventLog.dir {home}größe").into(), "größe"),
    ];
    for (number, (conf_dir, settings, logs)) in cases.iter().enumerate() {
        howdah.write(&format!("{conf_dir}spark-defaults.conf"), settings)?;
        howdah.write(&format!("{logs}/app-{number}"), logs)?;
    }
    assert_eq!(failures(&howdah, "--wait 0s")?.len(), cases.len());

    let _agent = howdah.start("agent --interval 50ms")?;
    for (number, (_, _, logs)) in cases.iter().enumerate() {
        wait_for_copy(&howdah, &format!("sparklogs/app-{number}"), logs.as_bytes())?;
    }
    assert_eq!(failures(&howdah, "")?, [""; 0]);
    Ok(())
}

#[test]
fn a_setting_that_cannot_be_followed_fails_every_check_until_the_source_is_named() -> Result<()> {
    let spark = |value: &str| {
        ("spark-defaults.conf", format!("spark.eventLog.dir {value}"), "spark.eventLog.dir", "spark-logs")
    };
    let timeline = "yarn.timeline-service.entity-group-fs-store.active-dir";
    let aggregated = "yarn.nodemanager.remote-app-log-dir";
    for (file, text, key, flag) in [
        spark("events"),
        spark("${env:LOGS}/spark"),
        spark("gs://bucket/events"),
        spark("hdfs:///events"),
        spark("viewfs://unknown/events"),
        ("spark-defaults.conf/is-a-directory", String::new(), "spark.eventLog.dir", "spark-logs"),
        (
            "yarn-site.xml",
            site(&[("yarn.timeline-service.enabled", "true"), (timeline, "/ats/live")]),
            timeline,
            "yts-logs",
        ),
        (
            "yarn-site.xml",
            site(&[("yarn.log-aggregation-enable", "true"), (aggregated, "abfs://c/logs")]),
            aggregated,
            "yarn-logs",
        ),
    ] {
        let howdah = machine()?;
        howdah.write(file, &text)?;
        let mut agent = howdah.start("agent --jmx none")?;
        wait_for("the agent's word", || Ok(howdah.status()?["status"] == "CRITICAL"))?;
        for command in ["status", "verify", "doctor --jmx none"] {
            let outcome = howdah.attempt(command)?;
            let is_named = outcome.stdout.contains(key) && outcome.stdout.contains(&format!("set {flag} to"));
            assert!(outcome.code != Some(0) && is_named, "{text}: {command}: {outcome:?}");
        }
        agent.stop()?;

        let _agent = howdah.start(&format!("agent --jmx none --{flag} none --logs out/*"))?;
        wait_for("the all-clear", || Ok(howdah.status()?["status"] == "OK"))?;
        howdah.write("out/log", "")?;
        assert_eq!(failures(&howdah, "")?, [""; 0], "{text}");
        howdah.run(&format!("doctor --jmx none --{flag} none"))?;
    }
    Ok(())
}

#[test]
fn a_directory_that_is_no_longer_named_is_shipped_until_its_last_log_ends() -> Result<()> {
    for is_restart in [false, true] {
        let howdah = machine()?;
        howdah.write("old/app.inprogress", "1\n")?;
        howdah.write("howdah.toml", "spark-logs = 'old'")?;
        let start = || howdah.start("agent --config howdah.toml --interval 50ms");
        let mut agent = start()?;
        wait_for_copy(&howdah, "sparklogs/app.inprogress", b"1\n")?;
        howdah.write("new/other", "")?;
        howdah.write("howdah.toml", "spark-logs = 'new'")?;
        if is_restart {
            agent.stop()?;
            agent = start()?;
        } else {
            agent.signal(Signal::HUP)?;
        }
        wait_for_copy(&howdah, "sparklogs/other", b"")?;

        howdah.write("old/app.inprogress", "1\n2\n")?;
        std::fs::rename(howdah.path("old/app.inprogress"), howdah.path("old/app"))?;
        agent.wait_for("the old source's end", |agent| Ok(agent.output().contains("done with the former source")))?;
        assert_eq!(files_in(&howdah.path(ARCHIVE).join("sparklogs"))?["app"], b"1\n2\n");
        wait_for("one source", || Ok(howdah.attempt("status")?.stdout.starts_with("HOWDAH OK: 1 source")))?;
    }
    Ok(())
}

#[test]
fn lines_that_wait_for_their_turn_are_shipped_when_their_pattern_goes() -> Result<()> {
    let howdah = machine()?;
    howdah.write("old/nn.log", "1\n")?;
    howdah.write("new/dn.log", "a\n")?;
    howdah.write("howdah.toml", "logs = 'old/*.log'")?;
    let mut agent = howdah.start("agent --config howdah.toml --interval 50ms")?;
    let copies = || anyhow::Ok(files_in(&howdah.path(ARCHIVE))?.into_values().collect::<Vec<_>>());
    wait_for("the first line", || Ok(copies().is_ok_and(|copies| copies == [b"1\n"])))?;
    howdah.write("old/nn.log", "1\n2\n")?;
    howdah.write("howdah.toml", "logs = 'new/*.log'")?;
    agent.signal(Signal::HUP)?;
    agent.wait_for("the old source's end", |agent| Ok(agent.output().contains("done with the former source")))?;
    assert_eq!(copies()?, [b"a\n".as_slice(), b"1\n2\n"]);
    wait_for("the new pattern alone", || {
        let status = howdah.attempt("status")?.stdout;
        Ok(status.contains("new/*.log") && !status.contains("old/*.log"))
    })
}

#[test]
fn a_former_directory_that_cannot_be_shipped_fails_verify_until_it_is_given_up() -> Result<()> {
    let howdah = machine()?;
    howdah.write("old/app", "log")?;
    let mut agent = howdah.start("agent --spark-logs old")?;
    wait_for_copy(&howdah, "sparklogs/app", b"log")?;
    agent.stop()?;
    std::fs::remove_dir_all(howdah.path("old"))?;
    howdah.write("old", "a file in the place of the directory")?;

    howdah.write("new/other", "log")?;
    let mut agent = howdah.start("agent --spark-logs new --interval 50ms")?;
    wait_for("the incident", || Ok(howdah.attempt("accept")?.stdout.contains("no longer name")))?;
    assert_eq!(failures(&howdah, "--wait 0s")?.len(), 2);
    howdah.run("accept --all")?;
    assert_eq!(failures(&howdah, "")?, [""; 0]);
    agent.wait_for("the old source's end", |agent| Ok(agent.output().contains("done with the former source")))
}

/// A ResourceManager whose applications a test sets. It shows them only to the user `yarn` unless `others_see` them.
struct StandIn {
    address: String,
    applications: Arc<Mutex<Vec<Value>>>,
}

#[derive(Clone, Copy)]
enum OthersSee {
    All,
    NoTimes,
    OnlyTheFirst,
}

impl StandIn {
    fn start(others_see: OthersSee) -> Result<Self> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        let stand_in = Self { address: listener.local_addr()?.to_string(), applications: Arc::default() };
        let applications = stand_in.applications.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<String> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let body = Self::reply(
                    &head.concat(),
                    applications.lock().expect("no test panics with the lock").clone(),
                    others_see,
                )
                .to_string();
                write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                    .ok();
            }
        });
        Ok(stand_in)
    }

    fn reply(request: &str, mut all: Vec<Value>, others_see: OthersSee) -> Value {
        if request.contains("/appstatistics") {
            return json!({"appStatInfo": {"statItem": [{"state": "FINISHED", "type": "*", "count": all.len()}]}});
        }
        match others_see {
            _ if request.contains("user.name=yarn") => {}
            OthersSee::All => {}
            OthersSee::NoTimes => all.iter_mut().for_each(|application| application["startedTime"] = 0.into()),
            OthersSee::OnlyTheFirst => all.truncate(1),
        }
        all.retain(|application| request.contains(application["state"].as_str().unwrap_or_default()));
        json!({"apps": {"app": all}, "beans": [{"name": "Hadoop:name=JvmMetrics", "GcCount": 7}]})
    }

    /// Adds a Spark application that has just finished, or replaces the one with this number.
    fn set(&self, number: usize, changes: &Value) {
        let now = now_ms();
        let mut application = json!({"id": format!("application_1_000{number}"), "user": "etl", "applicationType": "SPARK",
            "state": "FINISHED", "startedTime": now - 9, "launchTime": now - 8, "finishedTime": now});
        changes.as_object().into_iter().flatten().for_each(|(key, value)| application[key] = value.clone());
        let mut all = self.applications.lock().expect("no test panics with the lock");
        all.retain(|known| known["id"] != application["id"]);
        all.push(application);
    }

    /// A machine whose configuration names this ResourceManager, and has these further settings.
    fn machine(&self, settings: &[(&str, &str)]) -> Result<Howdah> {
        let howdah = machine()?;
        let addresses = [
            ("yarn.resourcemanager.webapp.address", &*self.address),
            ("yarn.nodemanager.webapp.address", "127.0.0.1:0"),
        ];
        howdah.write("yarn-site.xml", site(&[&addresses, settings].concat()))?;
        howdah.write("events/.keep", "")?;
        Ok(howdah)
    }
}

#[test]
fn a_spark_application_with_no_event_log_is_named_until_its_log_comes_or_it_is_accepted() -> Result<()> {
    let yarn = StandIn::start(OthersSee::All)?;
    let howdah = yarn.machine(&[])?;
    yarn.set(1, &json!({}));
    yarn.set(2, &json!({}));
    yarn.set(3, &json!({"applicationType": "MAPREDUCE"}));
    yarn.set(4, &json!({"state": "KILLED", "launchTime": 0}));
    howdah.write("events/application_1_0001_1.zstd", "log")?;
    let _agent = howdah.start("agent --spark-logs events --interval 50ms")?;
    wait_for("the records", || Ok(howdah.attempt("apps")?.stdout.contains("application_1_0004")))?;
    assert_only_failure(&howdah, &["application_1_0002", "no event log"])?;

    // The archive remembers the application and the incident when YARN does not.
    yarn.applications.lock().expect("no test panics with the lock").clear();
    assert_only_failure(&howdah, &["application_1_0002"])?;
    assert_eq!(howdah.attempt("status")?.code, Some(1));
    howdah.write("events/application_1_0002", "late")?;
    assert_eq!(failures(&howdah, "")?, [""; 0]);

    yarn.set(5, &json!({"state": "FAILED"}));
    let line = assert_only_failure(&howdah, &["application_1_0005"])?;
    howdah.refuses("accept eventlog-0", &["no open incident"])?;
    howdah.run(&format!("accept {}", id_in(&line)?.to_uppercase()))?;
    assert_eq!(failures(&howdah, "--wait 1s")?, [""; 0]);
    howdah.run("status").map(drop)
}

#[test]
fn container_logs_that_yarn_has_not_aggregated_fail_verify() -> Result<()> {
    let (yarn, logs) = (StandIn::start(OthersSee::All)?, tempfile::tempdir()?);
    let root = logs.path().display().to_string();
    let howdah =
        yarn.machine(&[("yarn.log-aggregation-enable", "true"), ("yarn.nodemanager.remote-app-log-dir", &root)])?;
    let _agent = howdah.start("agent --spark-logs none --interval 50ms")?;
    let key = "etl/logs/application_1_0001/node1_8041";
    std::fs::create_dir_all(logs.path().join("etl/logs/application_1_0001"))?;
    std::fs::write(logs.path().join(key), "aggregated")?;
    wait_for_copy(&howdah, &format!("yarnlogs/{key}"), b"aggregated")?;

    yarn.set(1, &json!({"state": "RUNNING", "logAggregationStatus": "NOT_START"}));
    assert_only_failure(&howdah, &["application_1_0001 is running"])?;
    yarn.set(1, &json!({"logAggregationStatus": "RUNNING"}));
    assert_only_failure(&howdah, &["still aggregating"])?;
    yarn.set(1, &json!({"logAggregationStatus": "SUCCEEDED"}));
    assert_eq!(failures(&howdah, "")?, [""; 0]);
    yarn.set(2, &json!({"logAggregationStatus": "TIME_OUT"}));
    assert_only_failure(&howdah, &["application_1_0002", "TIME_OUT", "howdah accept"])?;
    howdah.run("accept --all")?;

    // Hadoop 2.7 reports nothing of the aggregation.
    yarn.set(3, &json!({}));
    assert_only_failure(&howdah, &["application_1_0003", "none of its container logs"])?;
    std::fs::create_dir_all(logs.path().join("etl/logs/application_1_0003"))?;
    std::fs::write(logs.path().join("etl/logs/application_1_0003/node1_8041"), "late")?;
    assert_eq!(failures(&howdah, "")?, [""; 0]);
    Ok(())
}

#[test]
fn only_a_pattern_for_the_containers_logs_lets_a_running_application_pass() -> Result<()> {
    let yarn = StandIn::start(OthersSee::All)?;
    yarn.set(1, &json!({"state": "RUNNING", "applicationType": "TEZ"}));
    let dir = tempfile::tempdir()?;
    let [root, containers] = ["", "containers"].map(|name| dir.path().join(name).display().to_string());
    std::fs::create_dir(&containers)?;
    let aggregation = [
        ("yarn.log-aggregation-enable", "true"),
        ("yarn.nodemanager.remote-app-log-dir", &format!("{root}aggregated")),
    ];
    for (pattern, is_covered) in [("*.log", false), ("**", true), ("containers/*/*/std*", true)] {
        let howdah = yarn.machine(&[&aggregation[..], &[("yarn.nodemanager.log-dirs", &containers)]].concat())?;
        let found = failures(&howdah, &format!("--wait 0s --logs {root}{pattern}"))?;
        assert_eq!(found.len(), usize::from(!is_covered), "{pattern}: {found:?}");
    }
    Ok(())
}

#[test]
fn a_resourcemanager_that_cannot_be_asked_fails_verify_unless_yarn_is_skipped() -> Result<()> {
    let howdah = machine()?;
    let address = format!("127.0.0.1:{}", xtask::free_port()?);
    howdah.write("yarn-site.xml", site(&[("yarn.resourcemanager.webapp.address", &address)]))?;
    howdah.write("events/.keep", "")?;
    howdah.run("push --once events data/archive/local/sparklogs")?;
    let found = failures(&howdah, "--spark-logs events")?;
    assert!(matches!(&found[..], [only] if only.contains("no active ResourceManager")), "{found:?}");
    assert_eq!(failures(&howdah, "--spark-logs events --skip-yarn")?, [""; 0]);
    Ok(())
}

#[test]
fn sparks_default_directory_counts_for_a_spark_that_has_no_settings() -> Result<()> {
    let howdah = machine()?;
    howdah.write("tmp/spark-events/local-1", "log")?;
    assert!(howdah.attempt("verify")?.stdout.contains("knows of no logs"));
    howdah.write("opt/spark/conf/spark-defaults.conf.template", "")?;
    assert!(howdah.attempt("verify --wait 0s")?.stdout.contains("local-1: it is not in the archive"));
    Ok(())
}

#[test]
fn none_switches_a_source_off_and_names_the_live_logs_that_it_leaves() -> Result<()> {
    let howdah = machine()?;
    howdah.write("old/app.inprogress", "1\n")?;
    let mut agent = howdah.start("agent --spark-logs old")?;
    wait_for_copy(&howdah, "sparklogs/app.inprogress", b"1\n")?;
    agent.stop()?;
    let mut agent = howdah.start("agent --spark-logs none --archive data/archive --cluster local")?;
    agent.wait_for("the old source's end", |agent| Ok(agent.output().contains("done with the former source")))?;
    assert_only_failure(&howdah, &["no longer shipped, though 1 log may still grow"])?;
    assert_eq!(howdah.attempt("status")?.code, Some(1));
    howdah.run("accept --all")?;
    assert!(howdah.run("status")?.contains("no logs to ship"));
    Ok(())
}

#[test]
fn a_dead_agent_fails_verify_and_its_loss_outlives_a_change_of_patterns() -> Result<()> {
    let howdah = machine()?;
    howdah.write("old/nn.log", "1\n")?;
    howdah.write("new/dn.log", "")?;
    let agent = howdah.start("agent --logs old/*.log --interval 50ms")?;
    wait_for("the first line", || Ok(howdah.status()?["sources"][0]["bytes"] == 2))?;
    howdah.write("old/nn.log", "1\n2\n")?;
    wait_for("the second line", || Ok(howdah.status()?["sources"][0]["behind_count"] == 1))?;
    drop(agent);
    std::fs::remove_file(howdah.path("old/nn.log"))?;
    assert!(howdah.attempt("verify")?.stdout.contains("the agent has died"));

    let _agent = howdah.start("agent --logs old/*.log,new/*.log --interval 50ms")?;
    wait_for("the loss", || Ok(howdah.attempt("accept")?.stdout.contains("old/nn.log")))?;
    assert!(!failures(&howdah, "")?.is_empty());
    Ok(())
}

#[test]
fn applications_that_yarns_acls_hide_fail_every_check_until_howdah_names_its_user() -> Result<()> {
    for others_see in [OthersSee::NoTimes, OthersSee::OnlyTheFirst] {
        let yarn = StandIn::start(others_see)?;
        let howdah = yarn.machine(&[])?;
        (1..=2).for_each(|number| yarn.set(number, &json!({"applicationType": "TEZ"})));
        let agent = howdah.start("agent --interval 50ms")?;
        wait_for("the failure", || Ok(howdah.attempt("status")?.stdout.contains("yarn.admin.acl")))?;
        assert_only_failure(&howdah, &["yarn.admin.acl"])?;
        crate::suite::assert_diagnosis(&howdah, "", "yarn.admin.acl")?;
        assert!(!howdah.attempt("apps")?.stdout.contains("1970"));
        drop(agent);

        let _agent = howdah.start("agent --interval 50ms --yarn-user yarn")?;
        wait_for("the all-clear", || Ok(howdah.status()?["status"] == "OK"))?;
        assert!(howdah.attempt("verify")?.stdout.contains("ok      YARN: 2 applications"));
        howdah.run("doctor --yarn-user yarn")?;
    }
    Ok(())
}

#[test]
fn a_silent_agent_stays_on_record_until_it_returns_or_is_accepted() -> Result<()> {
    let howdah = machine()?;
    let mut server = howdah.serve("serve")?;
    let last_word_ms = now_ms() - 3_600_000;
    for (host, metric, value) in [
        ("gone", "agent_heartbeat_seconds", 70.0),
        ("gone", "logs_lag_seconds", 5.0),
        ("retired", "agent_heartbeat_seconds", 0.0),
        (Howdah::HOST, "agent_heartbeat_seconds", 70.0),
    ] {
        let body = series("HOST", metric, &[(last_word_ms, value)]).replace(Howdah::HOST, host);
        http::post(&server.metrics_url(), &body)?.json()?;
    }
    server.daemon.stop()?;
    let mut server = howdah.serve("serve")?;
    let figures = || anyhow::Ok(http::get(&format!("{}/metrics", server.url), &[])?.text);
    wait_for("both incidents", || Ok(figures()?.contains("howdah_open_incidents 2")))?;
    let figures = figures()?;
    assert!(figures.contains(r#"howdah_agent_silent{host="gone"} 1"#), "{figures}");
    assert!(figures.contains(r#"howdah_logs_lag_seconds{host="gone"} 36"#), "{figures}");
    assert_eq!(howdah.attempt("status")?.code, Some(1));

    // The real agent returns, and signs off at its stop.
    let mut agent = howdah.start(&format!("agent --data agent --collector {} --send-interval 100ms", server.url))?;
    wait_for("its return", || Ok(howdah.status()?["incidents"].as_array().map(Vec::len) == Some(1)))?;
    assert!(agent.stop()?.success());
    let values: Vec<f64> = server.points("HOST", "agent_heartbeat_seconds")?.iter().map(|(_, value)| *value).collect();
    assert_eq!(values[values.len() - 2..], [60.1, 0.0]);

    server.daemon.stop()?;
    let line = assert_only_failure(&howdah, &["the agent on gone has been silent"])?;
    howdah.run(&format!("accept {}", id_in(&line)?))?;
    let server = howdah.serve("serve")?;
    wait_for("no incident", || {
        Ok(http::get(&format!("{}/metrics", server.url), &[])?.text.contains("howdah_open_incidents 0"))
    })?;
    assert_eq!(failures(&howdah, "")?, [""; 0]);
    howdah.run("status").map(drop)
}

#[test]
fn a_dead_collector_is_found_from_another_node_with_no_collector_left() -> Result<()> {
    let (collector, other) = (machine()?, machine()?);
    let flags = format!("--archive {} --cluster c", collector.path("archive").display());
    let server = collector.serve(&format!("serve {flags}"))?;
    assert!(other.attempt(&format!("verify {flags}"))?.stdout.contains("has flushed all"));
    http::post(&server.metrics_url(), &series("app", "m", &[(now_ms(), 1.0)]))?.json()?;
    drop(server);
    assert_eq!(other.run(&format!("accept --all {flags}"))?, "");
    assert!(matches!(&failures(&other, &flags)?[..], [only] if only.contains("howdah accept collector-")));
    let _server = collector.serve(&format!("serve {flags}"))?;
    assert_eq!(failures(&other, &flags)?, [""; 0]);
    Ok(())
}

#[test]
fn status_does_not_know_while_the_incidents_cannot_be_read() -> Result<()> {
    let howdah = machine()?;
    let _server = howdah.serve("serve")?;
    howdah.run("status")?;
    howdah.write(&format!("{ARCHIVE}/incidents/open/points-1.json"), r#"{"format":99}"#)?;
    let status = howdah.attempt("status")?;
    assert!(status.code == Some(3) && status.stdout.contains("cannot look for incidents"), "{status:?}");
    assert!(failures(&howdah, "")?.iter().any(|line| line.contains("incidents:") && line.contains("newer howdah")));
    Ok(())
}

#[test]
fn on_emr_only_the_primary_ships_a_shared_source_and_every_node_its_own_logs() -> Result<()> {
    let mut howdah = machine()?;
    howdah.set_all([
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        ("AWS_ACCESS_KEY_ID", "a"),
        ("AWS_SECRET_ACCESS_KEY", "b"),
    ]);
    howdah.write("lib/info/job-flow.json", r#"{"jobFlowId":"j-1"}"#)?;
    howdah.write("lib/info/instance.json", r#"{"isMaster":false}"#)?;
    let wanted = ["log/instance-state/a", "log/trino/b", "log/hadoop/steps/s-1/c", "emr/instance-controller/log/d"];
    for path in wanted.iter().chain(&["log/secure", "emr/instance-controller/db/e"]) {
        howdah.write(path, path)?;
    }
    // Nothing serves these two, so a node that looked at either could not start.
    let mut agent = howdah.start("agent --spark-logs s3://unused/events --yts-logs hdfs://127.0.0.1:1/ats")?;
    wait_for("the node's logs", || Ok(howdah.status()?["sources"][0]["objects"] == wanted.len()))?;
    assert_eq!(howdah.status()?["sources"].as_array().map(Vec::len), Some(1));
    assert!(agent.stop()?.success());
    let copies = files_in(&howdah.path("data/archive/j-1"))?;
    assert!(
        copies.len() == wanted.len() && wanted.iter().all(|path| copies.values().any(|copy| copy == path.as_bytes()))
    );
    Ok(())
}
