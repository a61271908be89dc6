//! Opening an archive with nothing but read access to it.

use std::sync::Arc;

use anyhow::bail;
use archive::{Access, Location};
use history::{History, Settings};
use incidents::{IncidentLog, Kind};
use store::{MemoryLimits, Store};
use web::TABLES;

use crate::settings::Common;

/// A cluster's folder has at least one of these.
const CONTENTS: [&str; 7] = [TABLES, "sparklogs", "ytslogs", "yarn", "yarnlogs", "logs", "external"];
const HISTORY_DIR: &str = "history";

/// The cluster that is `asked` for, or else all. Reading mixes nothing, so none need be named.
pub async fn clusters(access: &Access, archive: &Location, asked: Option<&str>) -> anyhow::Result<Vec<String>> {
    let is_cluster = async |name: &str| {
        anyhow::Ok(
            access
                .storage(&archive.join(name))?
                .folders()
                .await?
                .iter()
                .any(|folder| CONTENTS.contains(&folder.as_str())),
        )
    };
    if let Some(asked) = asked
        && is_cluster(asked).await?
    {
        return Ok(vec![asked.to_owned()]);
    }
    let mut found = Vec::new();
    for folder in access.storage(archive)?.folders().await? {
        // Two show that it is an archive of several, and each look is a request.
        if found.len() > 1 || is_cluster(&folder).await? {
            found.push(folder);
        }
    }
    match asked {
        Some(asked) if !found.is_empty() => bail!("{archive} holds no cluster {asked}, but {}", found.join(", ")),
        _ => Ok(found),
    }
}

pub fn holds_nothing(archive: &Location) -> anyhow::Error {
    anyhow::anyhow!(
        "{archive} holds no cluster; give the --archive that was recorded to, or read event logs with serve --history"
    )
}

/// For a command that is no server.
pub fn budget() -> MemoryLimits {
    MemoryLimits::new(crate::cgroup::memory_limit() as usize, u64::MAX)
}

/// `None` if the cluster has only logs.
pub async fn store(
    access: &Access,
    archive: &Location,
    cluster: &str,
    budget: MemoryLimits,
) -> anyhow::Result<Option<Store>> {
    let storage = access.storage(&archive.join(cluster).join(TABLES))?;
    if !Store::exists_in(&*storage).await? {
        return Ok(None);
    }
    warn_of_missing_points(access, &archive.join(cluster)).await;
    Ok(Some(Store::view(storage, budget).await?))
}

/// A reader of the archive can neither mend nor accept an incident, so it is told and may go on.
async fn warn_of_missing_points(access: &Access, cluster: &Location) {
    let open_incidents = async { IncidentLog::of_cluster(cluster, access)?.open_incidents().await };
    match open_incidents.await {
        Ok(incidents) => incidents
            .iter()
            .filter(|incident| matches!(incident.kind, Kind::LostPoints | Kind::DeadCollector))
            .for_each(|incident| tracing::warn!("answers may lack points: {}", incident.summary)),
        Err(error) => tracing::warn!("cannot tell whether points were lost: {error}"),
    }
}

/// Its indexes are kept in the data directory, if there is one.
pub fn history(
    common: &Common,
    archive: Location,
    cluster: Option<String>,
    directories: Vec<Location>,
    recorder: Option<Access>,
    budget: &MemoryLimits,
) -> anyhow::Result<Arc<History>> {
    let (cache_dir, is_recording) = (common.data_dir().ok().map(|dir| dir.join(HISTORY_DIR)), recorder.is_some());
    let access = recorder.map_or_else(|| common.access(), Ok)?;
    Ok(History::new(Settings {
        archive,
        access,
        cluster,
        is_recording,
        directories,
        cache_dir,
        memory: budget.share(),
    }))
}

pub fn last_upload(time_ms: Option<i64>) -> String {
    match time_ms {
        Some(time) => format!("last upload {} UTC", history::units::time(time)),
        None => "no point has been uploaded".to_owned(),
    }
}

impl crate::settings::Server {
    pub fn budget(&self) -> MemoryLimits {
        let memory = self.memory.unwrap_or_else(crate::cgroup::memory_limit).max(crate::settings::LEAST_MEMORY);
        MemoryLimits::new(memory as usize, self.wal_limit.get())
    }
}

impl crate::settings::SqlLimits {
    pub fn or_default(self, budget: &MemoryLimits) -> sql::Limits {
        let default = sql::Limits::default();
        sql::Limits {
            time: self.sql_time_limit.unwrap_or(default.time),
            memory: self.memory().unwrap_or(default.memory.min(budget.memory() / 4)),
        }
    }
}
