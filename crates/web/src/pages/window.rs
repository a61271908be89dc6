//! The stretch of time that a page shows, and the step at which its metrics are read.

use std::ops::Range;

use chrono::NaiveDateTime;
use history::Error;
use series::{LAST_TIME_MS, Step};
use store::Store;

use super::view::Field;
use super::{Address, now_ms};

const MINUTE_MS: i64 = 60_000;
const SPANS: [(&str, i64); 7] =
    [("15m", 15), ("1h", 60), ("6h", 360), ("24h", 1440), ("7d", 7 * 1440), ("30d", 30 * 1440), ("1y", 365 * 1440)];
const SHORTEST_MS: i64 = 20;
const USUAL_INTERVAL_MS: i64 = 10_000;
/// Of one line, and of all that a page reads.
const MAX_POINTS: [i64; 2] = [3000, 300_000];

/// `from` and `to`, in Unix milliseconds, or else `whole`.
pub(super) fn zoomed(address: &Address, whole: Range<i64>) -> Result<Range<i64>, Error> {
    let bound = |key, default: i64| match address.get(key).map(str::parse::<i64>) {
        Some(Err(_)) => Err(Error::BadRequest(format!("{key} must be a time in Unix milliseconds."))),
        given => Ok(given.and_then(Result::ok).unwrap_or(default).clamp(0, LAST_TIME_MS - SHORTEST_MS)),
    };
    let start = bound("from", whole.start)?;
    Ok(start..bound("to", whole.end)?.max(start + SHORTEST_MS))
}

/// `span` up to `end`, unless it is zoomed. After the cluster is gone, its last minutes are what there is to see.
pub(super) fn chosen(address: &Address, store: &Store) -> Result<Range<i64>, Error> {
    let span = SPANS.iter().find(|(name, _)| address.get("span").is_none_or(|span| span == *name));
    let (_, minutes) = span
        .ok_or_else(|| Error::BadRequest(format!("span must be one of {}.", SPANS.map(|(name, _)| name).join(", "))))?;
    let end_ms = match address.get("end").map(|end| NaiveDateTime::parse_from_str(end, "%Y-%m-%dT%H:%M")) {
        None => latest_ms(store),
        Some(Ok(end)) => end.and_utc().timestamp_millis(),
        Some(Err(_)) => return Err(Error::BadRequest("end must be a UTC time like 2026-01-31T23:59.".into())),
    };
    zoomed(address, end_ms - minutes * MINUTE_MS..end_ms)
}

pub(super) fn latest_ms(store: &Store) -> i64 {
    store.last_ms().filter(|last| *last < now_ms() - MINUTE_MS).unwrap_or_else(now_ms) + 1
}

pub(super) fn fields(address: &Address) -> [Field; 2] {
    [
        Field::select("Span", "span", SPANS.map(|(name, _)| name), address),
        Field::input("Until (UTC; empty for the latest)", "end", "datetime-local", address),
    ]
}

/// The finest step that is still kept, and at which `series` lines are quick to read.
/// If `is_lasting`, then `finest` is kept for as long as the raw points of `HOST` are.
pub(super) fn step(store: &Store, time_ms: &Range<i64>, series: usize, finest: Step, is_lasting: bool) -> Step {
    let points = |step: Step| (time_ms.end - time_ms.start) / step.ms().max(USUAL_INTERVAL_MS);
    let fits = |step| {
        points(step) <= MAX_POINTS[0] && points(step).saturating_mul((series as u64).cast_signed()) <= MAX_POINTS[1]
    };
    let lasts = is_lasting && store.retention().host_horizon_ms(now_ms()) <= time_ms.start;
    let is_kept = |step| lasts && step == finest || store.horizon_ms(step, now_ms()) <= time_ms.start;
    [finest, Step::FiveMinutes, Step::Hour].into_iter().find(|step| fits(*step) && is_kept(*step)).unwrap_or(Step::Day)
}

/// So that lines run on to the edges.
pub(super) fn widened(time_ms: &Range<i64>, step: Step) -> Range<i64> {
    let margin_ms = step.ms().max(MINUTE_MS);
    time_ms.start.saturating_sub(margin_ms)..time_ms.end.saturating_add(margin_ms)
}

pub(super) fn describe(step: Step) -> Option<&'static str> {
    match step {
        Step::Raw => None,
        Step::Slice => Some("Each point covers 30 s from its time on."),
        Step::Minute | Step::FiveMinutes => Some("Each point covers 5 minutes from its time on."),
        Step::Hour => Some("Each point covers an hour from its time on."),
        Step::Day => Some("Each point covers a day from its time on."),
    }
}
