//! Which daemons a node scrapes, from the settings and from the configuration of Hadoop, HBase and Hive.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::{Arc, Once};

use hadoop::{Config, ConfigError, Service};
use monitor::jmx::{Target, discover, discover_service, scrape};
use monitor::{Http, Outbox};
use tokio::task::JoinSet;
use url::Url;

use crate::node::{full_name, is_this_host};
use crate::settings::{Agent, Choice, Common};

/// A named app takes the place of those that are found, and "none" switches the finding off.
pub fn find(common: &Common, named: &[Choice<(String, Url)>]) -> Vec<Target> {
    let config = Config::with_yarn().or_else(|error| {
        warn_once(&error);
        Config::from_environment()
    });
    let config = config.unwrap_or_default();
    let mut targets: Vec<Target> =
        named.iter().filter_map(Choice::chosen).map(|(app, url)| Target::named(&app, url, &config)).collect();
    if targets.len() == named.len() {
        let (own_host, is_here) = (full_name(), |host: &str| is_this_host(host, &common.hostname()));
        let mut found = discover(&config, &own_host, is_here);
        for service in Service::ALL {
            // A site file with passwords may be closed to the agent. The default ports are still worth a try.
            if let Some(config) = service.config().inspect_err(warn_once).unwrap_or_else(|_| Some(Config::default())) {
                found.extend(discover_service(service, &config, &own_host, is_here));
            }
        }
        found.retain(|found| targets.iter().all(|target| target.app() != found.app()));
        targets.extend(found);
    }
    targets
}

fn warn_once(error: &ConfigError) {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| tracing::warn!("some daemons may not be found: {error}"));
}

/// Scrapes each daemon from the moment that the configuration shows it, for ever.
pub async fn scrape_all(
    common: Common,
    agent: Agent,
    outbox: Arc<Outbox>,
    mut http: Option<Http>,
) -> anyhow::Result<Infallible> {
    let (mut scrapers, mut titles) = (JoinSet::new(), HashSet::new());
    loop {
        let mut found = tokio::task::block_in_place(|| find(&common, &agent.jmx));
        found.retain(|daemon| !titles.contains(&daemon.title()));
        for daemon in found {
            // It needs the system's certificates, which `up` on a bare machine can do without.
            let client = http.take().map_or_else(|| anyhow::Ok(Http::new(common.access()?.hadoop_identity)?), Ok)?;
            let (http, outbox, interval) = (http.insert(client).clone(), outbox.clone(), agent.sample_interval);
            titles.insert(daemon.title());
            scrapers.spawn(async move { scrape(daemon, http, interval, &outbox).await });
        }
        tokio::time::sleep(agent.looking_interval()).await;
    }
}
