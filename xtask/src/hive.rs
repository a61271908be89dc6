//! `HiveServer2`, with its metrics on, a metastore in its memory, and tables on the local disk.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::hdfs::{QUICK_START, write_site};
use crate::{Daemon, Tools, free_port, run};

const LOG_SETTINGS: &str = "rootLogger.level=INFO\nrootLogger.appenderRef.out.ref=out\n\
    appender.out.type=Console\nappender.out.name=out\nappender.out.target=SYSTEM_ERR\n";

/// A running `HiveServer2`.
pub struct Hive {
    port: u16,
    tools: Tools,
    _daemon: Daemon,
    dir: TempDir,
}

impl Hive {
    /// Returns once it takes statements.
    pub fn start(tools: &Tools) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let port = free_port()?;
        let web_port = free_port()?;
        let conf = dir.path().join("conf");
        fs::create_dir(&conf)?;
        fs::write(conf.join("hive-log4j2.properties"), LOG_SETTINGS)?;
        let settings = format!(
            "hive.server2.thrift.bind.host localhost
             hive.server2.thrift.port {port}
             hive.server2.webui.host 127.0.0.1
             hive.server2.webui.port {web_port}
             hive.server2.metrics.enabled true
             hive.server2.enable.doAs false
             hive.server2.materializedviews.registry.impl DUMMY
             hive.service.metrics.file.location {dir}/metrics.json
             hive.async.log.enabled false
             hive.execution.engine mr
             hive.exec.scratchdir {dir}/scratch
             hive.query.results.cache.enabled false
             hive.scheduled.queries.executor.enabled false
             hive.notification.event.poll.interval 0
             hive.metastore.client.cache.v2.enabled false
             hive.metastore.warehouse.dir {dir}/warehouse
             hive.metastore.schema.verification false
             datanucleus.schema.autoCreateAll true
             javax.jdo.option.ConnectionURL jdbc:derby:memory:metastore;create=true",
            dir = dir.path().display()
        );
        write_site(&conf.join("hive-site.xml"), &settings, "")?;
        let jars = tools.jars("hive");
        // Other jars have some of its classes too, and a `*` takes them in any order.
        let first = jars.with_file_name("hive-exec-4.0.1.jar");
        let class_path = format!("{}:{}:{}", conf.display(), first.display(), jars.display());
        let mut server = java(dir.path(), &class_path, "org.apache.hive.service.server.HiveServer2");
        let mut daemon = Daemon::start(&mut server, &dir.path().join("hiveserver2.log"))?;
        [port, web_port].into_iter().try_for_each(|port| daemon.wait_for_port(port))?;
        Ok(Self { port, tools: tools.clone(), _daemon: daemon, dir })
    }

    /// The value for `HIVE_CONF_DIR`.
    pub fn conf_dir(&self) -> PathBuf {
        self.dir.path().join("conf")
    }

    /// Runs a statement through the Beeline that comes with Spark, and returns its rows.
    pub fn execute(&self, statement: &str) -> Result<String> {
        let spark = run(Command::new(self.tools.python("python")).arg(self.tools.python("find_spark_home.py")))?;
        let mut beeline = java(self.dir.path(), &format!("{}/jars/*", spark.trim()), "org.apache.hive.beeline.BeeLine");
        run(beeline.args(["-u", &format!("jdbc:hive2://localhost:{}", self.port), "-e", statement]))
    }
}

fn java(dir: &Path, class_path: &str, class: &str) -> Command {
    let mut command = Command::new("java");
    command
        .args(QUICK_START)
        .arg("--add-opens=java.base/java.net=ALL-UNNAMED")
        .args(["java.io.tmpdir", "user.home"].map(|key| format!("-D{key}={}", dir.display())))
        .args(["-cp", class_path, class])
        .current_dir(dir);
    command
}
