//! Finds the ResourceManagers whose applications are recorded or checked.

use archive::{Location, layout};
use url::Url;

use super::{daemons, yarn_site};
use crate::config::DaemonsConfig;
use crate::error::Error;
use crate::node::NodeConfig;
use crate::state::YarnTarget;

/// The name of a ResourceManager among the daemons that are scraped.
pub const APP: &str = "resourcemanager";

/// The ResourceManager that the user has named, or else the one that may be running on this node.
pub fn find_own(node: &NodeConfig, config: &DaemonsConfig) -> Result<Option<YarnTarget>, Error> {
    let daemons = daemons::find(node, config);
    let Some(daemon) = daemons.iter().find(|daemon| daemon.app() == APP) else { return Ok(None) };
    let mut url = daemon.url().clone();
    url.set_path("/");
    url.set_query(None);
    url.set_fragment(None);
    Ok(Some(target(node, url, daemon.is_named(), &node.cluster_folder()?)))
}

/// Adds each ResourceManager of `yarn-site.xml`, which may be on another host, to the `known` ones. The function
/// `cluster_folder` is called only if there is one to add, since a node without YARN need not know its cluster.
pub fn add_configured(
    known: &mut Vec<YarnTarget>,
    node: &NodeConfig,
    cluster_folder: &dyn Fn() -> Result<Location, Error>,
) -> Result<(), Error> {
    for url in yarn_site::resourcemanager_urls() {
        if known.iter().all(|known| known.resourcemanager != url) {
            known.push(target(node, url, false, &cluster_folder()?));
        }
    }
    Ok(())
}

fn target(node: &NodeConfig, resourcemanager: Url, is_named: bool, cluster: &Location) -> YarnTarget {
    let identity = &node.identity;
    let user = identity.yarn_user.clone().or_else(|| identity.hdfs_user.clone());
    YarnTarget { resourcemanager, is_named, user, destination: cluster.join(layout::YARN_APPLICATIONS) }
}
