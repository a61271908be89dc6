//! Finds in the site files the addresses at which daemons may listen on this host.
//!
//! Every host has the configuration of the whole cluster, so a daemon that is found here need not be running.

use hadoop::{Config, Service};
use reqwest::Url;

use super::target::{MASTER, REGION_SERVER, Target};

/// The settings that locate a daemon of HDFS, YARN or MapReduce.
struct Daemon {
    app: &'static str,
    /// The setting that may be `HTTPS_ONLY`.
    policy_key: &'static str,
    http: Address,
    https: Address,
    /// The setting that gives the host where no address is set.
    host_key: Option<&'static str>,
    /// Whether the cluster has this daemon. No default port is tried for one that it does not have.
    is_in_use: fn(&Config) -> bool,
}

/// The setting that holds a daemon's `host:port` for one scheme.
struct Address {
    key: &'static str,
    /// The default of Hadoop 3, and then that of Hadoop 2 if it differs. The configuration does not tell the version.
    default_ports: &'static [u16],
}

const DAEMONS: [Daemon; 7] = [
    Daemon {
        app: "namenode",
        policy_key: "dfs.http.policy",
        http: Address { key: "dfs.namenode.http-address", default_ports: &[9870, 50070] },
        https: Address { key: "dfs.namenode.https-address", default_ports: &[9871, 50470] },
        host_key: None,
        is_in_use: has_hdfs,
    },
    Daemon {
        app: "datanode",
        policy_key: "dfs.http.policy",
        http: Address { key: "dfs.datanode.http.address", default_ports: &[9864, 50075] },
        https: Address { key: "dfs.datanode.https.address", default_ports: &[9865, 50475] },
        host_key: None,
        is_in_use: has_hdfs,
    },
    Daemon {
        app: "journalnode",
        policy_key: "dfs.http.policy",
        http: Address { key: "dfs.journalnode.http-address", default_ports: &[8480] },
        https: Address { key: "dfs.journalnode.https-address", default_ports: &[8481] },
        host_key: None,
        is_in_use: |config| config.variants("dfs.namenode.shared.edits.dir").any(|dir| dir.starts_with("qjournal:")),
    },
    Daemon {
        app: "resourcemanager",
        policy_key: "yarn.http.policy",
        http: Address { key: "yarn.resourcemanager.webapp.address", default_ports: &[8088] },
        https: Address { key: "yarn.resourcemanager.webapp.https.address", default_ports: &[8090] },
        host_key: Some("yarn.resourcemanager.hostname"),
        is_in_use: has_yarn,
    },
    Daemon {
        app: "nodemanager",
        policy_key: "yarn.http.policy",
        http: Address { key: "yarn.nodemanager.webapp.address", default_ports: &[8042] },
        https: Address { key: "yarn.nodemanager.webapp.https.address", default_ports: &[8044] },
        host_key: Some("yarn.nodemanager.hostname"),
        is_in_use: has_yarn,
    },
    Daemon {
        app: "applicationhistoryserver",
        policy_key: "yarn.http.policy",
        http: Address { key: "yarn.timeline-service.webapp.address", default_ports: &[8188] },
        https: Address { key: "yarn.timeline-service.webapp.https.address", default_ports: &[8190] },
        host_key: Some("yarn.timeline-service.hostname"),
        is_in_use: |config| is_set_to(config, "yarn.timeline-service.enabled", "true"),
    },
    Daemon {
        app: "jobhistoryserver",
        policy_key: "mapreduce.jobhistory.http.policy",
        http: Address { key: "mapreduce.jobhistory.webapp.address", default_ports: &[19888] },
        https: Address { key: "mapreduce.jobhistory.webapp.https.address", default_ports: &[19890] },
        host_key: Some("mapreduce.jobhistory.address"),
        is_in_use: |config| {
            has_keys_below(config, "mapreduce.jobhistory") || is_set_to(config, "mapreduce.framework.name", "yarn")
        },
    },
];

/// The settings that locate a daemon of HBase or Hive, which keep the host and the port apart.
struct ServiceDaemon {
    service: Service,
    app: &'static str,
    process: Option<&'static str>,
    host_key: &'static str,
    port_key: &'static str,
    default_port: &'static str,
    https_key: &'static str,
}

const SERVICE_DAEMONS: [ServiceDaemon; 3] = [
    ServiceDaemon {
        service: Service::HBase,
        app: "hbase",
        process: Some(MASTER),
        host_key: "hbase.master.info.bindAddress",
        port_key: "hbase.master.info.port",
        default_port: "16010",
        https_key: "hbase.ssl.enabled",
    },
    ServiceDaemon {
        service: Service::HBase,
        app: "hbase",
        process: Some(REGION_SERVER),
        host_key: "hbase.regionserver.info.bindAddress",
        port_key: "hbase.regionserver.info.port",
        default_port: "16030",
        https_key: "hbase.ssl.enabled",
    },
    ServiceDaemon {
        service: Service::Hive,
        app: "hiveserver2",
        process: None,
        host_key: "hive.server2.webui.host",
        port_key: "hive.server2.webui.port",
        default_port: "10002",
        https_key: "hive.server2.webui.use.ssl",
    },
];

/// Returns the daemons of HDFS, YARN and MapReduce that may run on this host.
///
/// `own_host` is this host's full name, and `is_here` tells whether a name or an address is one of this host's.
/// A daemon whose default port depends on Hadoop's version is returned once for each port.
pub fn discover(config: &Config, own_host: &str, is_here: impl Fn(&str) -> bool) -> Vec<Target> {
    let mut targets = Vec::new();
    for daemon in &DAEMONS {
        let is_https = is_set_to(config, daemon.policy_key, "HTTPS_ONLY");
        let Address { key, default_ports } = if is_https { &daemon.https } else { &daemon.http };
        let url_of = |address: &str| local_url(address, is_https, config, own_host, &is_here);
        let urls: Vec<Url> = if config.variants(key).next().is_some() {
            config.variants(key).find_map(url_of).into_iter().collect()
        } else if (daemon.is_in_use)(config) {
            let hosts = daemon.hosts(config);
            let url_with = |port| hosts.iter().find_map(|host| url_of(&format!("{host}:{port}")));
            default_ports.iter().filter_map(url_with).collect()
        } else {
            Vec::new()
        };
        targets.extend(urls.into_iter().map(|url| Target::discovered(daemon.app, None, url, config)));
    }
    targets
}

impl Daemon {
    /// Returns the hosts on which the daemon runs if the address of its web page is not set.
    fn hosts<'a>(&self, config: &'a Config) -> Vec<&'a str> {
        // The JobHistory server has no setting for its host alone, so that of its RPC address is taken.
        let without_port = |value: &'a str| match value.rsplit_once(':') {
            Some((host, port)) if port.parse::<u16>().is_ok() => host,
            _ => value,
        };
        let hosts: Vec<&str> = self.host_key.iter().flat_map(|key| config.variants(key)).map(without_port).collect();
        if hosts.is_empty() { vec!["0.0.0.0"] } else { hosts }
    }
}

/// Does what [`discover`] does, for the daemons of `service`, whose settings `config` holds.
pub fn discover_service(
    service: Service,
    config: &Config,
    own_host: &str,
    is_here: impl Fn(&str) -> bool,
) -> Vec<Target> {
    let setting = |key| config.get(key).ok().flatten();
    let find = |daemon: &ServiceDaemon| {
        let host = setting(daemon.host_key).unwrap_or("0.0.0.0");
        let is_bare_ipv6 = host.contains(':') && !host.starts_with(['[', '$']);
        let host = if is_bare_ipv6 { format!("[{host}]") } else { host.to_owned() };
        let address = format!("{host}:{}", setting(daemon.port_key).unwrap_or(daemon.default_port));
        let url = local_url(&address, is_set_to(config, daemon.https_key, "true"), config, own_host, &is_here)?;
        Some(Target::discovered(daemon.app, daemon.process, url, config))
    };
    SERVICE_DAEMONS.iter().filter(|daemon| daemon.service == service).filter_map(find).collect()
}

/// Returns the URL at which this host reaches a daemon that listens at `address`.
///
/// Returns `None` if the address is another host's, or if its port is 0 (any free port) or -1 (no web page).
fn local_url(
    address: &str,
    is_https: bool,
    config: &Config,
    own_host: &str,
    is_here: impl Fn(&str) -> bool,
) -> Option<Url> {
    // A certificate and a Kerberos ticket are for the host's name, so `localhost` would not do.
    let needs_name = is_https || is_set_to(config, "hadoop.security.authentication", "kerberos");
    let (host, port) = address.rsplit_once(':').filter(|(_, port)| *port != "0")?;
    // A variable that was not expanded refers to one of Hadoop's default settings, which listen on all addresses.
    let host = match host == "0.0.0.0" || host == "[::]" || host.starts_with("${") {
        true if needs_name => own_host,
        true => "localhost",
        false => is_here(host).then_some(host)?,
    };
    format!("{}://{host}:{port}", if is_https { "https" } else { "http" }).parse().ok()
}

fn is_set_to(config: &Config, key: &str, value: &str) -> bool {
    config.variants(key).any(|set| set.eq_ignore_ascii_case(value))
}

fn has_keys_below(config: &Config, prefix: &str) -> bool {
    config.variants(prefix).next().is_some()
}

fn has_hdfs(config: &Config) -> bool {
    has_keys_below(config, "dfs")
}

fn has_yarn(config: &Config) -> bool {
    has_keys_below(config, "yarn")
}
