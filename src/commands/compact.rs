//! `compact`: flushes, merges, rolls up and expires a cluster's metrics right away.

use std::fmt::Write;
use std::process::ExitCode;

use anyhow::ensure;
use archive::layout;
use control::{CompactionStats, ServerState};
use service::{Compacted, compact_cluster};

use super::output::exit_code;
use crate::settings::{Common, Compact};
use crate::terminal::{complain, count, say};

pub async fn run(common: &Common, settings: &Compact) -> anyhow::Result<ExitCode> {
    let data_dir = common.data_dir()?;
    let server = ServerState::load(&data_dir)?;
    // The archive and the cluster default to those of this machine's server, so its flags need not be repeated.
    let archive = match (&common.archive, &server) {
        (None, Some(server)) => server.archive.clone(),
        _ => common.archive_or_default()?,
    };
    let access = common.access()?;
    let clusters = match &server {
        _ if settings.all_clusters => access.storage(&archive)?.folders().await?,
        Some(server) if common.cluster.is_none() && server.archive == archive => vec![server.cluster.clone()],
        _ => vec![common.cluster()?.0],
    };
    let options = settings.options();

    let mut has_metrics = false;
    let mut has_failed = false;
    for cluster in clusters {
        let folder = archive.join(&cluster);
        let tables = folder.join(layout::METRICS);
        match compact_cluster(&access, &folder, &data_dir, server.as_ref(), &options).await {
            Ok(None) => continue,
            Ok(Some(Compacted { stats, by_server })) => {
                say(&format!("{tables}: {}", describe(&stats)));
                if let Some(reason) = &stats.held_expiry {
                    complain(&format!("{tables}: {reason}"));
                    // A running server keeps reporting this in `status`. Without one, only the exit code can report it.
                    has_failed |= !by_server;
                }
            }
            Err(error) => {
                complain(&error.to_string());
                has_failed = true;
            }
        }
        has_metrics = true;
    }
    ensure!(has_metrics, "{archive} holds no metrics of such a cluster; check --archive and --cluster");
    Ok(exit_code(!has_failed))
}

fn describe(stats: &CompactionStats) -> String {
    let mut text = format!(
        "merged {}, rolled up {} and {}, expired {}, deleted {}",
        count(stats.merged_files, "file"),
        count(stats.rolled_hours, "hour"),
        count(stats.rolled_days, "day"),
        count(stats.expired_files, "file"),
        count(stats.deleted_files, "file")
    );
    if stats.expired_logs > 0 {
        write!(text, ", expired {}", count(stats.expired_logs, "log file")).ok();
    }
    if stats.retired_names > 0 {
        write!(text, ", retired {}", count(stats.retired_names, "name")).ok();
    }
    text
}
