//! `apps`: lists the applications that YARN ran, in all clusters of an archive.

use std::process::ExitCode;
use std::time::Duration;

use comfy_table::{Table, presets};
use history::yarn::{YarnRecord, YarnSummary};
use history::{SearchWords, YarnMatches, search_yarn_records};
use serde_json::value::RawValue;

use super::clusters::clusters_to_read;
use crate::escape::escape_control;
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

/// One element of the output of `--json`.
#[derive(serde::Serialize)]
struct JsonEntry<'a> {
    cluster: &'a str,
    application: &'a RawValue,
}

pub async fn run(common: &Common, settings: &Apps) -> anyhow::Result<ExitCode> {
    let archive = common.archive_or_default()?;
    let access = common.access()?;
    let clusters = clusters_to_read(&access, &archive, common.cluster.as_deref()).await?;
    let words = SearchWords::new(settings.words.iter().map(String::as_str));
    let YarnMatches { newest, total, failure } =
        search_yarn_records(&access, &archive, &clusters, &words, settings.limit).await?;

    // After a failure, whatever was found is still printed. An empty result is not, because it would be misleading.
    if total > 0 || failure.is_none() {
        if settings.json {
            let entries = newest.iter().map(|(cluster, record)| JsonEntry { cluster, application: &record.report });
            say_json(&entries.collect::<Vec<_>>())?;
        } else {
            print(&newest, total);
        }
    }
    failure.map_or(Ok(ExitCode::SUCCESS), |error| Err(error.into()))
}

fn print(shown: &[(&str, YarnRecord)], total: usize) {
    if !shown.is_empty() {
        table(shown).lines().for_each(|line| say(line.trim_end()));
    }
    match shown {
        [(_, only)] if total == 1 => only.summary.diagnostics.lines().for_each(say),
        _ if total > shown.len() => {
            say(&format!("and {} older; raise --limit", count(total - shown.len(), "application")));
        }
        [] => say(
            "no application that YARN recorded matches; those of Spark are in `howdah sql`, as the table applications",
        ),
        _ => {}
    }
}

/// A table without borders, whose columns are two spaces apart.
fn table(applications: &[(&str, YarnRecord)]) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(HEADINGS);
    for (cluster, record) in applications {
        // A line break in a name is escaped here, or it would start a new line of the table.
        table.add_row(row(cluster, &record.summary).map(|cell| escape_control(&cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table
}

fn row(cluster: &str, summary: &YarnSummary) -> [String; 11] {
    // YARN reports 0 for a time that has not come yet.
    let time_between = |from_ms: i64, to_ms: i64| match u64::try_from(to_ms.saturating_sub(from_ms)) {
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
        time_between(summary.started_time, summary.launch_time),
        time_between(summary.launch_time, summary.finished_time),
        format!("{:.2}", summary.vcore_seconds as f64 / 3600.0),
        format!("{:.2}", summary.memory_seconds as f64 / 1024.0 / 3600.0),
        summary.name.clone(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_application_takes_one_line_and_columns_are_two_spaces_apart() {
        let report = r#"{"id":"application_1_0001","state":"RUNNING","user":"etl","queue":"q","name":"a\nb"}"#;
        let record = YarnRecord::parse(RawValue::from_string(report.into()).unwrap()).unwrap();
        let lines: Vec<String> = table(&[("prod", record)]).lines().map(|line| line.trim_end().to_owned()).collect();
        assert_eq!(
            lines,
            [
                "CLUSTER  APPLICATION         SUBMITTED (UTC)      STATUS   USER  QUEUE  WAITED  RAN  CORE-HOURS  GiB-HOURS  NAME",
                r"prod     application_1_0001  1970-01-01 00:00:00  RUNNING  etl   q      -       -    0.00        0.00       a\nb",
            ]
        );
    }
}
