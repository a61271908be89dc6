//! Which daemons a node scrapes, from the settings and from Hadoop's configuration.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::{Arc, Once};

use hadoop::Config;
use monitor::jmx::{Target, discover, scrape};
use monitor::{Http, Outbox};
use tokio::task::JoinSet;
use url::Url;

use crate::node::{full_name, is_this_host};
use crate::settings::{Agent, Choice, Common};

/// A named app takes the place of one that is found, and "none" switches the finding off.
pub fn find(common: &Common, named: &[Choice<(String, Url)>]) -> Vec<Target> {
    static WARNING: Once = Once::new();
    let config = Config::with_yarn().or_else(|error| {
        WARNING.call_once(|| tracing::warn!("some daemons may not be found: {error}"));
        Config::from_environment()
    });
    let config = config.unwrap_or_default();
    let mut targets: Vec<Target> =
        named.iter().filter_map(Choice::chosen).map(|(app, url)| Target::named(&app, url, &config)).collect();
    if targets.len() == named.len() {
        let mut found = discover(&config, &full_name(), |host| is_this_host(host, &common.hostname()));
        found.retain(|found| targets.iter().all(|target| target.app() != found.app()));
        targets.extend(found);
    }
    targets
}

/// Scrapes each daemon from the moment that the configuration shows it, for ever.
pub async fn scrape_all(
    common: Common,
    agent: Agent,
    outbox: Arc<Outbox>,
    mut http: Option<Http>,
) -> anyhow::Result<Infallible> {
    let (mut scrapers, mut apps) = (JoinSet::new(), HashSet::new());
    loop {
        let mut found = tokio::task::block_in_place(|| find(&common, &agent.jmx));
        found.retain(|daemon| !apps.contains(daemon.app()));
        for daemon in found {
            // It needs the system's certificates, which `up` on a bare machine can do without.
            let client = http.take().map_or_else(|| anyhow::Ok(Http::new(common.access()?.hadoop_identity)?), Ok)?;
            let (http, outbox, interval) = (http.insert(client).clone(), outbox.clone(), agent.sample_interval);
            apps.insert(daemon.app().to_owned());
            scrapers.spawn(async move { scrape(daemon, http, interval, &outbox).await });
        }
        tokio::time::sleep(agent.looking_interval()).await;
    }
}
