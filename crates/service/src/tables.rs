//! Opens a cluster's metric tables for writing, in steps, so that a server can check everything before it writes.

use std::sync::Arc;

use archive::{Access, Location, layout};
use control::ArchiveSettings;
use incidents::IncidentLog;
use series::RetentionOverride;
use store::{ClusterStorage, DataDir, MemoryLimits, OpenOptions, Store};

use crate::error::Error;

/// The place of a cluster's metric tables, and the access with which to write them.
pub struct MetricTables {
    access: Access,
    cluster_folder: Location,
}

/// Metric tables whose storage has been shown to accept conditional writes.
pub struct WritableTables(MetricTables);

impl MetricTables {
    /// Finds the tables in a cluster's folder. They need not exist yet.
    ///
    /// Compaction rewrites files, so if `access` has no KMS key, the key that the tables already use is kept.
    pub async fn locate(access: Access, cluster_folder: &Location) -> Result<Self, Error> {
        let stored = ArchiveSettings::load(&*access.storage(&cluster_folder.join(layout::METRICS))?).await?;
        let access = Access { kms_key: access.kms_key.or(stored.kms_key), ..access };
        Ok(Self { access, cluster_folder: cluster_folder.clone() })
    }

    pub fn location(&self) -> Location {
        self.cluster_folder.join(layout::METRICS)
    }

    /// Probes the storage. In an object store that ignores conditions, two writers would overwrite each other's commits.
    pub async fn check_writable(self) -> Result<WritableTables, Error> {
        self.access.storage(&self.location())?.check_writable().await?;
        Ok(WritableTables(self))
    }
}

impl WritableTables {
    /// Opens the store, which creates any missing table and replays the WAL in `data_dir`.
    pub async fn open(
        &self,
        data_dir: DataDir,
        retention: RetentionOverride,
        limits: MemoryLimits,
    ) -> Result<Arc<Store>, Error> {
        let MetricTables { access, cluster_folder } = &self.0;
        let storage = ClusterStorage {
            folder: access.storage(cluster_folder)?,
            tables: access.storage(&self.0.location())?,
            incidents: self.incidents()?,
        };
        let options = OpenOptions { retention, kms_key: access.kms_key.clone(), limits, clock: access.clock.clone() };
        Ok(Arc::new(Store::open_writable(data_dir, storage, options).await?))
    }

    pub(crate) fn access(&self) -> &Access {
        &self.0.access
    }

    pub(crate) fn incidents(&self) -> Result<IncidentLog, Error> {
        Ok(IncidentLog::of_cluster(&self.0.cluster_folder, &self.0.access)?)
    }
}
