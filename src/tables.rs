//! Opening a cluster's metric tables for writing.

use anyhow::Context;
use archive::{Access, Location};
use incidents::IncidentLog;
use series::RetentionOverride;
use store::{Cluster, DataDir, MemoryLimits, Store};

use crate::settings::Common;

/// Upkeep rewrites files, so a cluster whose tables have a KMS key keeps it where none is given.
pub async fn access_to(common: &Common, tables: &Location) -> anyhow::Result<Access> {
    let access = common.access()?;
    let kept_key = Store::kms_key_of(&*access.storage(tables)?).await?;
    Ok(Access { kms_key: access.kms_key.or(kept_key), ..access })
}

pub async fn open_store(
    lock: DataDir,
    access: &Access,
    tables: &Location,
    retention: RetentionOverride,
    budget: MemoryLimits,
) -> anyhow::Result<Store> {
    // Two writers would overwrite each other's commits in a store that ignores conditions.
    access.storage(tables)?.check_writable().await?;
    let cluster = Cluster {
        folder: access.storage(&cluster_of(tables)?)?,
        tables: access.storage(tables)?,
        incidents: incidents_beside(tables, access)?,
    };
    Ok(Store::open(lock, cluster, retention, access.kms_key.clone(), budget).await?)
}

/// The incidents of the cluster that these tables belong to.
pub fn incidents_beside(tables: &Location, access: &Access) -> anyhow::Result<IncidentLog> {
    Ok(IncidentLog::of_cluster(&cluster_of(tables)?, access)?)
}

/// The folder of the cluster that these tables belong to.
pub fn cluster_of(tables: &Location) -> anyhow::Result<Location> {
    parent(tables).with_context(|| format!("{tables} is not in a cluster's folder"))
}

fn parent(location: &Location) -> Option<Location> {
    let above = |path: &str| Some(path.rsplit_once('/')?.0.to_owned());
    Some(match location {
        Location::Local(path) => Location::Local(path.parent()?.to_owned()),
        Location::S3 { bucket, prefix } => Location::S3 { bucket: bucket.clone(), prefix: above(prefix)? },
        Location::Hdfs { authority, path } => Location::Hdfs { authority: authority.clone(), path: above(path)? },
    })
}
