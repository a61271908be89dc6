//! Finding the logs, and sources that are no longer named.

use anyhow::Result;
use xtask::{Signal, wait_for};

use super::{ARCHIVE, assert_only_failure, failures, site, wait_for_copy};
use crate::suite::{files_in, machine};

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
