//! Finds the runs that a command line names, each by its id or by the path of its log.

use std::path::Path;

use anyhow::{anyhow, bail, ensure};
use archive::Location;
use service::CommandConfig;
use service::export::Export;

use super::{Extent, Reader};
use crate::settings::{self, Cli, Common, RunSource};

pub struct NamedRuns {
    /// It reads all clusters, and the paths that were named.
    pub reader: Reader,
    pub ids: Vec<String>,
    /// The cluster that the command line names.
    pub cluster: Option<String>,
}

impl NamedRuns {
    pub async fn find(cli: &Cli, source: &RunSource, words: &[&String]) -> anyhow::Result<Self> {
        let mut extent = Extent::of(cli, &source.history, source.server.is_some(), false)?;
        for place in source.history.iter().filter(|place| matches!(place, Location::Local(_))) {
            // Read as a mere zip of logs, it would lose its baseline.
            let export = Export::at(&cli.common.access()?, place).await?;
            ensure!(
                export.is_none(),
                "{place} is an export; give it to `howdah explain` or `howdah open` as their argument"
            );
        }
        let mut ids = Vec::new();
        for word in words {
            let Some(path) = path_of(cli, source, word)? else {
                ids.push(word.trim().to_owned());
                continue;
            };
            ids.push(id_at(&cli.common, &path).await?);
            extent.history_dirs.push(path);
            extent.needs_own_process = true;
        }
        // A cluster that a settings file names is that of the machine, and the run may be of any.
        let cluster = cli.common.cluster.clone().filter(|_| !cli.is_configured("cluster"));
        let reader = Reader::choose(&cli.common, source.server.as_ref(), Extent { all_clusters: true, ..extent })?;
        Ok(Self { reader, ids, cluster })
    }
}

/// Returns the place that `word` names, unless it is an id.
pub fn path_of(cli: &Cli, source: &RunSource, word: &str) -> anyhow::Result<Option<Location>> {
    let has_typed_server = source.server.is_some() && !cli.is_configured("server");
    // Spark names a log by its application's id, so for a server such a word is the id.
    if !word.contains('/') && (has_typed_server || !Path::new(word).exists()) {
        return Ok(None);
    }
    ensure!(!has_typed_server, "a server cannot read {word}; give the application's id, or drop --server");
    settings::event_logs(word).map(Some).map_err(|cause| anyhow!("cannot use APP: {cause}"))
}

/// The id of the only application that has its log at `path`.
async fn id_at(common: &Common, path: &Location) -> anyhow::Result<String> {
    if let Location::Local(local) = path {
        local.metadata().map_err(|cause| archive::Error::io(format_args!("open {path}"), &cause))?;
    }
    let config = CommandConfig {
        access: common.access()?,
        archive: path.clone(),
        reads_archive: false,
        history_dirs: vec![path.clone()],
        cluster: None,
        all_clusters: true,
        data_dir: None,
        time_limit: None,
        memory_limit: None,
    };
    let service = config.open().await?;
    let listing = service.applications(None).await;
    match listing.len() {
        0 => Err(service.first_look().await.err().map_or_else(|| anyhow!("{path} has changed; try again"), Into::into)),
        1 => Ok(listing.key(0).1.to_owned()),
        count => bail!(
            "{path} has {count} applications; for the newest, run: howdah explain {} --history {path}",
            listing.key(0).1
        ),
    }
}
