//! Opening a cluster's metric tables for writing.

use archive::{Access, Location};
use series::RetentionWish;
use store::{Budget, DataDir, Store};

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
    retention: RetentionWish,
    budget: Budget,
) -> anyhow::Result<Store> {
    Ok(Store::open(lock, access.storage(tables)?, retention, access.kms_key.clone(), budget).await?)
}
