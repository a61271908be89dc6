//! Applications and their attempts.

use std::cmp::Reverse;

use chrono::{DateTime, NaiveDate};
use serde_json::{Value, json};

use super::{Query, Reply, bad_value, date, list, object};
use crate::{ApplicationInfo, Attempt, Error, Listing};

/// Those with event logs. The filters apply before the limit.
pub fn applications<'a>(listing: &'a Listing, query: &Query, now_ms: i64) -> Result<Reply<'a>, Error> {
    listing.failure.clone().map_or(Ok(()), Err)?;
    let bound =
        |key, default| query.get(key).map_or(Ok(default), |text| time_ms(text).ok_or_else(|| bad_value(key, text)));
    let starts = bound("minDate", i64::MIN)?..=bound("maxDate", i64::MAX)?;
    let ends = bound("minEndDate", i64::MIN)?..=bound("maxEndDate", i64::MAX)?;
    let statuses = query.choices("status", &["COMPLETED", "RUNNING"])?;
    let is_wanted = |listed: &&ApplicationInfo| {
        let Some(is_running) = listed.attempts.first().map(|newest| newest.summary.end_ms.is_none()) else {
            return false;
        };
        let is_in_time = |Attempt { summary, .. }: &Attempt| {
            starts.contains(&summary.start_ms)
                && if is_running { *ends.end() > now_ms } else { ends.contains(&summary.end_ms.unwrap_or(-1)) }
        };
        statuses.allow(if is_running { "RUNNING" } else { "COMPLETED" })
            && listed.attempts.iter().any(is_in_time)
            && query.get("cluster").is_none_or(|cluster| cluster == listed.cluster)
    };
    let mut found: Vec<&ApplicationInfo> =
        listing.applications.iter().map(|listed| &**listed).filter(is_wanted).collect();
    found.sort_by_key(|listed| Reverse(listed.attempts[0].summary.end_ms));
    found.truncate(query.parsed("limit", usize::MAX)?);
    Ok(list(found.into_iter().map(application)))
}

/// With all its attempts.
pub fn application(listed: &ApplicationInfo) -> Value {
    let name = listed.attempts.first().map(|newest| &newest.summary.name);
    json!({ "id": listed.id, "name": name, "attempts": listed.attempts.iter().map(attempt).collect::<Vec<_>>() })
}

/// One attempt.
pub fn attempt(attempt: &Attempt) -> Value {
    let (summary, updated_ms, source) =
        (&attempt.summary, attempt.log().modified_ms, attempt.storage.location().to_string());
    object(json!({
        "attemptId": summary.attempt,
        "startTime": date(summary.start_ms),
        "endTime": date(summary.end_ms.unwrap_or(-1)),
        "lastUpdated": date(updated_ms),
        "duration": summary.end_ms.map_or(0, |end_ms| end_ms.saturating_sub(summary.start_ms)),
        "sparkUser": summary.user,
        "completed": summary.end_ms.is_some(),
        "appSparkVersion": summary.spark_version,
        "exitCode": summary.exit_code,
        "logSourceName": source,
        "logSourceFullPath": source,
        "startTimeEpoch": summary.start_ms,
        "endTimeEpoch": summary.end_ms.unwrap_or(-1),
        "lastUpdatedEpoch": updated_ms,
    }))
}

/// A day in UTC, or a time with its zone. A `+` that was not escaped has become a space.
fn time_ms(text: &str) -> Option<i64> {
    let zoned =
        text.replace(' ', "+").replace("GMT+", "+").replace("GMT-", "-").replace("GMT", "Z").replace("UTC", "Z");
    let time = DateTime::parse_from_str(&zoned, "%Y-%m-%dT%H:%M:%S%.f%#z").ok().map(|time| time.timestamp_millis());
    time.or_else(|| {
        Some(NaiveDate::parse_from_str(text, "%Y-%m-%d").ok()?.and_hms_opt(0, 0, 0)?.and_utc().timestamp_millis())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_take_the_forms_of_sparks_manual() {
        for text in [
            "2015-02-03",
            "2015-02-03T00:00:00.000GMT",
            "2015-02-03T01:00:00.000 0100",
            "2015-02-02T16:00:00.000GMT-08:00",
        ] {
            assert_eq!(time_ms(text), Some(1_422_921_600_000), "{text}");
        }
        assert_eq!(time_ms("yesterday"), None);
    }
}
