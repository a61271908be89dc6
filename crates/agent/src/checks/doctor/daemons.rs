//! Checks that the daemons on this host can be scraped, and that YARN shows its applications to howdah.

use std::time::Duration;

use archive::Access;
use hadoop::Http;
use monitor::jmx::{self, Outcome};

use crate::checks::checklist::Checklist;
use crate::config::AgentConfig;
use crate::discovery::{daemons, resourcemanagers};
use crate::error::Error;
use crate::text::count;
use crate::yarn::client::find_active;

const SCRAPE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct RunningDaemons {
    /// The app name of each daemon that runs, whether or not it could be scraped.
    pub apps: Vec<String>,
    /// Whether a ResourceManager among them has answered.
    pub has_resourcemanager: bool,
}

/// Scrapes each daemon once. A daemon that does not run on this host gets no line.
pub async fn check_all(list: &mut Checklist, config: &AgentConfig, http: &Http) -> RunningDaemons {
    let mut running = RunningDaemons::default();
    for daemon in daemons::find(&config.node, &config.daemons) {
        let title = daemon.title();
        let url = daemon.url();
        let mut metrics = 0;
        let outcome = jmx::scrape_once(&daemon, http, SCRAPE_TIMEOUT, |values| metrics += values.len()).await;
        match &outcome {
            Outcome::NotRunning => continue,
            Outcome::Scraped => list.pass(&format!("{title}: {metrics} metrics at {url}")),
            Outcome::HasSink => list.pass(&format!("{title}: it runs AMS's sink, which sends its metrics")),
            Outcome::Failed(cause) => {
                list.fail(&format!("{title}: cannot scrape {url}: {cause}; check the address (--jmx) and the keytab"));
            }
        }
        running.has_resourcemanager |= daemon.app() == resourcemanagers::APP && !matches!(outcome, Outcome::Failed(_));
        running.apps.push(daemon.app().to_owned());
    }
    running
}

/// Asks YARN as `verify` will. Its ACLs may let howdah read the ResourceManager's metrics and still hide applications.
pub async fn check_yarn(
    list: &mut Checklist,
    config: &AgentConfig,
    access: &Access,
    has_own_resourcemanager: bool,
) -> Result<(), Error> {
    let node = &config.node;
    let own = resourcemanagers::find_own(node, &config.daemons)?;
    let mut candidates = Vec::from_iter(own.filter(|_| has_own_resourcemanager));
    resourcemanagers::add_configured(&mut candidates, node, &|| node.cluster_folder())?;
    if candidates.is_empty() {
        return Ok(());
    }
    match find_active(&candidates, access, node.data_dir()?).await? {
        Some((_, all)) => list.pass(&format!("YARN: howdah may view its {}", count(all.len(), "application"))),
        None => list.note("YARN: no ResourceManager is active, and `verify` will need one unless skip-yarn is set"),
    }
    Ok(())
}
