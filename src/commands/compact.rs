//! `compact`: flush, merge, roll up and expire now.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use archive::Location;
use chrono::Utc;
use incidents::Kind;
use series::RetentionOverride;
use store::Store;
use web::TABLES;

use super::exit_code;
use crate::settings::{Common, Compact};
use crate::tables::{access_to, incidents_beside, open_store};
use crate::terminal::{complain, count, say};
use crate::viewing;
use control::{CompactOptions, CompactionStats, ServerState};

pub async fn run(common: &Common, settings: &Compact) -> anyhow::Result<ExitCode> {
    let data_dir = common.data_dir()?;
    let server = ServerState::load(&data_dir)?;
    // Like `verify`, it needs none of the server's flags.
    let archive = match (&common.archive, &server) {
        (None, Some(server)) => server.archive.clone(),
        _ => common.archive_or_default()?,
    };
    let clusters = match &server {
        _ if settings.all_clusters => common.access()?.storage(&archive)?.folders().await?,
        Some(server) if common.cluster.is_none() && server.archive == archive => vec![server.cluster.clone()],
        _ => vec![common.cluster()?.0],
    };

    let (mut tended_clusters, mut has_failed) = (0, false);
    for cluster in clusters {
        let tables = archive.join(&cluster).join(TABLES);
        let own = server.as_ref().filter(|server| server.tables() == tables);
        let tended = async {
            let tended = tend(common, &tables, own, &data_dir, &settings.options()).await?;
            // A cluster that is gone has no server to delete its old catalogs, which may hold secrets.
            history::delete_old_catalogs(&common.access()?, &archive.join(&cluster)).await?;
            anyhow::Ok(tended)
        };
        match tended.await {
            Ok(None) => continue,
            Ok(Some(tended)) => {
                say(&format!("{tables}: {}", describe(&tended)));
                if let Some(hold) = &tended.held_expiry {
                    complain(&format!("{tables}: {hold}"));
                    // A running server goes on telling of it in `status`. Otherwise only the exit code can.
                    has_failed |= own.is_none() || !Store::is_running(&data_dir);
                }
            }
            Err(error) => {
                complain(&error.to_string());
                has_failed = true;
            }
        }
        tended_clusters += 1;
    }
    ensure!(tended_clusters > 0, "{archive} holds no metrics of such a cluster; check --archive and --cluster");
    Ok(exit_code(!has_failed))
}

/// `None` if there are no tables. `own` is the server of this data directory, if these are its tables.
async fn tend(
    common: &Common,
    tables: &Location,
    own: Option<&ServerState>,
    data_dir: &Path,
    options: &CompactOptions,
) -> anyhow::Result<Option<CompactionStats>> {
    if let Some(server) = own.filter(|_| Store::is_running(data_dir)) {
        return Ok(Some(server.compact(options).await?));
    }
    if !Store::exists_in(&*common.access()?.storage(tables)?).await? {
        return Ok(None);
    }
    // This data directory's WAL belongs to its own cluster alone.
    let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
    let lock = Store::lock(if own.is_some() { data_dir } else { scratch.path() })?;
    let access = access_to(common, tables).await?;
    let incidents = incidents_beside(tables, &access)?;
    let known = incidents.open_incidents().await?;
    let store = open_store(lock, &access, tables, RetentionOverride::default(), viewing::budget()).await?;
    let options = serde_json::from_value(serde_json::to_value(options)?)?;
    let tended = store.compact(&options, Utc::now().timestamp_millis()).await;
    // This empties the WAL, so a server that was killed on this data directory no longer counts as dead.
    store.close().await?;
    let tended = serde_json::from_value(serde_json::to_value(tended?)?)?;
    // No server will tell of the losses that this run has found.
    let mut losses = incidents.open_incidents().await?;
    losses.retain(|incident| incident.kind == Kind::LostPoints && !known.contains(incident));
    let losses: Vec<String> = losses.iter().map(ToString::to_string).collect();
    ensure!(losses.is_empty(), "{tables} is compacted, but {}", losses.join("; "));
    Ok(Some(tended))
}

fn describe(tended: &CompactionStats) -> String {
    let mut text = format!(
        "merged {}, rolled up {} and {}, expired {}, deleted {}",
        count(tended.merged_files, "file"),
        count(tended.rolled_hours, "hour"),
        count(tended.rolled_days, "day"),
        count(tended.expired_files, "file"),
        count(tended.deleted_files, "file")
    );
    for (number, verb, noun) in
        [(tended.expired_logs, "expired", "log file"), (tended.retired_names, "retired", "name")]
    {
        if number > 0 {
            text = format!("{text}, {verb} {}", count(number, noun));
        }
    }
    text
}
