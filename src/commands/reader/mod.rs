//! Chooses who reads the archive for a command: the server of `--server`, this machine's server, or this process.

mod extent;
mod remote;
mod runs;

use anyhow::Context;
use archive::Location;
use control::ServerState;
use control::data_dir::{has_unflushed_points, is_running};
pub use extent::Extent;
use monitor::is_loopback;
pub use remote::Remote;
pub use runs::{NamedRuns, path_of};
use service::CommandConfig;
use service::auth::Token;
use url::Url;

use super::clusters::check_history_path;
use super::token::{TOKEN_FILE, token_from_environment};
use crate::settings::{Common, TOKEN_VARIABLE};
use crate::terminal::remark;

pub enum Reader {
    Remote(Box<Remote>),
    Local(Box<CommandConfig>),
}

impl Reader {
    /// The archive and the cluster default to those of this machine's server, so its flags need not be repeated.
    pub fn choose(common: &Common, server_url: Option<&Url>, extent: Extent) -> anyhow::Result<Self> {
        let remote = |url, token, cluster| anyhow::Ok(Self::Remote(Remote::new(url, token, cluster)?.into()));
        if let Some(url) = server_url.filter(|_| !extent.needs_own_process) {
            return remote(url.clone(), token_for(common, url)?, common.cluster.clone());
        }
        let data_dir = common.data_dir().ok();
        let own_dir = data_dir.as_deref().filter(|_| !extent.needs_own_process);
        let server = own_dir.map(ServerState::load).transpose()?.flatten();
        let server = server.filter(|server| common.archive.as_ref().is_none_or(|archive| *archive == server.archive));
        let Some((data_dir, server)) = data_dir.zip(server) else {
            let named = common.cluster().ok().map(|(name, _)| name);
            return Self::local(common, common.archive_or_default()?, named, extent);
        };
        if let Some(other) = common.cluster.clone().filter(|cluster| *cluster != server.cluster && !extent.all_clusters)
        {
            // Any directories of event logs are those of the server, and so of another cluster.
            return Self::local(common, server.archive, Some(other), Extent::default());
        }
        if is_running(&data_dir) {
            return remote(format!("http://{}", server.control_address).parse()?, server.control_token, None);
        }
        if has_unflushed_points(&data_dir)? {
            remark(&format!("notice: points that wait in {} are missing until its server runs", data_dir.display()));
        }
        Self::local(common, server.archive, Some(server.cluster), extent)
    }

    fn local(common: &Common, archive: Location, cluster: Option<String>, extent: Extent) -> anyhow::Result<Self> {
        extent.history_dirs.iter().try_for_each(check_history_path)?;
        Ok(Self::Local(Box::new(CommandConfig {
            access: common.access()?,
            archive,
            reads_archive: common.archive.is_some() || !extent.needs_own_process,
            history_dirs: extent.history_dirs,
            cluster,
            all_clusters: extent.all_clusters,
            data_dir: common.data_dir().ok(),
            time_limit: None,
            memory_limit: None,
        })))
    }
}

/// The token in the environment, or else that of this data directory. The latter is never sent to another machine.
fn token_for(common: &Common, url: &Url) -> anyhow::Result<String> {
    let file = common.data_dir().ok().map(|dir| dir.join(TOKEN_FILE)).filter(|file| is_loopback(url) && file.exists());
    let token = match token_from_environment()? {
        None => file.map(|file| Token::from_file(&file)).transpose()?,
        chosen => chosen,
    };
    Ok(token.with_context(|| format!("{url} needs a token; put it in {TOKEN_VARIABLE}"))?.reveal().to_owned())
}
