//! The last lines of container logs, which YARN deletes as soon as it has aggregated them.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;
use xtask::{Daemon, Howdah, wait_for};

use crate::suite::{files_in, machine};

const FILES: [&str; 3] = ["prelaunch.out", "stderr", "stdout"];
const FIRST_LINE: &str = "started\n";
const LAST_LINE: &str = "killed\n";

/// A node whose containers log below `containers/`.
struct Node {
    howdah: Howdah,
}

impl Node {
    /// `limit` holds the arguments of `ulimit` for the agent.
    fn new(limit: &str) -> Result<Self> {
        let mut howdah = machine()?;
        howdah.wrapper = ["/bin/sh", "-c", &format!(r#"ulimit {limit} && exec "$@""#), "sh"].map(str::to_owned).into();
        fs::create_dir(howdah.path("containers"))?;
        Ok(Self { howdah })
    }

    fn start_agent(&self, interval: &str) -> Result<Daemon> {
        let logs = self.howdah.path("containers/**");
        self.howdah
            .start(&format!("agent --archive archive --cluster c --logs {} --interval {interval}", logs.display()))
    }

    fn directory(&self, container: usize) -> PathBuf {
        self.howdah.path(format!("containers/application_1_{:04}/container_1_{container:06}", container / 50))
    }

    fn log(&self, container: usize, line: &str) -> Result<()> {
        fs::create_dir_all(self.directory(container))?;
        for name in FILES {
            let mut file = fs::File::options().create(true).append(true).open(self.directory(container).join(name))?;
            file.write_all(line.as_bytes())?;
        }
        Ok(())
    }

    /// The report of the only source, which is null before its first cycle.
    fn report(&self) -> Result<Value> {
        Ok(self.howdah.status()?["sources"][0].clone())
    }

    fn wait_until_shipped(&self, files: usize, len: usize) -> Result<()> {
        wait_for("the logs", || {
            let report = self.report()?;
            Ok(report["objects"] == files && report["bytes"] == files * len && report["behind_count"] == 0)
        })
    }

    fn assert_all_whole(&self, files: usize) -> Result<()> {
        let archived = files_in(&self.howdah.path("archive/c/logs"))?;
        let whole = archived.values().filter(|bytes| **bytes == [FIRST_LINE, LAST_LINE].concat().as_bytes());
        assert_eq!((whole.count(), archived.len()), (files, files));
        Ok(())
    }
}

#[test]
fn no_tail_is_lost_beyond_the_soft_limit_on_open_files() -> Result<()> {
    const CONTAINERS: usize = 400;
    let node = Node::new("-Sn 1024")?;
    (0..CONTAINERS).try_for_each(|container| node.log(container, FIRST_LINE))?;
    let mut agent = node.start_agent("500ms")?;
    node.wait_until_shipped(CONTAINERS * FILES.len(), FIRST_LINE.len())?;

    for container in 0..CONTAINERS {
        node.log(container, LAST_LINE)?;
        fs::remove_dir_all(node.directory(container))?;
    }
    node.wait_until_shipped(CONTAINERS * FILES.len(), FIRST_LINE.len() + LAST_LINE.len())?;
    assert_eq!(node.report()?["status"], "OK");
    assert!(agent.stop()?.success(), "{}", agent.output());
    node.assert_all_whole(CONTAINERS * FILES.len())
}

#[test]
fn a_container_that_comes_and_goes_between_two_listings_is_shipped() -> Result<()> {
    let node = Node::new("-Sn 1024")?;
    let mut agent = node.start_agent("1h")?;
    wait_for("the first listing", || Ok(node.report()?["state"] == "waiting"))?;

    node.log(0, FIRST_LINE)?;
    let descriptors = PathBuf::from(format!("/proc/{}/fd", agent.id()));
    wait_for("the agent to open the new files", || {
        let targets = descriptors.read_dir()?.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        Ok(targets.filter(|target| target.parent() == Some(&node.directory(0))).count() == FILES.len())
    })?;
    node.log(0, LAST_LINE)?;
    fs::remove_dir_all(node.directory(0))?;
    assert!(agent.stop()?.success(), "{}", agent.output());
    node.assert_all_whole(FILES.len())
}

#[test]
fn files_beyond_the_hard_limit_are_never_an_all_clear() -> Result<()> {
    // This limit leaves room for 64 of the 90 files.
    let node = Node::new("-n 256")?;
    (0..30).try_for_each(|container| node.log(container, FIRST_LINE))?;
    let _agent = node.start_agent("200ms")?;
    node.wait_until_shipped(90, FIRST_LINE.len())?;
    assert_eq!(node.report()?["unheld_files"], 26);
    assert_ne!(node.howdah.status()?["status"], "OK");
    let verdict = node.howdah.attempt("verify --wait 2s")?;
    assert!(
        verdict.stdout.contains("no room for 26 of the logs") && verdict.stdout.contains("LimitNOFILE"),
        "{verdict:?}"
    );

    fs::rename(node.howdah.path("containers"), node.howdah.path("gone"))?;
    wait_for("the loss", || Ok(node.report()?["unheld_files"] == 0))?;
    assert_ne!(node.howdah.status()?["status"], "OK");
    let verdict = node.howdah.attempt("verify --wait 2s")?;
    assert!(verdict.stdout.contains("26 files of") && verdict.stdout.contains("howdah accept logs-"), "{verdict:?}");
    Ok(())
}

#[test]
fn a_tail_that_is_deleted_while_the_agent_is_down_fails_verify() -> Result<()> {
    let node = Node::new("-Sn 1024")?;
    node.log(0, FIRST_LINE)?;
    let agent = node.start_agent("200ms")?;
    node.wait_until_shipped(FILES.len(), FIRST_LINE.len())?;
    node.log(0, LAST_LINE)?;
    wait_for("a listing", || Ok(node.report()?["behind"][0]["bytes"] == FILES.len() * LAST_LINE.len()))?;
    drop(agent);
    fs::remove_dir_all(node.directory(0))?;
    let verdict = node.howdah.attempt("verify --wait 0s")?;
    assert!(verdict.stdout.contains("stderr: it has vanished with at least 7 B not shipped"), "{verdict:?}");

    let agent = node.start_agent("200ms")?;
    wait_for("the loss", || Ok(agent.output().contains("vanished")))?;
    let verdict = node.howdah.attempt("verify --wait 2s")?;
    assert!(verdict.stdout.contains("3 files of") && verdict.stdout.contains("at least 21 B"), "{verdict:?}");
    Ok(())
}

#[test]
fn the_loss_of_a_push_fails_it_until_the_operator_accepts_it() -> Result<()> {
    let howdah = machine()?;
    howdah.write("logs/apps/app", "never shipped")?;
    howdah.write("copy/apps", "in the way")?;
    assert_eq!(howdah.attempt("push --once logs copy")?.code, Some(1));
    fs::remove_file(howdah.path("copy/apps"))?;
    fs::remove_dir_all(howdah.path("logs/apps"))?;
    for command in ["push --once logs copy", "push --once logs copy", "verify logs copy", "status"] {
        let outcome = howdah.attempt(command)?;
        let output = format!("{}{}", outcome.stdout, outcome.stderr);
        assert!(outcome.code != Some(0) && output.contains("13 B not shipped: apps/app"), "{command}: {outcome:?}");
    }

    let status = howdah.status()?;
    howdah.run(&format!("accept {}", status["sources"][0]["losses"][0]["id"].as_str().unwrap_or_default()))?;
    howdah.run("push --once logs copy")?;
    howdah.run("verify logs copy").map(drop)
}
