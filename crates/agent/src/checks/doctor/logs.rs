//! Checks that each source of logs that this node would ship can be read.

use archive::ErrorKind;
use clock::Clock;

use super::failure::Failure;
use crate::checks::checklist::Checklist;
use crate::config::AgentConfig;
use crate::discovery::logs;
use crate::discovery::source::Source;
use crate::error::Error;
use crate::node::NodeConfig;

pub async fn check(list: &mut Checklist, config: &AgentConfig, clock: &Clock) -> Result<(), Error> {
    let node = &config.node;
    let found = logs::find(node, &config.sources)?;
    for problem in &found.problems {
        list.fail(&format!("logs: {problem}"));
    }
    for source in &found.sources {
        if source.is_shipped_here(config)? {
            list.record("logs", check_source(node, source, clock).await);
        } else {
            list.note(&format!("logs: {} is shipped by another node; run doctor there", source.origin));
        }
    }
    for directory in &found.external {
        let location = &directory.location;
        let listed = node.access(clock)?.storage(location)?.folders().await;
        list.record("logs", listed.map(|_| format!("{location} outlives the cluster, and is read in place")));
    }
    Ok(())
}

async fn check_source(node: &NodeConfig, source: &Source, clock: &Clock) -> Result<String, Failure> {
    let origin = &source.origin;
    if !source.is_discovered
        && let Some(pattern) = origin.rootless_patterns().first()
    {
        return Err(Failure::MissingPatternRoot((*pattern).clone()));
    }
    match shipper::try_reading(&source.route(&node.cluster_folder()?), &node.access(clock)?).await {
        Ok(Some(path)) => Ok(format!("{origin}: read {path}")),
        Ok(None) => Ok(format!("{origin} has no bytes to read yet")),
        Err(error) if error.kind != ErrorKind::NotFound => Err(error.into()),
        Err(_) if source.is_discovered || !source.has_shared_destination() => Ok(format!("{origin} has no files yet")),
        Err(_) => Err(Failure::MissingSource(origin.to_string())),
    }
}
