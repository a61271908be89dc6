//! Lists what one host has shipped about one application, without going through all that it has ever shipped.
//!
//! A log can have any path on its host, so the host's folder is listed from its start. But whenever a page ends among
//! the folders of other applications, or among rotations from another time, the listing jumps past them.

use std::ops::Range;

use archive::{Depth, Error, Object, Storage};
use chrono::{DateTime, NaiveDateTime};
use futures::TryStreamExt;

use crate::ids::ContainerId;

const KEY_TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
/// How the names of applications' folders begin under YARN, and under Spark's own cluster manager.
pub(crate) const YARN_PREFIX: &str = "application_";
const APPLICATION_PREFIXES: [&str; 2] = [YARN_PREFIX, "app-20"];
/// Sorts after every digit.
pub(crate) const PAST_DIGITS: char = ':';
/// How long before an application's start the rotation that was current then is first looked for.
const LOOK_BACK_MS: i64 = 24 * 60 * 60 * 1000;

/// Lists the files of `host` that mention `application`. Given a `period` in Unix milliseconds, it also lists the
/// daemons' logs that may have lines from it.
pub(crate) async fn list_host(
    storage: &dyn Storage,
    host: &str,
    application: &str,
    period: Option<&Range<i64>>,
) -> Result<Vec<Object>, Error> {
    let mut files = Vec::new();
    // The last log that was found to have a rotation from after the period. Its later ones have no line of that.
    let mut outlasting = None;
    // The last log for which a jump to the period was tried.
    let mut tried = None;
    let mut pages = storage.pages(host, "", Depth::All);
    while let Some(page) = pages.try_next().await? {
        let first_log = page.items.first().and_then(|file| Some(split_time(&file.key)?.0.to_owned()));
        for file in page.items {
            let is_daemons = |period: &Range<i64>| {
                let rotation = split_time(&file.key);
                let is_too_late = rotation.is_some_and(|(log, _)| outlasting.as_deref() == Some(log));
                if let Some((log, _)) = rotation.filter(|(_, first_seen_ms)| *first_seen_ms > period.end) {
                    outlasting = Some(log.to_owned());
                }
                !is_too_late && application_folder(&file.key).is_none() && file.modified_ms() >= period.start
            };
            if mentions_application(&file.key, application) || period.is_some_and(is_daemons) {
                files.push(file);
            }
        }
        let Some(last) = page.rest_after else { break };
        let jump = match (application_folder(&last), split_time(&last), period) {
            _ if mentions_application(&last, application) => None,
            (Some(folder), ..) => past_other_applications(&last, folder, application),
            (None, Some((log, first_seen_ms)), Some(period)) if first_seen_ms <= period.end => {
                // Only a log that fills a page is worth the extra request.
                if first_log.as_deref() == Some(log) && tried != first_log {
                    tried = first_log;
                    before_period(storage, host, log, period).await?
                } else {
                    None
                }
            }
            // Every year in a key begins with 20.
            (None, Some((log, _)), _) => Some(format!("{log}.21")),
            (None, None, _) => None,
        };
        if let Some(after) = jump.filter(|after| *after > last) {
            pages = storage.pages(host, &after, Depth::All);
        }
    }
    Ok(files)
}

/// Whether `key` has the id of this application in it, and not merely a longer id that begins alike, or lies in the
/// folder of one of its containers.
pub fn mentions_application(key: &str, application: &str) -> bool {
    let is_whole = |(start, id): (usize, &str)| !key[start + id.len()..].starts_with(|c: char| c.is_ascii_digit());
    key.match_indices(application).any(is_whole)
        || container_and_name(key).is_some_and(|(container, _)| application.parse() == Ok(container.application()))
}

/// If `key` is in a container's directory, returns the container, and the file's name there without the time.
pub fn container_and_name(key: &str) -> Option<(ContainerId, &str)> {
    let (container, path) = key.match_indices("/container_").find_map(|(slash, _)| {
        let (dir, path) = key[slash + 1..].split_once('/')?;
        Some((dir.parse().ok()?, path))
    })?;
    Some((container, split_time(path).map_or(path, |(name, _)| name)))
}

/// Splits a key into the log's path and the time at which the agent first saw the file, in Unix milliseconds.
fn split_time(key: &str) -> Option<(&str, i64)> {
    let (log, suffix) = key.rsplit_once('.')?;
    // A count follows the time if two rotations were first seen in the same second.
    let (time, _) = NaiveDateTime::parse_and_remainder(suffix, KEY_TIME_FORMAT).ok()?;
    Some((log, time.and_utc().timestamp_millis()))
}

/// Where in `key` the name of an application's folder starts, and with which of the prefixes.
fn application_folder(key: &str) -> Option<(usize, &'static str)> {
    key.match_indices('/').find_map(|(slash, _)| {
        let prefix = APPLICATION_PREFIXES.into_iter().find(|prefix| key[slash + 1..].starts_with(prefix))?;
        Some((slash + 1, prefix))
    })
}

/// Returns the key to go on after, if `last` lies in the folder of another application.
fn past_other_applications(last: &str, (start, prefix): (usize, &str), application: &str) -> Option<String> {
    let (parent, rest) = last.split_at(start);
    if rest.starts_with(application) {
        // The id is only longer, and names such as `<application>_1` are still to come.
        Some(format!("{parent}{application}{PAST_DIGITS}"))
    } else if application.starts_with(prefix) && rest < application {
        Some(format!("{parent}{application}"))
    } else {
        rest[prefix.len()..].starts_with(|c: char| c.is_ascii_digit()).then(|| format!("{parent}{prefix}{PAST_DIGITS}"))
    }
}

/// Returns a key of `log` before which no rotation has lines of `period`, if the log was rotated shortly before that.
async fn before_period(
    storage: &dyn Storage,
    host: &str,
    log: &str,
    period: &Range<i64>,
) -> Result<Option<String>, Error> {
    let Some(time) = DateTime::from_timestamp_millis(period.start.saturating_sub(LOOK_BACK_MS)) else {
        return Ok(None);
    };
    let after = format!("{log}.{}", time.format(KEY_TIME_FORMAT));
    let page = storage.list_page(host, &after).await?;
    let next = page.items.first().and_then(|file| split_time(&file.key));
    Ok(next.is_some_and(|(next_log, first_seen_ms)| next_log == log && first_seen_ms <= period.start).then_some(after))
}
