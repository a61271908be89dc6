//! HBase's master and a region server, each in a JVM of its own, with `ZooKeeper` and on the local disk.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::hdfs::{LOG_SETTINGS, QUICK_START, write_site};
use crate::{Daemon, Tools, free_port};

/// A running HBase.
pub struct HBase {
    pub master_url: String,
    pub region_server_url: String,
    _daemons: [Daemon; 3],
    dir: TempDir,
}

impl HBase {
    /// Returns once the region server has HBase's own tables. It flushes nearly every write to a file.
    pub fn start(tools: &Tools) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let [zookeeper_port, master_port, region_server_port] = [free_port()?, free_port()?, free_port()?];
        let conf = dir.path().join("conf");
        // Maven's jars lack the files of the pages, which `/jmx` does not need.
        for page in ["master", "regionserver", "static"] {
            fs::create_dir_all(conf.join("hbase-webapps").join(page))?;
        }
        fs::write(conf.join("log4j.properties"), LOG_SETTINGS)?;
        let settings = format!(
            "hbase.cluster.distributed true
             hbase.tmp.dir {dir}/tmp
             hbase.rootdir file://{dir}/root
             hbase.envvars.logging.disabled true
             hbase.unsafe.stream.capability.enforce false
             hbase.wal.provider filesystem
             hbase.hregion.memstore.flush.size 1000
             hbase.hregion.memstore.block.multiplier 10000
             hbase.table.sanity.checks false
             hbase.zookeeper.quorum 127.0.0.1
             hbase.zookeeper.property.clientPort {zookeeper_port}
             hbase.zookeeper.property.clientPortAddress 127.0.0.1
             hbase.zookeeper.property.admin.enableServer false
             hbase.master.wait.on.regionservers.maxtostart 1
             hbase.master.hostname localhost
             hbase.master.ipc.address 127.0.0.1
             hbase.master.port 0
             hbase.master.info.bindAddress 127.0.0.1
             hbase.master.info.port {master_port}
             hbase.unsafe.regionserver.hostname localhost
             hbase.regionserver.ipc.address 127.0.0.1
             hbase.regionserver.port 0
             hbase.regionserver.info.bindAddress 127.0.0.1
             hbase.regionserver.info.port {region_server_port}",
            dir = dir.path().display()
        );
        write_site(&conf.join("hbase-site.xml"), &settings, "")?;

        let start = |class: &str, arguments: &[&str]| {
            let mut java = Command::new("java");
            java.args(QUICK_START)
                .args(
                    ["java.nio", "sun.nio.ch", "java.lang"]
                        .map(|name| format!("--add-opens=java.base/{name}=ALL-UNNAMED")),
                )
                .args(["-cp", &format!("{}:{}", conf.display(), tools.jars("hbase").display())])
                .arg(format!("org.apache.hadoop.hbase.{class}"))
                .args(arguments)
                .current_dir(dir.path());
            Daemon::start(&mut java, &dir.path().join(format!("{class}.log")))
        };
        let mut zookeeper = start("zookeeper.HQuorumPeer", &[])?;
        zookeeper.wait_for_port(zookeeper_port)?;
        let mut master = start("master.HMaster", &["start"])?;
        let mut region_server = start("regionserver.HRegionServer", &["start"])?;
        region_server.wait_for_port(region_server_port)?;
        master.wait_for("the master", |daemon| Ok(daemon.output().contains("completed initialization")))?;
        Ok(Self {
            master_url: format!("http://127.0.0.1:{master_port}"),
            region_server_url: format!("http://127.0.0.1:{region_server_port}"),
            _daemons: [region_server, master, zookeeper],
            dir,
        })
    }

    /// The value for `HBASE_CONF_DIR`.
    pub fn conf_dir(&self) -> PathBuf {
        self.dir.path().join("conf")
    }
}
