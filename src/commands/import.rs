//! `import-ams`: copy history out of a running AMS.

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use chrono::DateTime;
use importer::{Ams, Import, Tally};
use indicatif::{ProgressBar, ProgressStyle};
use monitor::Http;
use series::RetentionWish;
use store::Store;
use web::TABLES;

use super::exit_code;
use crate::ams_site::AmsSite;
use crate::settings::{Blame, Common, ImportAms};
use crate::signals::Signals;
use crate::tables::{access_to, open_store};
use crate::terminal::{complain, count, remark, say};

/// Between lines of progress, where there is no terminal for a bar.
const LINE_INTERVAL: Duration = Duration::from_secs(30);
const LISTED_FAILURES: usize = 10;

pub async fn run(common: &Common, settings: &ImportAms) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    // What a stop loses here, the next run asks for again.
    let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
    tokio::select! {
        code = import(common, settings, scratch.path()) => code,
        () = signals.stop() => anyhow::bail!("the import is stopped; run it again to go on"),
    }
}

async fn import(common: &Common, settings: &ImportAms, scratch: &Path) -> anyhow::Result<ExitCode> {
    let (tables, access) = (common.cluster()?.1.join(TABLES), common.access()?);
    let site = settings.ams_site.as_deref().map(AmsSite::read).transpose().blame("ams-site")?.unwrap_or_default().site;
    let ams = Ams::connect(settings.url.clone(), Http::new(access.hadoop_identity.clone())?, settings.rate).await?;
    let (access, wish) = (
        access_to(common, &tables).await?,
        RetentionWish { at_least: site.retention_days, ..settings.retention.wish() },
    );
    let store = open_store(Store::lock(scratch)?, &access, &tables, wish, crate::viewing::budget()).await?;
    let mut import = Import::new(ams, &store).await?;

    let mut tallies = Vec::new();
    for precision in importer::PRECISIONS {
        let style = ProgressStyle::with_template("{prefix:16} {bar:40} {pos}/{len} metrics, {msg} rows, {eta} left")?;
        let (bar, mut last_line) =
            (ProgressBar::no_length().with_style(style).with_prefix(precision.name), Instant::now());
        let mut tally = Tally::default();
        let show = |tally: &Tally| {
            bar.set_length(tally.metrics as u64);
            bar.set_position(tally.finished_metrics as u64);
            bar.set_message(tally.rows.to_string());
            if bar.is_hidden() && last_line.elapsed() > LINE_INTERVAL {
                last_line = Instant::now();
                remark(&format!(
                    "{}: {} of {} metrics, {} rows",
                    precision.name, tally.finished_metrics, tally.metrics, tally.rows
                ));
            }
        };
        let copied = import.copy(precision, &mut tally, show).await;
        bar.finish_and_clear();
        say(&format!("{}: {}", precision.name, describe(&tally)));
        tallies.push((precision, tally));
        if let Err(error) = copied {
            summarize(&tallies);
            anyhow::bail!("the import has stopped: {error}; run it again to go on from here");
        }
    }
    Ok(exit_code(summarize(&tallies)))
}

fn describe(Tally { rows, series, metrics, resumed_metrics, first_ms, .. }: &Tally) -> String {
    let first = first_ms
        .and_then(DateTime::from_timestamp_millis)
        .map(|time| time.format(", from %Y-%m-%d %H:%M UTC").to_string());
    let resumed =
        (*resumed_metrics > 0).then(|| format!("; for {resumed_metrics} of {metrics} metrics, only what is new"));
    format!("{} of {series} series{}{}", count(*rows, "row"), first.unwrap_or_default(), resumed.unwrap_or_default())
}

/// True if all has come that AMS can give.
fn summarize(tallies: &[(importer::Precision, Tally)]) -> bool {
    let total = |of: fn(&Tally) -> usize| tallies.iter().map(|(_, tally)| of(tally)).sum::<usize>();
    let (failed, too_old) = (total(|tally| tally.failures.len()), total(|tally| tally.too_old_rows));
    say(&format!("came: {}", count(total(|tally| tally.rows), "row")));
    say(&format!(
        "did not come: {} of metrics that failed, {} past the archive's retention, {} that are not numbers, and \
         container metrics, which AMS's API does not give",
        count(failed, "precision"),
        count(too_old, "row"),
        count(total(|tally| tally.empty_values), "value")
    ));
    for (precision, tally) in tallies {
        for failure in tally.failures.iter().take(LISTED_FAILURES) {
            complain(&format!("{}: {failure}; run the import again", precision.name));
        }
        if tally.too_old_rows > 0 {
            complain(&format!(
                "{}: AMS holds rows that are older than the archive keeps; run the import again with a longer --retention {}=TIME",
                precision.name, precision.retention
            ));
        }
    }
    failed + too_old == 0
}
