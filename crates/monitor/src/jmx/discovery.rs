//! Where the configuration says that a daemon of this host would listen.

use hadoop::{Config, Service};
use reqwest::Url;
use series::Name;

use super::beans::{MASTER, REGION_SERVER};

/// A daemon to scrape.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub(super) app: Name,
    /// Which of HBase's daemons it is, where the configuration tells.
    pub(super) process: Option<&'static str>,
    /// Of its `/jmx`.
    pub(super) url: Url,
    /// The user gave it, so it is a fault if nothing listens there.
    pub(super) is_named: bool,
    /// Its RPC ports other than the clients', each with its role.
    pub(super) side_ports: Vec<(String, &'static str)>,
}

/// A daemon of HDFS, YARN or MapReduce.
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

struct Address {
    key: &'static str,
    /// Hadoop 3's, and then Hadoop 2's if that differs. The configuration does not tell the version.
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

/// The page of a daemon whose host and port are separate settings.
struct Page {
    service: Service,
    app: &'static str,
    process: Option<&'static str>,
    host_key: &'static str,
    port_key: &'static str,
    default_port: &'static str,
    https_key: &'static str,
}

const PAGES: [Page; 3] = [
    Page {
        service: Service::HBase,
        app: "hbase",
        process: Some(MASTER),
        host_key: "hbase.master.info.bindAddress",
        port_key: "hbase.master.info.port",
        default_port: "16010",
        https_key: "hbase.ssl.enabled",
    },
    Page {
        service: Service::HBase,
        app: "hbase",
        process: Some(REGION_SERVER),
        host_key: "hbase.regionserver.info.bindAddress",
        port_key: "hbase.regionserver.info.port",
        default_port: "16030",
        https_key: "hbase.ssl.enabled",
    },
    Page {
        service: Service::Hive,
        app: "hiveserver2",
        process: None,
        host_key: "hive.server2.webui.host",
        port_key: "hive.server2.webui.port",
        default_port: "10002",
        https_key: "hive.server2.webui.use.ssl",
    },
];

/// The app, the key of an address, its default port, and its role. A NameNode's roles are named as in AMS.
const SIDE_PORTS: [(&str, &str, &str, &str); 7] = [
    ("namenode", "dfs.namenode.servicerpc-address", "", "datanode"),
    ("namenode", "dfs.namenode.lifeline.rpc-address", "", "healthcheck"),
    ("resourcemanager", "yarn.resourcemanager.scheduler.address", "8030", "scheduler"),
    ("resourcemanager", "yarn.resourcemanager.resource-tracker.address", "8031", "tracker"),
    ("resourcemanager", "yarn.resourcemanager.admin.address", "8033", "admin"),
    ("nodemanager", "yarn.nodemanager.localizer.address", "8040", "localizer"),
    ("jobhistoryserver", "mapreduce.jobhistory.admin.address", "10033", "admin"),
];

impl Target {
    /// A daemon that the user names. `url` is that of its page or of its `/jmx`.
    pub fn named(app: &str, mut url: Url, config: &Config) -> Self {
        let path = url.path().trim_end_matches('/');
        url.set_path(&format!("{}/jmx", path.strip_suffix("/jmx").unwrap_or(path)));
        let own = SIDE_PORTS.iter().filter(|(owner, ..)| *owner == app);
        let side_ports = own.flat_map(|(_, key, default, role)| {
            let ports: Vec<&str> =
                config.variants(key).filter_map(|address| Some(address.rsplit_once(':')?.1)).collect();
            (if ports.is_empty() { vec![*default] } else { ports }).into_iter().map(|port| (port.to_owned(), *role))
        });
        Self { app: app.into(), process: None, url, is_named: true, side_ports: side_ports.collect() }
    }

    /// Whether the user gave it.
    pub fn is_named(&self) -> bool {
        self.is_named
    }

    /// That of its `/jmx`.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The app that its metrics are kept under.
    pub fn app(&self) -> &str {
        &self.app
    }

    /// Its app, and what tells it from another daemon of that app.
    pub fn title(&self) -> String {
        self.process.map_or_else(|| self.app.to_string(), |process| format!("{} {}", self.app, process.to_lowercase()))
    }
}

/// The daemons of HDFS, YARN and MapReduce that may run on this host, whose name is `own_host`.
/// One whose default port depends on Hadoop's version is listed with each port.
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
        targets
            .extend(urls.into_iter().map(|url| Target { is_named: false, ..Target::named(daemon.app, url, config) }));
    }
    targets
}

impl Daemon {
    /// The hosts on which it runs if its page's address is not set.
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

/// As [`discover`], for the daemons of `service`, whose settings `config` holds.
pub fn discover_service(
    service: Service,
    config: &Config,
    own_host: &str,
    is_here: impl Fn(&str) -> bool,
) -> Vec<Target> {
    let setting = |key| config.get(key).ok().flatten();
    let find = |page: &Page| {
        let host = setting(page.host_key).unwrap_or("0.0.0.0");
        let host =
            if host.contains(':') && !host.starts_with(['[', '$']) { format!("[{host}]") } else { host.to_owned() };
        let address = format!("{host}:{}", setting(page.port_key).unwrap_or(page.default_port));
        let url = local_url(&address, is_set_to(config, page.https_key, "true"), config, own_host, &is_here)?;
        Some(Target { is_named: false, process: page.process, ..Target::named(page.app, url, config) })
    };
    PAGES.iter().filter(|page| page.service == service).filter_map(find).collect()
}

/// `None` if `address` is another host's, or has no fixed port: 0 is any, and -1 is none.
fn local_url(
    address: &str,
    is_https: bool,
    config: &Config,
    own_host: &str,
    is_here: impl Fn(&str) -> bool,
) -> Option<Url> {
    // A certificate and a ticket name the host.
    let needs_name = is_https || is_set_to(config, "hadoop.security.authentication", "kerberos");
    let (host, port) = address.rsplit_once(':').filter(|(_, port)| *port != "0")?;
    // A variable that is left stands for a default, which is any address.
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
