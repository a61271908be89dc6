//! Running the shipper: waiting, draining, the switch, the log, `status` and `verify`.

use std::fs::File;
use std::io::Write;

use anyhow::Result;
use serde_json::json;
use xtask::{Howdah, Signal, wait_for};

use crate::suite::{files_in, machine};

fn wait_for_state(howdah: &Howdah, state: &str) -> Result<()> {
    wait_for(state, || Ok(howdah.status()?["sources"][0]["state"] == state))
}

/// MIT Kerberos aborts the process if its exit handler runs while another thread is still inside GSSAPI.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn no_exit_runs_the_handlers_of_c_libraries() -> Result<()> {
    let mut howdah = machine()?;
    howdah.write("logs/app", "log")?;
    // glibc's loader then reports each initializer and finalizer that it calls.
    howdah.set("LD_DEBUG", "files");
    for (command, code) in [("push --once logs copy", 0), ("push --once missing copy", 1), ("--help", 0)] {
        let outcome = howdah.attempt(command)?;
        assert_eq!(outcome.code, Some(code), "{outcome:?}");
        assert!(outcome.stderr.contains("calling init") && !outcome.stderr.contains("calling fini"), "{outcome:?}");
    }
    Ok(())
}

#[test]
fn a_missing_source_gets_one_notice_and_is_picked_up_when_it_appears() -> Result<()> {
    let howdah = machine()?;
    assert_eq!(howdah.attempt("status")?.code, Some(3));
    let mut agent = howdah.start("agent --spark-logs logs --interval 20ms")?;
    wait_for_state(&howdah, "waiting")?;
    assert!(howdah.run("status")?.starts_with("HOWDAH OK"));
    howdah.write("logs/app", "log")?;
    wait_for_state(&howdah, "shipping")?;
    assert!(agent.stop()?.success());
    let output = agent.output();
    assert!(output.matches("to appear").count() == 1 && !output.contains("WARN"), "{output}");
    assert_eq!(std::fs::read(howdah.path("data/archive/local/sparklogs/app"))?, b"log");
    assert_eq!(howdah.attempt("status")?.code, Some(2));
    Ok(())
}

#[test]
fn a_stop_ships_what_was_written_a_moment_before() -> Result<()> {
    let howdah = machine()?;
    howdah.write("daemon/nn.log", "1\n")?;
    let mut agent = howdah.start("agent --spark-logs logs --logs daemon/*.log --interval 1h")?;
    wait_for("the first cycle", || Ok(howdah.status()?["sources"].as_array().map(Vec::len) == Some(2)))?;
    howdah.write("logs/app.inprogress", "1\n2\n3\n")?;
    howdah.write("daemon/nn.log", "1\n2\n3\n")?;
    assert!(agent.stop()?.success());
    let archived = files_in(&howdah.path("data/archive/local"))?;
    assert!(archived.len() == 2 && archived.values().all(|bytes| bytes == b"1\n2\n3\n"), "{archived:?}");
    assert!(archived.keys().any(|key| key.starts_with("logs/node1.example.com/") && key.contains("/daemon/nn.log.2")));
    Ok(())
}

#[test]
fn a_file_that_cannot_be_shipped_harms_no_other_and_is_named_everywhere() -> Result<()> {
    let howdah = machine()?;
    howdah.write("logs/blocked/app\x1b[2J", "log")?;
    howdah.write("logs/fine", "log")?;
    howdah.write("copy/blocked", "a file where a directory must go")?;
    let mut push = howdah.start("push logs copy --interval 20ms")?;
    wait_for_state(&howdah, "failing")?;
    let status = howdah.attempt("status")?;
    assert!(status.code == Some(2) && status.stdout.contains("blocked/app\\u{1b}[2J: "), "{status:?}");
    assert_eq!(howdah.attempt("verify logs copy --wait 0s")?.code, Some(1));
    assert_eq!(push.stop()?.code(), Some(1));
    let output = push.output();
    assert!(
        output.matches("WARN").count() == 1 && output.contains("not shipped: blocked/app") && !output.contains('\x1b'),
        "{output}"
    );
    assert!(howdah.path("copy/fine").exists());
    Ok(())
}

#[test]
fn the_switch_file_pauses_shipping() -> Result<()> {
    let howdah = machine()?;
    howdah.write("logs/app", "log")?;
    howdah.write("data/switch", "0\n")?;
    let _agent = howdah.start("agent --spark-logs logs --interval 20ms")?;
    wait_for_state(&howdah, "off")?;
    assert_eq!(howdah.attempt("status")?.code, Some(1));
    assert!(!howdah.path("data/archive").exists());
    howdah.write("data/switch", "1\r\n")?;
    wait_for("the log", || Ok(howdah.path("data/archive/local/sparklogs/app").exists()))
}

#[test]
fn verify_makes_the_agent_ship_paced_logs_and_refuses_an_archive_on_the_cluster() -> Result<()> {
    let howdah = machine()?;
    assert!(howdah.attempt("verify")?.stdout.contains("knows of no logs"));
    howdah.write("daemon/nn.log", "start\n")?;
    let _up = howdah.serve("up --logs daemon/ --interval 20ms")?;
    wait_for_state(&howdah, "shipping")?;
    howdah.write("daemon/nn.log", "start\nmore\n")?;
    let paced = json!({"kind": "paced", "cause": "daemon_log"});
    wait_for("pacing", || Ok(howdah.status()?["sources"][0]["behind"][0]["reason"] == paced))?;
    assert!(howdah.run("status")?.contains("shipped every 5 minutes"));

    let verdict = howdah.attempt("verify")?;
    let lines: Vec<_> =
        verdict.stdout.lines().map(|line| (line.starts_with("ok"), line.contains("on the cluster itself"))).collect();
    assert_eq!(lines, [(true, false), (false, true), (true, false), (false, true), (false, false)], "{verdict:?}");
    assert!(verdict.code == Some(1) && verdict.stdout.contains("1 file, 11 B"), "{verdict:?}");
    Ok(())
}

#[test]
fn a_deleted_logs_tail_fails_verify_until_it_is_shipped_and_outlives_a_reload() -> Result<()> {
    let howdah = machine()?;
    howdah.write("daemon/nn.log", "start\n")?;
    howdah.write("howdah.toml", "logs = 'daemon/*.log'")?;
    let mut agent = howdah.start("agent --config howdah.toml --interval 20ms")?;
    wait_for_state(&howdah, "shipping")?;
    howdah.write("data/switch", "0")?;
    wait_for_state(&howdah, "off")?;
    howdah.write("daemon/nn.log", "start\nlast words\n")?;
    std::fs::remove_file(howdah.path("daemon/nn.log"))?;
    assert!(howdah.attempt("verify --wait 0s")?.stdout.contains("shipping is switched off"));

    howdah.write("howdah.toml", "logs = ['daemon/*.log', 'typo/*.log']")?;
    agent.signal(Signal::HUP)?;
    agent.wait_for("the reload", |agent| Ok(agent.output().contains("settings reloaded")))?;
    howdah.write("data/switch", "1")?;
    let verdict = howdah.attempt("verify")?.stdout;
    assert!(verdict.starts_with("ok") && verdict.contains("typo/*.log does not exist"), "{verdict}");
    assert!(files_in(&howdah.path("data/archive"))?.into_values().eq([b"start\nlast words\n"]));
    assert!(howdah.run("status")?.starts_with("HOWDAH OK: 1 source"));

    std::fs::remove_dir_all(howdah.path("data/ledger"))?;
    assert_eq!(howdah.attempt("status")?.code, Some(3));
    Ok(())
}

#[test]
fn foreign_bytes_at_the_end_of_an_archived_log_fail_verify_and_are_replaced() -> Result<()> {
    let howdah = machine()?;
    let mut log = vec![b'x'; 1 << 20];
    howdah.write("logs/app.inprogress", &log[..1000])?;
    howdah.run("push --once logs copy")?;
    howdah.write("logs/app.inprogress", &log)?;
    log[400_000..600_000].fill(0);
    File::options().append(true).open(howdah.path("copy/app.inprogress"))?.write_all(&log[1000..])?;
    assert_eq!(howdah.attempt("verify logs copy --wait 0s")?.code, Some(1));
    howdah.run("push --once logs copy")?;
    assert!(std::fs::read(howdah.path("copy/app.inprogress"))? == vec![b'x'; 1 << 20]);
    Ok(())
}

#[test]
fn verify_counts_a_running_push() -> Result<()> {
    let howdah = machine()?;
    howdah.write("logs/slow", vec![0; 1 << 20])?;
    let _push = howdah.start("push logs copy --interval 20ms --bandwidth 1KB")?;
    wait_for_state(&howdah, "shipping")?;
    assert!(howdah.attempt("verify --wait 0s")?.stdout.contains("slow: it is not in the archive"));
    Ok(())
}

#[test]
fn a_slip_in_naming_a_source_gives_no_all_clear() -> Result<()> {
    let howdah = machine()?;
    howdah.write("yts/active/application_1_1/log", "log")?;
    let verdict = howdah.attempt("verify yts yts/")?;
    assert!(verdict.code == Some(1) && verdict.stdout.contains("inside the other"), "{verdict:?}");
    howdah.refuses("agent --yts-logs yts/active/", &["name its parent"])?;
    howdah.refuses("agent --logs yts/*.{log,out}", &["between braces"])?;
    howdah.refuses("push --once missing copy", &["does not exist"])?;
    for words in ["status", "status --bogus", "--config missing.toml status"] {
        assert_eq!(howdah.attempt(words)?.code, Some(3), "{words}");
    }
    Ok(())
}

#[test]
fn the_directories_that_spark_and_yarn_are_set_to_count_by_default() -> Result<()> {
    let howdah = machine()?;
    let site = |name: &str, value: &str| {
        format!("<configuration><property><name>{name}</name><value>{value}</value></property></configuration>")
    };
    let url = |dir: &str| format!("file://{}", howdah.path(dir).display());
    howdah.write("core-site.xml", site("fs.defaultFS", "hdfs://127.0.0.1:1"))?;
    howdah
        .write("yarn-site.xml", site("yarn.timeline-service.entity-group-fs-store.active-dir", &url("ats/active/")))?;
    howdah.write("spark-defaults.conf", format!("spark.eventLog.dir={}\r\n", url("events")))?;
    howdah.write("events/app", "log")?;
    howdah.write("ats/active/application_1_1/appattempt_1_1_1/summarylog", "log")?;
    let verdict = howdah.attempt("verify --wait 0s")?.stdout;
    for name in ["app", "summarylog"] {
        assert!(verdict.contains(&format!("{name}: it is not in the archive")), "{verdict}");
    }
    Ok(())
}

#[test]
fn an_archive_is_copied_with_the_bytes_that_were_set_aside() -> Result<()> {
    let howdah = machine()?;
    for key in ["app", ".howdah/replaced/app/3-1", ".howdah/rerun/app.inprogress"] {
        howdah.write(&format!("old/{key}"), key)?;
    }
    howdah.run("push --once old new")?;
    assert_eq!(files_in(&howdah.path("new/.howdah/inherited"))?, files_in(&howdah.path("old/.howdah"))?);
    howdah.run("verify --deep old new").map(drop)
}

#[test]
fn only_the_named_nodes_ship_the_shared_directories() -> Result<()> {
    for (ship_from, is_shipped) in [("192.0.2.1", false), ("192.0.2.1,NODE1", true)] {
        let howdah = machine()?;
        howdah.write("logs/app", "log")?;
        let mut agent = howdah.start(&format!("agent --spark-logs logs --ship-from {ship_from}"))?;
        agent.wait_for("its notice", |agent| {
            Ok(agent.output().contains(if is_shipped { "shipping" } else { "no logs to ship" }))
        })?;
        assert!(agent.stop()?.success());
        assert_eq!(howdah.path("data/archive/local/sparklogs/app").exists(), is_shipped);
        // `verify` checks the logs, whichever process ships them.
        assert_eq!(howdah.attempt("verify")?.stdout.contains("app: it is not in the archive"), !is_shipped);
    }
    Ok(())
}

#[test]
fn the_log_file_rolls_and_keeps_five() -> Result<()> {
    let howdah = machine()?;
    for _ in 0..8 {
        howdah.attempt("push --once missing copy --log-file log/howdah.log --log-file-size 50")?;
    }
    let files = files_in(&howdah.path("log"))?;
    assert_eq!(files.len(), 6, "{files:?}");
    assert!(String::from_utf8_lossy(&files["howdah.log.5"]).contains("does not exist"));
    Ok(())
}
