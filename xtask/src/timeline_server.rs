//! YARN's timeline server, with its store in memory.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::hdfs::{QUICK_START, write_site};
use crate::{Daemon, Tools, free_port, http};

const CLASS: &str = "org.apache.hadoop.yarn.server.applicationhistoryservice.ApplicationHistoryServer";

/// A running timeline server, which is the only daemon of its configuration.
pub struct TimelineServer {
    _daemon: Daemon,
    dir: TempDir,
}

impl TimelineServer {
    /// Returns once its page answers.
    pub fn start(tools: &Tools) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let web_address = format!("localhost:{}", free_port()?);
        let settings = [
            "yarn.timeline-service.enabled true",
            &format!("yarn.timeline-service.address localhost:{}", free_port()?),
            &format!("yarn.timeline-service.webapp.address {web_address}"),
            "yarn.timeline-service.store-class org.apache.hadoop.yarn.server.timeline.MemoryTimelineStore",
            "yarn.resourcemanager.webapp.address localhost:0",
            "yarn.nodemanager.webapp.address localhost:0",
        ];
        write_site(&dir.path().join("yarn-site.xml"), &settings.join("\n"), "")?;

        let class_path = format!("{}:{}", dir.path().display(), tools.jars("yarn").display());
        let mut java = Command::new("java");
        // The web pages' Guice reaches into the JDK.
        java.args(QUICK_START).arg("--add-opens=java.base/java.lang=ALL-UNNAMED");
        java.args(["-cp", &class_path, CLASS]).current_dir(dir.path());
        let mut daemon = Daemon::start(&mut java, &dir.path().join("log"))?;
        let page = format!("http://{web_address}/ws/v1/timeline");
        daemon.wait_for("its page", |_| Ok(http::get(&page, &[]).is_ok_and(|reply| reply.status == 200)))?;
        Ok(Self { _daemon: daemon, dir })
    }

    /// The directory with its `yarn-site.xml`.
    pub fn conf_dir(&self) -> &Path {
        self.dir.path()
    }
}
