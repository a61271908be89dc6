//! Opening a cluster's metrics with nothing but read access to its archive.

use anyhow::bail;
use archive::Location;
use chrono::DateTime;
use store::Store;

use crate::commands::server::TABLES;
use crate::settings::Common;

/// The cluster's name and its metrics. Reading mixes nothing, so an archive's only cluster need not be named.
pub async fn open(common: &Common) -> anyhow::Result<(String, Store)> {
    open_in(common, &common.archive_or_default()?, common.cluster().ok().map(|(name, _)| name)).await
}

pub async fn open_in(common: &Common, archive: &Location, cluster: Option<String>) -> anyhow::Result<(String, Store)> {
    let access = common.access()?;
    let tables = |cluster: &str| access.storage(&archive.join(cluster).join(TABLES));
    if let Some(cluster) = cluster.clone()
        && Store::exists_in(&*tables(&cluster)?).await?
    {
        return Ok((cluster.clone(), Store::view(tables(&cluster)?).await?));
    }
    let mut clusters = Vec::new();
    for folder in access.storage(archive)?.folders().await? {
        if Store::exists_in(&*tables(&folder)?).await? {
            clusters.push(folder);
        }
    }
    match (&clusters[..], cluster) {
        ([], _) => bail!("{archive} holds no metrics; give the --archive that a server has recorded to"),
        ([only], None) => Ok((only.clone(), Store::view(tables(only)?).await?)),
        (_, None) => bail!("{archive} holds several clusters; choose one with --cluster: {}", clusters.join(", ")),
        (_, Some(asked)) => bail!("{archive} holds no metrics of the cluster {asked}, but of {}", clusters.join(", ")),
    }
}

pub fn last_upload(time_ms: Option<i64>) -> String {
    match time_ms.and_then(DateTime::from_timestamp_millis) {
        Some(time) => format!("last upload {} UTC", time.format("%Y-%m-%d %H:%M:%S")),
        None => "no point has been uploaded".to_owned(),
    }
}
