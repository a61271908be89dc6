//! Agents and collectors that die, and the record of that.

use anyhow::Result;
use xtask::{Howdah, http, wait_for};

use super::{ARCHIVE, assert_only_failure, failures, id_in};
use crate::suite::machine;
use crate::{now_ms, series};

#[test]
fn a_dead_agent_fails_verify_and_its_loss_outlives_a_change_of_patterns() -> Result<()> {
    let howdah = machine()?;
    howdah.write("old/nn.log", "1\n")?;
    howdah.write("new/dn.log", "")?;
    let agent = howdah.start("agent --logs old/*.log --interval 50ms")?;
    wait_for("the first line", || Ok(howdah.status()?["sources"][0]["bytes"] == 2))?;
    // A rewrite could be seen while the file is empty, and be shipped at once as a rotation.
    std::io::Write::write_all(&mut std::fs::File::options().append(true).open(howdah.path("old/nn.log"))?, b"2\n")?;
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
    let collector = machine()?;
    let other = machine()?;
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
fn a_ledger_that_cannot_be_read_fails_verify() -> Result<()> {
    let howdah = crate::suite::machine()?;
    howdah.write("events/app", "log")?;
    howdah.run("push --once events data/archive/local/sparklogs")?;
    assert_eq!(super::failures(&howdah, "--spark-logs events")?, [""; 0]);

    let ledgers = crate::suite::files_in(&howdah.path("data/ledger"))?;
    for name in ledgers.keys() {
        howdah.write(&format!("data/ledger/{name}"), "this is no database")?;
    }
    let found = super::failures(&howdah, "--spark-logs events")?;
    assert!(matches!(&found[..], [only] if only.contains("data/ledger/")), "{found:?}");
    let pair = howdah.attempt("verify events data/archive/local/sparklogs")?;
    assert!(pair.code == Some(1) && pair.stdout.contains("data/ledger/"), "{pair:?}");
    Ok(())
}
