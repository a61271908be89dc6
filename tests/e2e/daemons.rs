//! The agent finds and scrapes real daemons, given only their configuration directory.

use std::process::Command;

use anyhow::Result;
use xtask::{Daemon, Hdfs, HdfsOptions, Kdc, Running, Tools, Yarn, free_port, run, wait_for};

use crate::suite::machine;

fn wait_for_value(server: &Running, app: &str, metric: &str, least: f64) -> Result<()> {
    wait_for(&format!("{metric} of {app}"), || Ok(server.points(app, metric)?.iter().any(|(_, value)| *value >= least)))
}

#[test]
fn hdfs_and_yarn_report_under_the_names_of_the_sink_through_an_outage() -> Result<()> {
    let tools = Tools::install()?;
    let [journal_web, journal_rpc] = [free_port()?, free_port()?].map(|port| format!("localhost:{port}"));
    let mut howdah = machine()?;
    let edits = howdah.path("edits").display().to_string();
    let settings = &[
        ("dfs.journalnode.http-address", &*journal_web),
        ("dfs.journalnode.rpc-address", &*journal_rpc),
        ("dfs.journalnode.edits.dir", &*edits),
    ];
    let mut hdfs = Hdfs::start(&tools, &HdfsOptions { settings, ..HdfsOptions::default() })?;
    let _yarn = Yarn::start(&hdfs)?;
    let _journalnode = Daemon::start(
        &mut hdfs.java("org.apache.hadoop.hdfs.qjournal.server.JournalNode"),
        &howdah.path("journal.log"),
    )?;
    howdah.set("HADOOP_CONF_DIR", hdfs.conf_dir());

    let (port, unused_port) = (free_port()?, free_port()?);
    let mut agent = howdah.start(&format!(
        "agent --collector 127.0.0.1:{unused_port},127.0.0.1:{port} --sample-interval 2s --send-interval 2s"
    ))?;
    agent.wait_for("five daemons", |agent| Ok(agent.output().matches("scraping ").count() == 5))?;
    hdfs.kill_datanode();
    agent.wait_for("a notice", |agent| Ok(agent.output().contains("datanode no longer runs")))?;

    let server = howdah.serve(&format!("serve --data collector --listen 127.0.0.1:{port}"))?;
    for (app, metric, least) in [
        ("namenode", "dfs.FSNamesystem.CapacityTotal", 1.0),
        ("namenode", "dfs.namenode.CreateFileOps", 0.0),
        ("namenode", "rpc.rpc.client.ReceivedBytes", 1.0),
        ("namenode", "rpcdetailed.rpcdetailed.client.SendHeartbeatNumOps", 1.0),
        ("namenode", "rpc.RetryCache.NameNodeRetryCache.CacheHit", 0.0),
        ("namenode", "default.StartupProgress.PercentComplete", 0.5),
        ("datanode", "dfs.datanode.HeartbeatsNumOps", 0.0),
        (
            "datanode",
            "FSDatasetState.org.apache.hadoop.hdfs.server.datanode.fsdataset.impl.FsDatasetImpl.Capacity",
            1.0,
        ),
        ("journalnode", "jvm.JvmMetrics.MemHeapUsedM", 1.0),
        ("resourcemanager", "yarn.ClusterMetrics.NumActiveNMs", 1.0),
        ("resourcemanager", "yarn.QueueMetrics.Queue=root.default.AppsRunning", 0.0),
        ("resourcemanager", "yarn.QueueMetrics.Queue=root.batch.AppsRunning", 0.0),
        ("resourcemanager", "rpc.rpc.CallQueueLength", 0.0),
        ("resourcemanager", "rpc.rpc.tracker.ReceivedBytes", 1.0),
        ("resourcemanager", "rpcdetailed.rpcdetailed.NodeHeartbeatNumOps", 1.0),
        ("nodemanager", "yarn.NodeManagerMetrics.AvailableGB", 1.0),
        ("nodemanager", "ugi.UgiMetrics.LoginSuccessNumOps", 0.0),
    ] {
        wait_for_value(&server, app, metric, least)?;
    }
    assert!(agent.stop()?.success());
    let heap = server.points("datanode", "jvm.JvmMetrics.MemHeapUsedM")?;
    assert!(!heap.is_empty() && heap.iter().all(|(_, megabytes)| *megabytes > 0.0), "{heap:?}");
    Ok(())
}

#[test]
fn a_page_under_kerberos_and_a_private_authority_is_scraped_with_the_keytab() -> Result<()> {
    let tools = Tools::install()?;
    let (kdc, mut howdah) = (Kdc::start(&tools)?, machine()?);
    let keytool = |words: &str| {
        run(Command::new("keytool")
            .args(words.split(' '))
            .args(["-keystore", "keys.p12", "-storepass", "secret"])
            .current_dir(howdah.path("")))
    };
    keytool("-genkeypair -keyalg RSA -dname CN=localhost -ext san=dns:localhost")?;
    keytool("-exportcert -rfc -file authority.pem")?;
    let [keys, server_settings] = ["keys.p12", "ssl-server.xml"].map(|name| howdah.path(name).display().to_string());
    let property =
        |(key, value)| format!("<property><name>ssl.server.keystore.{key}</name><value>{value}</value></property>");
    let properties = [("location", &*keys), ("password", "secret"), ("type", "pkcs12")].map(property).concat();
    std::fs::write(&server_settings, format!("<configuration>{properties}</configuration>"))?;

    let [namenode, datanode] = [free_port()?, free_port()?].map(|port| format!("localhost:{port}"));
    let (web_keytab, web_principal) =
        (kdc.add("HTTP/localhost", "1h")?.display().to_string(), format!("HTTP/localhost@{}", Kdc::REALM));
    let settings = &[
        ("dfs.http.policy", "HTTPS_ONLY"),
        ("dfs.namenode.https-address", &*namenode),
        ("dfs.datanode.https.address", &*datanode),
        ("dfs.data.transfer.protection", "authentication"),
        ("hadoop.http.filter.initializers", "org.apache.hadoop.security.AuthenticationFilterInitializer"),
        ("hadoop.http.authentication.type", "kerberos"),
        ("hadoop.http.authentication.signer.secret.provider", "random"),
        ("hadoop.http.authentication.kerberos.principal", &*web_principal),
        ("hadoop.http.authentication.kerberos.keytab", &*web_keytab),
    ];
    let files = &[("ssl-server.xml", &*server_settings)];
    let hdfs = Hdfs::start(&tools, &HdfsOptions { kdc: Some(&kdc), settings, files, ..HdfsOptions::default() })?;
    howdah.set_all([
        ("HADOOP_CONF_DIR", hdfs.conf_dir()),
        ("KRB5_CONFIG", kdc.config()),
        ("SSL_CERT_FILE", howdah.path("authority.pem")),
    ]);
    howdah.set("KRB5CCNAME", howdah.path("no tickets"));

    let up = "up --spark-logs none --yts-logs none --sample-interval 1s --send-interval 1s";
    let mut anonymous = howdah.serve(&format!("{up} --data anonymous"))?;
    anonymous.daemon.wait_for("a warning", |up| Ok(up.output().contains("cannot scrape namenode")))?;
    let server = howdah.serve(&format!("{up} --principal agent --keytab {}", kdc.add("agent", "1h")?.display()))?;
    wait_for_value(&server, "namenode", "dfs.FSNamesystem.CapacityTotal", 1.0)
}
