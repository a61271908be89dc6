//! An HDFS router from Maven's `hadoop-hdfs-rbf`, in front of several name services.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::hdfs::{LOG_SETTINGS, QUICK_START, write_site};
use crate::{Daemon, Hdfs, Tools, free_port, run, wait_for};

const JARS: &str = "router";
const ROUTER: &str = "org.apache.hadoop.hdfs.server.federation.router.DFSRouter";
const ADMIN: &str = "org.apache.hadoop.hdfs.tools.federation.RouterAdmin";
const FILE_STORE: &str = "org.apache.hadoop.hdfs.server.federation.store.driver.impl.StateStoreFileImpl";

/// A running router.
pub struct Router {
    /// `hdfs://` and the authority.
    pub url: String,
    tools: Tools,
    _daemon: Daemon,
    dir: TempDir,
}

impl Router {
    /// The clusters become the name services `ns0`, `ns1` and so on. The first is the default one.
    pub fn start(tools: &Tools, clusters: &[&Hdfs]) -> Result<Self> {
        tools.install_jars(JARS)?;
        let dir = tempfile::tempdir()?;
        let names: Vec<String> = (0..clusters.len()).map(|number| format!("ns{number}")).collect();
        let mut addresses = format!("dfs.nameservices {}\n", names.join(","));
        for (name, hdfs) in names.iter().zip(clusters) {
            writeln!(addresses, "dfs.namenode.rpc-address.{name} {}", hdfs.url.trim_start_matches("hdfs://"))?;
            writeln!(addresses, "dfs.namenode.http-address.{name} {}", hdfs.web_url().trim_start_matches("http://"))?;
        }
        let rpc_port = free_port()?;
        let admin_port = free_port()?;
        let settings = format!(
            "dfs.federation.router.rpc-address 127.0.0.1:{rpc_port}
             dfs.federation.router.admin-address 127.0.0.1:{admin_port}
             dfs.federation.router.http.enable false
             dfs.federation.router.safemode.enable false
             dfs.federation.router.default.nameserviceId ns0
             dfs.federation.router.monitor.namenode {monitored}
             dfs.federation.router.monitor.localnamenode.enable false
             dfs.federation.router.heartbeat.interval 500
             dfs.federation.router.cache.ttl 500ms
             dfs.federation.router.store.driver.class {FILE_STORE}
             dfs.federation.router.store.driver.file.directory {store}",
            monitored = names.join(","),
            store = dir.path().join("store").display(),
        );
        fs::write(dir.path().join("log4j.properties"), LOG_SETTINGS)?;
        write_site(&dir.path().join("hdfs-site.xml"), &addresses, "")?;
        write_site(&dir.path().join("hdfs-rbf-site.xml"), &settings, "")?;

        let mut daemon = Daemon::start(&mut java(tools, dir.path(), ROUTER), &dir.path().join("router.log"))?;
        daemon.wait_for_port(rpc_port)?;
        daemon.wait_for_port(admin_port)?;
        Ok(Self { url: format!("hdfs://127.0.0.1:{rpc_port}"), tools: tools.clone(), _daemon: daemon, dir })
    }

    /// Makes `path` lead to `target` in a name service. The router takes a second to act on it.
    pub fn mount(&self, path: &str, name_service: &str, target: &str) -> Result<()> {
        let mut admin = java(&self.tools, self.dir.path(), ADMIN);
        admin.args(["-add", path, name_service, target]);
        wait_for("the router to take a mount point", || Ok(run(&mut admin).is_ok()))
    }
}

fn java(tools: &Tools, conf_dir: &Path, class: &str) -> Command {
    let class_path = format!("{}:{}", conf_dir.display(), tools.jars(JARS).display());
    let mut command = Command::new("java");
    command.args(QUICK_START).args(["-cp", &class_path, class]).current_dir(conf_dir);
    command
}
