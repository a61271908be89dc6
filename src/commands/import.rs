//! `import-ams`: copy history out of a running AMS.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use chrono::{DateTime, SecondsFormat, Utc};
use importer::{Ams, Comparison, Import, Tally};
use indicatif::{ProgressBar, ProgressStyle};
use monitor::Http;
use series::RetentionOverride;
use store::Store;
use web::{Collector, TABLES};

use super::exit_code;
use crate::ams_site::AmsSite;
use crate::settings::{Blame, Common, ImportAms};
use crate::signals::Signals;
use crate::tables::{access_to, open_store};
use crate::terminal::{complain, count, remark, say};

/// Between lines of progress, where there is no terminal for a bar.
const LINE_INTERVAL: Duration = Duration::from_secs(30);
const LISTED_FAILURES: usize = 10;
/// An import that is no further behind AMS than this has caught up.
const SHORT_LAG_MS: i64 = 30_000;
/// Each pass ends with a commit, so they must not come in a rush.
const LEAST_PASS_TIME: Duration = Duration::from_secs(2);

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
    let access = access_to(common, &tables).await?;
    if settings.dry_run {
        let metrics = count(ams.metric_count(), "metric");
        say(&format!("would copy {metrics} of {} from {} to {tables}", count(ams.host_count(), "host"), settings.url));
        return Ok(ExitCode::SUCCESS);
    }
    let wish = RetentionOverride { at_least: site.retention_days, ..settings.retention.wish() };
    let store = Arc::new(open_store(Store::lock(scratch)?, &access, &tables, wish, crate::viewing::budget()).await?);
    let mut import = Import::new(ams, &store, now_ms()).await?;

    let is_complete = copy_history(&mut import).await?
        && (!settings.compare || compare(&mut import, &Collector::new(store.clone(), site.rules)).await?)
        && catch_up(&mut import).await?;
    if is_complete {
        say_how_far(&import);
        if settings.follow {
            follow(&mut import).await?;
        }
    }
    Ok(exit_code(is_complete))
}

/// True if all has come that AMS can give.
async fn copy_history(import: &mut Import<'_>) -> anyhow::Result<bool> {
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
            return Err(stopped(&error));
        }
    }
    Ok(summarize(&tallies))
}

/// True if howdah gives every row that AMS gives.
async fn compare(import: &mut Import<'_>, howdah: &Collector) -> anyhow::Result<bool> {
    let mut comparison = Comparison::default();
    let answer = async |parameters: &ams::Parameters| howdah.answer(parameters).await;
    for precision in importer::PRECISIONS {
        import.compare(precision, &answer, &mut comparison).await?;
    }
    say(&format!(
        "compared with AMS: {}, of which {} differ",
        count(comparison.rows, "row"),
        comparison.differing_rows
    ));
    comparison.differences.iter().take(LISTED_FAILURES).for_each(|difference| complain(difference));
    Ok(comparison.differences.is_empty())
}

/// Copies what AMS has taken in meanwhile, until a pass is short or no longer gains. True if nothing failed.
async fn catch_up(import: &mut Import<'_>) -> anyhow::Result<bool> {
    let mut last_lag_ms = i64::MAX;
    loop {
        let lag_ms = now_ms() - import.copied_until_ms();
        if !is_worth_a_pass(lag_ms, last_lag_ms) {
            return Ok(true);
        }
        last_lag_ms = lag_ms;
        let tally = import.catch_up(now_ms()).await.map_err(|error| stopped(&error))?;
        say(&format!("new points: {}", count(tally.rows, "row")));
        if !tally.failures.is_empty() {
            list_failures("new points", &tally);
            return Ok(false);
        }
    }
}

/// Even a pass with nothing to copy takes its time on a large cluster, so each must shorten the lag by a fifth.
fn is_worth_a_pass(lag_ms: i64, last_lag_ms: i64) -> bool {
    lag_ms > SHORT_LAG_MS && lag_ms < last_lag_ms / 5 * 4
}

/// Makes pass after pass until AMS refuses connections. `howdah-ambari` reads the lines that this prints.
async fn follow(import: &mut Import<'_>) -> anyhow::Result<()> {
    import.expect_stop();
    say("following AMS until it stops");
    loop {
        let next_pass = tokio::time::Instant::now() + LEAST_PASS_TIME;
        match import.catch_up(now_ms()).await {
            Ok(tally) if tally.failures.is_empty() => say_how_far(import),
            // AMS fails like this while its HBase stops. If it recovers, the next pass covers the same time.
            Ok(tally) => remark(&format!("new points: {} did not come", count(tally.failures.len(), "metric"))),
            Err(importer::Error::Stopped) => {
                say("AMS has stopped");
                return Ok(());
            }
            Err(error) => return Err(stopped(&error)),
        }
        tokio::time::sleep_until(next_pass).await;
    }
}

fn say_how_far(import: &Import<'_>) {
    let time = DateTime::from_timestamp_millis(import.copied_until_ms()).unwrap_or_default();
    say(&format!("AMS's points are copied up to {}", time.to_rfc3339_opts(SecondsFormat::Secs, true)));
}

fn stopped(error: &importer::Error) -> anyhow::Error {
    anyhow::anyhow!("the import has stopped: {error}; run it again to go on from here")
}

fn now_ms() -> i64 {
    Utc::now().timestamp_millis()
}

fn list_failures(stage: &str, tally: &Tally) {
    for failure in tally.failures.iter().take(LISTED_FAILURES) {
        complain(&format!("{stage}: {failure}; run the import again"));
    }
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
        list_failures(precision.name, tally);
        if tally.too_old_rows > 0 {
            complain(&format!(
                "{}: AMS holds rows that are older than the archive keeps; run the import again with a longer --retention {}=TIME",
                precision.name, precision.retention
            ));
        }
    }
    failed + too_old == 0
}

#[cfg(test)]
mod tests {
    use super::is_worth_a_pass;

    #[test]
    fn passes_go_on_until_one_is_short_or_gains_little() {
        assert!(is_worth_a_pass(3_600_000, i64::MAX));
        assert!(is_worth_a_pass(120_000, 3_600_000));
        assert!(!is_worth_a_pass(110_000, 120_000));
        assert!(!is_worth_a_pass(20_000, 120_000));
    }
}
