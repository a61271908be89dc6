//! `apps`: YARN's applications, of all clusters of an archive.

use std::cmp::Reverse;
use std::process::ExitCode;
use std::time::Duration;

use monitor::yarn::{self, Application, Summary};

use crate::settings::{Apps, Common};
use crate::terminal::{count, say, say_json};

const HEADINGS: [&str; 11] = [
    "CLUSTER",
    "APPLICATION",
    "SUBMITTED (UTC)",
    "STATUS",
    "USER",
    "QUEUE",
    "WAITED",
    "RAN",
    "CORE-HOURS",
    "GiB-HOURS",
    "NAME",
];

#[derive(serde::Serialize)]
struct Line<'a> {
    cluster: &'a str,
    application: &'a serde_json::value::RawValue,
}

pub async fn run(common: &Common, settings: &Apps) -> anyhow::Result<ExitCode> {
    let (archive, access) = (common.archive_or_default()?, common.access()?);
    let mut clusters = access.storage(&archive)?.folders().await?;
    clusters.retain(|cluster| common.cluster.as_ref().is_none_or(|named| named == cluster));
    anyhow::ensure!(!clusters.is_empty(), "{archive} holds no such cluster; check --archive and --cluster");

    let words: Vec<String> = settings.words.iter().map(|word| word.to_lowercase()).collect();
    let (mut found, mut total) = (Vec::<(&str, Application)>::new(), 0);
    let keep_newest = |found: &mut Vec<(&str, Application)>| {
        found.sort_by_key(|(_, application)| Reverse(application.summary.started_time));
        found.truncate(settings.limit);
    };
    let mut outcome = Ok(());
    for cluster in &clusters {
        let storage = access.storage(&archive.join(cluster).join(yarn::FOLDER))?;
        let visit = |mut application: Application| {
            // A search must not find what is masked, and a secret may span the lines that are printed one by one.
            application.summary = history::masked_summary(application.summary);
            if has_words(cluster, &application.summary, &words) {
                total += 1;
                found.push((cluster, application));
            }
            if found.len() / 2 > settings.limit {
                keep_newest(&mut found);
            }
        };
        outcome = outcome.and(yarn::read_all(&*storage, visit).await);
    }
    if found.is_empty() {
        outcome.clone()?;
    }
    keep_newest(&mut found);

    if settings.json {
        let lines: Vec<_> = found.iter().map(|(cluster, each)| Line { cluster, application: &each.report }).collect();
        say_json(&lines)?;
    } else {
        print(&found, total);
    }
    outcome?;
    Ok(ExitCode::SUCCESS)
}

fn has_words(cluster: &str, summary: &Summary, words: &[String]) -> bool {
    let Summary { id, user, name, queue, application_type, diagnostics, .. } = summary;
    let text =
        [cluster, id, user, name, queue, application_type, summary.status(), diagnostics].join("\n").to_lowercase();
    words.iter().all(|word| text.contains(word))
}

fn print(found: &[(&str, Application)], total: usize) {
    let rows = found.iter().map(|(cluster, application)| row(cluster, &application.summary));
    let rows: Vec<_> = [HEADINGS.map(str::to_owned)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..HEADINGS.len() - 1).map(width).chain([0]).collect();
    for row in rows.iter().filter(|_| !found.is_empty()) {
        say(&row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width.saturating_sub(cell.chars().count()))))
            .collect::<Vec<_>>()
            .join("  "));
    }
    match found {
        [(_, only)] if total == 1 => only.summary.diagnostics.lines().for_each(say),
        _ if total > found.len() => {
            say(&format!("and {} older; raise --limit", count(total - found.len(), "application")));
        }
        [] => say(
            "no application that YARN recorded matches; those of Spark are in `howdah sql`, as the table applications",
        ),
        _ => {}
    }
}

fn row(cluster: &str, summary: &Summary) -> [String; 11] {
    let span = |from_ms: i64, to_ms: i64| match u64::try_from(to_ms.saturating_sub(from_ms)) {
        Ok(ms) if from_ms > 0 => humantime::format_duration(Duration::from_secs(ms / 1000)).to_string(),
        _ => "-".to_owned(),
    };
    [
        cluster.to_owned(),
        summary.id.clone(),
        history::units::time(summary.started_time),
        summary.status().to_owned(),
        summary.user.clone(),
        summary.queue.clone(),
        span(summary.started_time, summary.launch_time),
        span(summary.launch_time, summary.finished_time),
        format!("{:.2}", summary.vcore_seconds as f64 / 3600.0),
        format!("{:.2}", summary.memory_seconds as f64 / 1024.0 / 3600.0),
        summary.name.clone(),
    ]
}
