//! Finds the daemons that a node scrapes, from the user's settings and the site files of Hadoop, HBase and Hive.

use std::collections::BTreeSet;

use hadoop::{Config, ConfigError, Service};
use monitor::jmx::{Target, discover, discover_service};
use parking_lot::Mutex;

use crate::config::DaemonsConfig;
use crate::host::{full_host_name, is_this_host};
use crate::node::NodeConfig;

/// Remembers the site files as they were when they could last be read. A file that is being rewritten, or that has a
/// typing mistake, does not stop the daemons, so it must not stop their scraping either.
#[derive(Default)]
pub struct DaemonFinder {
    hadoop: Config,
    /// Whether all of Hadoop's files have ever been read together.
    is_hadoop_complete: bool,
    /// In the order of [`Service::ALL`], with `None` for a service that this machine does not have.
    services: [Option<Config>; Service::ALL.len()],
}

/// The daemons that may be running on this node now.
pub fn find(node: &NodeConfig, config: &DaemonsConfig) -> Vec<Target> {
    DaemonFinder::default().find(node, config)
}

impl DaemonFinder {
    /// Reads the site files again. A daemon that the user has named replaces those of its app that are discovered.
    pub fn find(&mut self, node: &NodeConfig, config: &DaemonsConfig) -> Vec<Target> {
        let hadoop = self.read_hadoop();
        let mut targets: Vec<Target> =
            config.named.iter().map(|(app, url)| Target::named(app, url.clone(), hadoop)).collect();
        if config.skips_discovery {
            return targets;
        }
        let own_host = full_host_name();
        let is_here = |host: &str| is_this_host(host, &node.hostname());
        let mut discovered = discover(hadoop, &own_host, is_here);
        for (service, site) in self.read_services() {
            discovered.extend(discover_service(service, site, &own_host, is_here));
        }
        discovered.retain(|daemon| targets.iter().all(|named| named.app() != daemon.app()));
        targets.extend(discovered);
        targets
    }

    fn read_hadoop(&mut self) -> &Config {
        match Config::with_mapreduce() {
            Ok(config) => {
                self.hadoop = config;
                self.is_hadoop_complete = true;
            }
            Err(error) => {
                warn_once(&error);
                // With no complete older copy to go by, the files that can be read are better than none.
                if !self.is_hadoop_complete {
                    self.hadoop = Config::with_yarn().or_else(|_| Config::from_environment()).unwrap_or_default();
                }
            }
        }
        &self.hadoop
    }

    fn read_services(&mut self) -> impl Iterator<Item = (Service, &Config)> {
        Service::ALL.into_iter().zip(&mut self.services).filter_map(|(service, kept)| {
            match service.config() {
                Ok(config) => *kept = config,
                Err(error) => {
                    warn_once(&error);
                    // A site file with passwords may be closed to the agent. The default ports are still worth a try.
                    kept.get_or_insert_default();
                }
            }
            Some((service, kept.as_ref()?))
        })
    }
}

/// Logs each distinct error once in the life of the process, although the files are read every half minute.
fn warn_once(error: &ConfigError) {
    static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if LOGGED.lock().insert(error.to_string()) {
        tracing::warn!("some daemons may not be found: {error}");
    }
}
