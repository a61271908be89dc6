//! Which daemons a node scrapes, from the settings and from Hadoop's configuration.

use hadoop::Config;
use monitor::jmx::{Target, discover};
use url::Url;

use crate::node::{full_name, is_this_host};
use crate::settings::{Choice, Common};

/// A named app takes the place of one that is found, and "none" switches the finding off.
pub fn find(common: &Common, named: &[Choice<(String, Url)>]) -> Vec<Target> {
    // The host's metrics and its logs must not depend on YARN's file.
    let config =
        Config::with_yarn().inspect_err(|error| tracing::warn!("no daemons are found: {error}")).unwrap_or_default();
    let mut targets: Vec<Target> =
        named.iter().filter_map(Choice::chosen).map(|(app, url)| Target::named(&app, url, &config)).collect();
    if targets.len() == named.len() {
        let mut found = discover(&config, &full_name(), |host| is_this_host(host, &common.hostname()));
        found.retain(|found| targets.iter().all(|target| target.app() != found.app()));
        targets.extend(found);
    }
    targets
}
