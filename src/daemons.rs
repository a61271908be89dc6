//! Which daemons a node scrapes, from the settings and from the configuration of Hadoop, HBase and Hive.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};

use hadoop::{Config, ConfigError, Service};
use monitor::jmx::{Target, discover, discover_service, scrape};
use monitor::{Http, Outbox};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{AbortHandle, JoinSet};
use url::Url;

use crate::node::{full_name, is_this_host};
use crate::settings::{Agent, Choice, Common};

/// The site files as they were when they could last be read. A file that is being rewritten, or that has a typing
/// mistake, does not stop the daemons, so it must not stop their scraping either.
#[derive(Default)]
struct SiteFiles {
    hadoop: Config,
    /// Whether all of Hadoop's files have ever been read together.
    is_hadoop_whole: bool,
    /// In the order of [`Service::ALL`]. `None` for a service that this machine does not have.
    services: [Option<Config>; Service::ALL.len()],
}

/// The daemons that may run on this node now.
pub fn find(common: &Common, named: &[Choice<(String, Url)>]) -> Vec<Target> {
    SiteFiles::default().find(common, named)
}

/// Scrapes the daemons that the configuration shows, for ever. It reads the configuration again every
/// [`Agent::looking_interval`], and at once on a reload.
pub async fn scrape_all(
    common: Common,
    agent: Agent,
    outbox: Arc<Outbox>,
    mut http: Option<Http>,
) -> anyhow::Result<Infallible> {
    let mut reloads = signal(SignalKind::hangup())?;
    let mut site_files = SiteFiles::default();
    let mut tasks = JoinSet::new();
    let mut scrapers: Vec<(Target, AbortHandle)> = Vec::new();
    loop {
        let found = tokio::task::block_in_place(|| site_files.find(&common, &agent.jmx));
        for (daemon, task) in scrapers.extract_if(.., |(daemon, _)| !found.contains(daemon)) {
            task.abort();
            if found.iter().all(|new| new.url() != daemon.url()) {
                tracing::info!("the configuration no longer has {} at {}", daemon.title(), daemon.url());
            }
        }
        // A task that was ended stays in the set until it is joined.
        while tasks.try_join_next().is_some() {}

        for daemon in found {
            if scrapers.iter().any(|(scraped, _)| *scraped == daemon) {
                continue;
            }
            // A client loads the system's certificates, so `up` makes none until there is a daemon.
            let client = match &http {
                Some(client) => client.clone(),
                None => http.insert(Http::new(common.access()?.hadoop_identity)?).clone(),
            };
            let target = daemon.clone();
            let outbox = outbox.clone();
            let interval = agent.sample_interval;
            scrapers.push((daemon, tasks.spawn(async move { scrape(target, client, interval, &outbox).await })));
        }
        tokio::select! {
            () = tokio::time::sleep(agent.looking_interval()) => {}
            _ = reloads.recv() => {}
        }
    }
}

impl SiteFiles {
    /// A named app takes the place of those that are found, and "none" switches the finding off.
    fn find(&mut self, common: &Common, named: &[Choice<(String, Url)>]) -> Vec<Target> {
        let config = self.read_hadoop();
        let mut targets: Vec<Target> =
            named.iter().filter_map(Choice::chosen).map(|(app, url)| Target::named(&app, url, config)).collect();
        if targets.len() < named.len() {
            return targets;
        }
        let own_host = full_name();
        let is_here = |host: &str| is_this_host(host, &common.hostname());
        let mut found = discover(config, &own_host, is_here);
        for (service, config) in self.read_services() {
            found.extend(discover_service(service, config, &own_host, is_here));
        }
        found.retain(|found| targets.iter().all(|target| target.app() != found.app()));
        targets.extend(found);
        targets
    }

    fn read_hadoop(&mut self) -> &Config {
        match Config::with_mapreduce() {
            Ok(config) => {
                self.hadoop = config;
                self.is_hadoop_whole = true;
            }
            Err(error) => {
                warn_once(&error);
                // With nothing older to go by, the files that can be read are better than none.
                if !self.is_hadoop_whole {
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

fn warn_once(error: &ConfigError) {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if TOLD.lock().unwrap_or_else(PoisonError::into_inner).insert(error.to_string()) {
        tracing::warn!("some daemons may not be found: {error}");
    }
}
