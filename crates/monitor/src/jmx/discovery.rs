//! Where Hadoop's configuration says that a daemon of this host would listen.

use hadoop::Config;
use reqwest::Url;
use series::Name;

/// A daemon to scrape.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub(super) app: Name,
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
        Self { app: app.into(), url, is_named: true, side_ports: side_ports.collect() }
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
}

/// The daemons that may run on this host, whose name is `own_host`.
pub fn discover(config: &Config, own_host: &str, is_here: impl Fn(&str) -> bool) -> Vec<Target> {
    let is_set_to = |key, value: &str| config.variants(key).any(|set| set.eq_ignore_ascii_case(value));
    let find = |Daemon { app, addresses }: &Daemon| {
        let is_yarn = addresses[0].0.starts_with("yarn.");
        let is_https = is_set_to(if is_yarn { "yarn.http.policy" } else { "dfs.http.policy" }, "HTTPS_ONLY");
        let (key, default_port) = addresses[usize::from(is_https)];
        let mut candidates: Vec<String> = config.variants(key).map(str::to_owned).collect();
        if candidates.is_empty() && is_in_use(app, is_yarn, config) {
            let hosts: Vec<&str> = config.variants(&format!("yarn.{app}.hostname")).collect();
            let hosts = if hosts.is_empty() { vec!["0.0.0.0"] } else { hosts };
            candidates.extend(hosts.iter().map(|host| format!("{host}:{default_port}")));
        }
        // A certificate and a ticket name the host.
        let needs_name = is_https || is_set_to("hadoop.security.authentication", "kerberos");
        let url = candidates.iter().find_map(|address| {
            let (host, port) = address.rsplit_once(':').filter(|(_, port)| *port != "0")?;
            // A variable that is left stands for a default, which is any address.
            let host = match host == "0.0.0.0" || host == "[::]" || host.starts_with("${") {
                true if needs_name => own_host,
                true => "localhost",
                false => is_here(host).then_some(host)?,
            };
            format!("{}://{host}:{port}", if is_https { "https" } else { "http" }).parse().ok()
        })?;
        Some(Target { is_named: false, ..Target::named(app, url, config) })
    };
    DAEMONS.iter().filter_map(find).collect()
}

/// No default port is tried for a service that the cluster does not have.
fn is_in_use(app: &str, is_yarn: bool, config: &Config) -> bool {
    match app {
        "journalnode" => config.variants("dfs.namenode.shared.edits.dir").any(|dir| dir.starts_with("qjournal:")),
        _ => config.variants(if is_yarn { "yarn" } else { "dfs" }).next().is_some(),
    }
}
