//! `doctor`: tries each thing that an agent with these settings needs, and gives a remedy for each failure.

mod archive;
mod collector;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use hadoop::{Config, Service};
use monitor::Http;
use monitor::jmx::{self, Outcome, Target};
use store::Store;

use super::exit_code;
use super::sampling::DEFAULT_COLLECTOR;
use crate::applications::{self, Applications};
use crate::checklist::Checklist;
use crate::settings::{Agent, Collectors, Common};
use crate::sources::{self, Source};
use crate::state::{ServerState, StateFile};
use crate::terminal::count;

const DAEMON_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run(common: &Common, collectors: &Collectors, agent: &Agent) -> anyhow::Result<ExitCode> {
    let (mut list, host) = (Checklist::default(), common.hostname());
    list.note("configuration", check_configuration());
    let is_configured = list.failed == 0;
    list.note("host name", check_host_name(&host));
    list.note("archive", archive::check(common).await.and_then(|verdict| check_own_server(common).map(|()| verdict)));
    // The sources follow from the configuration, so they would only repeat its fault.
    if is_configured {
        let checked = check_logs(&mut list, common, agent).await;
        checked.unwrap_or_else(|error| list.fail(&format!("logs: {error}")));
    } else {
        list.remark("logs: not looked at, since the configuration cannot be read");
    }

    let (http, mut running_apps) = (Http::new(common.access()?.hadoop_identity)?, Vec::new());
    let mut is_yarn_up = false;
    for daemon in crate::daemons::find(common, &agent.jmx) {
        if let Some(outcome) = check_daemon(&daemon, &http).await.transpose() {
            is_yarn_up |= outcome.is_ok() && daemon.app() == "resourcemanager";
            list.note(&daemon.title(), outcome);
            running_apps.push(daemon.app().to_owned());
        }
    }
    if is_configured {
        let checked = check_yarn(&mut list, common, agent, is_yarn_up).await;
        checked.unwrap_or_else(|error| list.fail(&format!("YARN: {error}")));
    }
    for url in collectors.named().unwrap_or(vec![DEFAULT_COLLECTOR.parse()?]) {
        collector::check(&mut list, &monitor::Inspector::new(url, http.clone()), &host, &running_apps).await;
    }
    Ok(exit_code(list.failed == 0))
}

fn check_configuration() -> anyhow::Result<String> {
    Service::ALL.into_iter().try_for_each(|service| service.config().map(drop))?;
    Ok(match &Config::with_yarn()?.namenodes("")?[..] {
        [] => "no HDFS is the default file system; on a node of a cluster, set HADOOP_CONF_DIR".to_owned(),
        namenodes => format!("HDFS is at {}", namenodes.join(", ")),
    })
}

/// A server keeps the archive that it started with.
fn check_own_server(common: &Common) -> anyhow::Result<()> {
    let (data_dir, (_, named)) = (common.data_dir()?, common.cluster()?);
    let running = ServerState::load(&data_dir)?.filter(|_| common.archive.is_some() && Store::is_running(&data_dir));
    match running.map(|server| server.archive.join(&server.cluster)).filter(|used| *used != named) {
        Some(used) => bail!("the settings name {named}, but this host's server still records to {used}; restart it"),
        None => Ok(()),
    }
}

fn check_host_name(host: &str) -> anyhow::Result<String> {
    ensure!(
        host.split('.').next() != Some("localhost"),
        "every host that is called {host} would share one set of metrics; set the host's name, or give --hostname"
    );
    Ok(host.to_owned())
}

async fn check_logs(list: &mut Checklist, common: &Common, agent: &Agent) -> anyhow::Result<()> {
    let found = sources::find(common, &agent.sources)?;
    found.problems.iter().for_each(|problem| list.fail(&format!("logs: {problem}")));
    for source in &found.sources {
        if source.is_shipped_here(common, &agent.ship_from)? {
            list.note("logs", check_source(common, source).await);
        } else {
            list.remark(&format!("logs: {} is shipped by another node; run doctor there", source.origin));
        }
    }
    for directory in &found.external {
        let location = &directory.location;
        let listed = common.access()?.storage(location)?.folders().await;
        list.note(
            "logs",
            listed.map(|_| format!("{location} outlives the cluster, and is read in place")).map_err(Into::into),
        );
    }
    Ok(())
}

/// Asks YARN as `verify` will. Its ACLs may let howdah read the ResourceManager's metrics, and still hide applications.
async fn check_yarn(list: &mut Checklist, common: &Common, agent: &Agent, is_up_here: bool) -> anyhow::Result<()> {
    let mut candidates = Vec::from_iter(Applications::find(common, &agent.jmx)?.filter(|_| is_up_here));
    Applications::add_configured(&mut candidates, common, || Ok(common.cluster()?.1))?;
    if candidates.is_empty() {
        return Ok(());
    }
    match applications::find_active(&candidates, &common.access()?, &common.data_dir()?).await? {
        Some((_, all)) => list.pass(&format!("YARN: howdah may view its {}", count(all.len(), "application"))),
        None => list.remark("YARN: no ResourceManager is active, and `verify` will need one unless skip-yarn is set"),
    }
    Ok(())
}

async fn check_source(common: &Common, source: &Source) -> anyhow::Result<String> {
    let origin = &source.origin;
    if let Some(pattern) = origin.rootless_patterns().first().filter(|_| !source.is_default) {
        bail!("the directory of {pattern} does not exist; check the path");
    }
    match shipper::read_a_sample(&source.route(&common.cluster()?.1), &common.access()?).await {
        Ok(Some(path)) => Ok(format!("{origin}: read {path}")),
        Ok(None) => Ok(format!("{origin} has no bytes to read yet")),
        Err(error) if error.kind != ::archive::ErrorKind::NotFound => Err(error.into()),
        Err(_) if source.is_default || !source.is_shared() => Ok(format!("{origin} has no files yet")),
        Err(_) => bail!("{origin} does not exist; check the path"),
    }
}

/// `None` if it does not run on this host.
async fn check_daemon(daemon: &Target, http: &Http) -> anyhow::Result<Option<String>> {
    let (url, mut count) = (daemon.url(), 0);
    match jmx::round(daemon, http, DAEMON_TIMEOUT, |figures| count += figures.len()).await {
        Outcome::Scraped => Ok(Some(format!("{count} metrics at {url}"))),
        Outcome::HasSink => Ok(Some("it runs AMS's sink, which sends its metrics".to_owned())),
        Outcome::NotRunning => Ok(None),
        Outcome::Failed(cause) => {
            Err(anyhow!("cannot scrape {url}: {cause}; check the address (--jmx) and the keytab"))
        }
    }
}
