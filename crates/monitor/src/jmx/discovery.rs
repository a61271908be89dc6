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

struct Daemon {
    app: &'static str,
    /// The keys of its address, and their default ports, for HTTP and for HTTPS.
    addresses: [(&'static str, u16); 2],
}

const DAEMONS: [Daemon; 5] = [
    Daemon { app: "namenode", addresses: [("dfs.namenode.http-address", 9870), ("dfs.namenode.https-address", 9871)] },
    Daemon { app: "datanode", addresses: [("dfs.datanode.http.address", 9864), ("dfs.datanode.https.address", 9865)] },
    Daemon {
        app: "journalnode",
        addresses: [("dfs.journalnode.http-address", 8480), ("dfs.journalnode.https-address", 8481)],
    },
    Daemon {
        app: "resourcemanager",
        addresses: [("yarn.resourcemanager.webapp.address", 8088), ("yarn.resourcemanager.webapp.https.address", 8090)],
    },
    Daemon {
        app: "nodemanager",
        addresses: [("yarn.nodemanager.webapp.address", 8042), ("yarn.nodemanager.webapp.https.address", 8044)],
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
const SIDE_PORTS: [(&str, &str, &str, &str); 6] = [
    ("namenode", "dfs.namenode.servicerpc-address", "", "datanode"),
    ("namenode", "dfs.namenode.lifeline.rpc-address", "", "healthcheck"),
    ("resourcemanager", "yarn.resourcemanager.scheduler.address", "8030", "scheduler"),
    ("resourcemanager", "yarn.resourcemanager.resource-tracker.address", "8031", "tracker"),
    ("resourcemanager", "yarn.resourcemanager.admin.address", "8033", "admin"),
    ("nodemanager", "yarn.nodemanager.localizer.address", "8040", "localizer"),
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

/// The daemons of HDFS and YARN that may run on this host, whose name is `own_host`.
pub fn discover(config: &Config, own_host: &str, is_here: impl Fn(&str) -> bool) -> Vec<Target> {
    let find = |Daemon { app, addresses }: &Daemon| {
        let is_yarn = addresses[0].0.starts_with("yarn.");
        let is_https = is_set_to(config, if is_yarn { "yarn.http.policy" } else { "dfs.http.policy" }, "HTTPS_ONLY");
        let (key, default_port) = addresses[usize::from(is_https)];
        let mut candidates: Vec<String> = config.variants(key).map(str::to_owned).collect();
        if candidates.is_empty() && is_in_use(app, is_yarn, config) {
            let hosts: Vec<&str> = config.variants(&format!("yarn.{app}.hostname")).collect();
            let hosts = if hosts.is_empty() { vec!["0.0.0.0"] } else { hosts };
            candidates.extend(hosts.iter().map(|host| format!("{host}:{default_port}")));
        }
        let url = candidates.iter().find_map(|address| local_url(address, is_https, config, own_host, &is_here))?;
        Some(Target { is_named: false, ..Target::named(app, url, config) })
    };
    DAEMONS.iter().filter_map(find).collect()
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

/// No default port is tried for a service that the cluster does not have.
fn is_in_use(app: &str, is_yarn: bool, config: &Config) -> bool {
    match app {
        "journalnode" => config.variants("dfs.namenode.shared.edits.dir").any(|dir| dir.starts_with("qjournal:")),
        _ => config.variants(if is_yarn { "yarn" } else { "dfs" }).next().is_some(),
    }
}
