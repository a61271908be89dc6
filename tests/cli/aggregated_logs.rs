//! Container logs on the page and through `howdah logs`, from files that Hadoop's own classes wrote.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use xtask::{Howdah, Running, http};

use crate::suite::machine;

const CLUSTER: &str = "data/archive/local";
const APP: &str = "application_1700000000000_0001";
const FIRST: &str = "container_1700000000000_0001_01_000001";
const SECOND: &str = "container_1700000000000_0001_01_000002";

/// The application's TFile. It is not compressed, so a test can change its text and keep its lengths.
fn node_file() -> Result<Vec<u8>> {
    let root = Path::new("crates/container-logs/testdata/yarnlogs");
    Ok(std::fs::read(root.join("etl/logs").join(APP).join("worker1.example.com_8041"))?)
}

fn replace(bytes: &mut [u8], old: &str, new: &str) -> Result<()> {
    let start = bytes.windows(old.len()).position(|window| window == old.as_bytes()).context("no such text")?;
    bytes[start..start + old.len()].copy_from_slice(new.as_bytes());
    Ok(())
}

fn aggregate(howdah: &Howdah, host: &str, file: &[u8]) -> Result<()> {
    howdah.write(&format!("{CLUSTER}/yarnlogs/etl/logs/{APP}/{host}_8041"), file)
}

fn ship(howdah: &Howdah, container: &str, name: &str, text: &str) -> Result<()> {
    howdah.write(&format!("{CLUSTER}/logs/worker1/containers/{APP}/{container}/{name}.20260101T000000Z"), text)
}

/// A machine whose archive knows the application from YARN alone, with no event log.
fn with_yarns_record() -> Result<Howdah> {
    let mut howdah = machine()?;
    howdah.set("HOWDAH_TOKEN", Howdah::TOKEN);
    let record = json!({
        "id": APP, "user": "etl", "name": "night", "queue": "default", "applicationType": "MAPREDUCE",
        "state": "FINISHED", "finalStatus": "FAILED", "startedTime": 1_700_000_001_000_i64, "finishedTime": 1_700_000_002_000_i64,
    });
    howdah.write(
        &format!("{CLUSTER}/yarn/application_1700000000000_0000.json"),
        json!({"format": 1, "state": [record]}).to_string(),
    )?;
    Ok(howdah)
}

fn get(server: &Running, path: &str) -> Result<http::Reply> {
    http::get(&format!("{}{path}", server.url), &[Howdah::BEARER])
}

fn logs_tab(server: &Running, query: &str) -> Result<String> {
    let reply = get(server, &format!("/clusters/local/applications/{APP}/logs{query}"))?;
    ensure!(reply.status == 200, reply.text);
    Ok(reply.text)
}

fn text_address(host: &str, container: &str, name: &str) -> String {
    format!("/clusters/local/logs/.aggregated/etl/logs/{APP}/{host}_8041/{container}/{name}")
}

#[test]
fn the_page_lists_aggregated_logs_and_gives_their_text_only_with_raw_logs() -> Result<()> {
    let howdah = with_yarns_record()?;
    let mut file = node_file()?;
    replace(&mut file, "syslog", "<img/>")?;
    replace(&mut file, "failed in cycle", "<script>alert()")?;
    aggregate(&howdah, "worker1", &file)?;
    aggregate(&howdah, "worker2", &file[..20])?;
    ship(&howdah, SECOND, "gc.log", "from the node")?;
    let stderr = text_address("worker1", FIRST, "stderr");

    let server = howdah.serve("serve --read-only")?;
    let tab = logs_tab(&server, "")?;
    for expected in [&format!("{FIRST}/stderr"), "/gc.log.2026", "worker2_8041: the file is cut short", "--raw-logs"] {
        assert!(tab.contains(expected), "{expected} is not in {tab}");
    }
    assert!(!tab.contains(&stderr) && !tab.contains("<img"), "{tab}");
    assert_eq!(get(&server, &stderr)?.status, 404);
    drop(server);

    let server = howdah.serve("serve --read-only --raw-logs")?;
    let odd_name = text_address("worker1", FIRST, "%3Cimg%2F%3E");
    let tab = logs_tab(&server, "")?;
    assert!(tab.contains(&stderr) && tab.contains(&odd_name), "{tab}");
    let shown = get(&server, &stderr)?;
    assert_eq!(shown.text, "container 1 <script>alert() 1\n");
    assert_eq!(shown.headers["content-type"], "text/plain; charset=utf-8");
    assert_eq!(get(&server, &odd_name)?.text.lines().count(), 100);
    assert_eq!(http::get(&format!("{}{stderr}", server.url), &[])?.status, 401);

    let tab = logs_tab(&server, &format!("?q={SECOND}"))?;
    assert!(tab.contains(&format!("{SECOND}/stderr")) && !tab.contains(FIRST), "{tab}");
    let refused = get(&server, &text_address("worker2", FIRST, "stderr"))?;
    assert!(refused.status != 200 && refused.text.contains("cut short"), "{}", refused.text);
    for missing in [stderr.replace("stderr", "none"), stderr.replace("/etl/", "/..%2Fyarnlogs/etl/")] {
        assert_eq!(get(&server, &missing)?.status, 404, "{missing}");
    }
    Ok(())
}

#[test]
fn a_download_that_meets_a_cut_does_not_end_like_a_whole_one() -> Result<()> {
    let howdah = with_yarns_record()?;
    aggregate(&howdah, "worker1", &node_file()?[..1000])?;
    let server = howdah.serve("serve --read-only --raw-logs")?;
    assert_eq!(get(&server, &text_address("worker1", FIRST, "stderr"))?.text, "container 1 failed in cycle 1\n");
    assert!(get(&server, &text_address("worker1", FIRST, "syslog")).is_err());
    Ok(())
}

#[test]
fn large_aggregated_logs_are_listed_a_host_at_a_time() -> Result<()> {
    let howdah = with_yarns_record()?;
    aggregate(&howdah, "worker1", &node_file()?)?;
    let large = howdah.path(format!("{CLUSTER}/yarnlogs/etl/logs/{APP}/worker2_8041"));
    std::fs::File::create(large)?.set_len(1 << 30)?;
    let server = howdah.serve("serve --read-only")?;
    let tab = logs_tab(&server, "")?;
    assert!(tab.contains("logs?host=worker1") && tab.contains("logs?host=worker2") && !tab.contains(FIRST), "{tab}");
    assert!(logs_tab(&server, "?host=worker1")?.contains(&format!("{FIRST}/stderr")));
    Ok(())
}

#[test]
fn the_command_prints_each_log_once_masked_and_inert() -> Result<()> {
    let howdah = machine()?;
    let mut file = node_file()?;
    replace(&mut file, "container 1 failed in cycle 1", "\tpassword=hunter2 \x1b[2J failed")?;
    replace(&mut file, "syslog", "a\x1b[2J\n")?;
    aggregate(&howdah, "worker1", &file)?;
    howdah.write("data/archive/another/logs/host/daemon.log", "")?;
    ship(&howdah, FIRST, "stderr", "\tpassword=hunter2")?;
    ship(&howdah, SECOND, "stdout", "only the node had this")?;

    let printed = howdah.run(&format!("logs {APP} --container {FIRST} --file stderr"))?;
    let heading = format!("==> {FIRST}/stderr on worker1, 30 bytes, aggregated by YARN <==");
    assert_eq!(printed, format!("{heading}\n{} \\u{{1b}}[2J failed\n", history::mask("\tpassword=hunter2")));
    assert_eq!(howdah.run(&format!("logs {} --container {FIRST} --file STDERR", APP.to_uppercase()))?, printed);

    let all = howdah.run(&format!("logs {APP}"))?;
    assert!(!all.contains("hunter2") && !all.contains('\x1b'), "{all}");
    assert!(all.contains("shipped from the node <==\nonly the node had this\n"), "{all}");
    assert_eq!(all.lines().filter(|line| line.starts_with("==> ")).count(), 7);
    assert_eq!(all.lines().filter(|line| line.starts_with("line ")).count(), 200);
    assert_eq!(howdah.run(&format!("logs {APP} --list --file stdout,stderr"))?.lines().count(), 6);
    Ok(())
}

#[test]
fn the_command_prints_what_it_can_and_fails_if_that_is_not_all() -> Result<()> {
    let howdah = machine()?;
    ship(&howdah, FIRST, "syslog", "the node's copy\n")?;
    assert!(howdah.run(&format!("logs {APP}"))?.ends_with("<==\nthe node's copy\n"));

    aggregate(&howdah, "worker1", &node_file()?[..1000])?;
    let outcome = howdah.attempt(&format!("logs {APP}"))?;
    assert!(outcome.code == Some(1) && outcome.stderr.contains("worker1_8041: the file is cut short"), "{outcome:?}");
    for expected in ["container 1 failed in cycle 1\n", "line 10 of container 1\n", "the node's copy\n"] {
        assert!(outcome.stdout.contains(expected), "{outcome:?}");
    }
    Ok(())
}

#[test]
fn the_command_says_what_it_cannot_find() -> Result<()> {
    let howdah = machine()?;
    aggregate(&howdah, "worker1", &node_file()?)?;
    howdah.refuses("logs ../night", &["APP", "application_1700000000000_0042"])?;
    howdah.refuses("logs application_1_0002", &["holds no log of application_1_0002"])?;
    howdah.refuses(&format!("logs {APP} --cluster other"), &["no such cluster"])?;
    howdah.refuses(&format!("logs {APP} --container 1"), &["--container", "container_"])?;
    howdah
        .refuses(&format!("logs {APP} --container container_1_0002_01_000001"), &["belongs to application_1_0002"])?;
    howdah.refuses(&format!("logs {APP} --container {FIRST}0"), &["holds no log of container_"])?;
    howdah.refuses(&format!("logs {APP} --file err"), &["no log called err", "stderr, stdout, syslog"])
}
