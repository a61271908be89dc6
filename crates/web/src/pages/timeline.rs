//! Bars and charts over one time axis. Zooming is a link, so it works by keyboard and can be shared.

use std::ops::Range;

use chrono::DateTime;
use history::units;

use super::Address;
use super::chart::Chart;
use super::view::{Block, Link, tone};

const MAX_BARS: usize = 400;
const MAX_LANES: usize = 16;
const LANE_HEIGHT: usize = 22;
const MAX_TICKS: i64 = 8;
/// In percent of the width, so that the shortest bar can be seen and hit.
const MIN_WIDTH: f64 = 0.25;
const DAY_MS: i64 = 86_400_000;
const TICK_SECONDS: [i64; 16] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200];

pub(super) struct Timeline {
    pub time_ms: Range<i64>,
    pub period: String,
    pub controls: Vec<Link>,
    /// Positions in percent, and labels.
    pub ticks: Vec<(String, String)>,
    pub bands: Vec<Band>,
    pub charts: Vec<Chart>,
}

/// Something that ran.
pub(super) struct Span {
    pub time_ms: Range<i64>,
    pub label: String,
    pub status: String,
    pub address: Address,
}

pub(super) struct Band {
    pub title: &'static str,
    pub note: Option<String>,
    pub height: usize,
    pub bars: Vec<Bar>,
}

pub(super) struct Bar {
    pub x: String,
    pub width: String,
    pub y: usize,
    /// Empty if it would not fit.
    pub label: String,
    pub tip: String,
    pub tone: &'static str,
    pub href: String,
}

impl Timeline {
    pub fn block(
        address: &Address,
        time_ms: Range<i64>,
        bands: Vec<(&'static str, Vec<Span>)>,
        charts: Vec<Chart>,
    ) -> Block {
        let (start, end, len_ms) = (time_ms.start, time_ms.end, time_ms.end - time_ms.start);
        let moved = |text, by_start: i64, by_end: i64| {
            Link::new(text, &address.with("from", start + by_start).with("to", end + by_end))
        };
        let mut controls = vec![
            moved("Earlier", -len_ms / 2, -len_ms / 2),
            moved("Zoom in", len_ms / 4, -len_ms / 4),
            moved("Zoom out", -len_ms / 2, len_ms / 2),
            moved("Later", len_ms / 2, len_ms / 2),
        ];
        controls.extend(address.get("from").map(|_| Link::new("Reset", &address.with("from", "").with("to", ""))));
        let bands = bands
            .into_iter()
            .filter(|(_, spans)| !spans.is_empty())
            .map(|(title, spans)| Band::new(title, spans, &time_ms));
        let period = format!("{} to {} UTC, {}", units::time(start), units::time(end), units::duration(len_ms));
        Block::Timeline(Box::new(Self {
            period,
            controls,
            ticks: ticks(&time_ms),
            bands: bands.collect(),
            charts,
            time_ms,
        }))
    }
}

impl Band {
    /// Of too many spans, those that failed and then the longest are drawn.
    fn new(title: &'static str, mut spans: Vec<Span>, time_ms: &Range<i64>) -> Self {
        spans.retain(|span| span.time_ms.end >= time_ms.start && span.time_ms.start <= time_ms.end);
        let all = spans.len();
        spans.sort_by_key(|span| {
            (!tone(&span.status).ends_with("bad"), span.time_ms.start.saturating_sub(span.time_ms.end))
        });
        let (mut lanes, mut placed) = (Vec::<Vec<Range<i64>>>::new(), Vec::new());
        for span in spans.into_iter().take(MAX_BARS) {
            let is_apart = |other: &Range<i64>| other.end <= span.time_ms.start || span.time_ms.end <= other.start;
            let lane = lanes.iter().position(|lane| lane.iter().all(is_apart)).unwrap_or(lanes.len());
            if lane < MAX_LANES {
                lanes.resize(lanes.len().max(lane + 1), Vec::new());
                lanes[lane].push(span.time_ms.clone());
                placed.push((span, lane));
            }
        }
        // The keyboard goes through them in this order.
        placed.sort_by_key(|(span, _)| span.time_ms.start);
        let placed: Vec<Bar> = placed.into_iter().map(|(span, lane)| Bar::new(&span, lane, time_ms)).collect();
        let note = (placed.len() < all)
            .then(|| format!("{} of {}; zoom in for more", placed.len(), units::number(all as u64)));
        Self {
            title,
            note: note.or_else(|| (all == 0).then(|| "none in this period".into())),
            height: lanes.len().max(1) * LANE_HEIGHT + 6,
            bars: placed,
        }
    }
}

impl Bar {
    fn new(span: &Span, lane: usize, time_ms: &Range<i64>) -> Self {
        let [left, right] = [span.time_ms.start, span.time_ms.end].map(|time| percent(time, time_ms).clamp(0.0, 100.0));
        let duration = units::duration(span.time_ms.end.saturating_sub(span.time_ms.start));
        Self {
            x: format!("{:.3}%", left.min(100.0 - MIN_WIDTH)),
            width: format!("{:.3}%", (right - left).max(MIN_WIDTH)),
            y: lane * LANE_HEIGHT + 4,
            tip: format!("{:.200}: {}, {duration}", span.label, span.status.to_lowercase()),
            label: if right - left >= 2.5 { format!("{:.200}", span.label) } else { String::new() },
            tone: tone(&span.status),
            href: span.address.to_string(),
        }
    }
}

fn ticks(time_ms: &Range<i64>) -> Vec<(String, String)> {
    let least_ms = (time_ms.end - time_ms.start) / MAX_TICKS;
    let mut steps = [5, 20, 100, 200, 500].into_iter().chain(TICK_SECONDS.map(|seconds| seconds * 1000));
    let step_ms = steps.find(|step| *step > least_ms).unwrap_or((least_ms / DAY_MS + 1) * DAY_MS);
    let format = match step_ms {
        ..1000 => "%H:%M:%S%.3f",
        1000..60_000 => "%H:%M:%S",
        60_000..21_600_000 => "%H:%M",
        21_600_000..DAY_MS => "%b %-d %H:%M",
        _ => "%b %-d",
    };
    let times = (time_ms.start / step_ms + 1..=time_ms.end / step_ms).map(|number| number * step_ms);
    let tick = |time| {
        (
            format!("{:.3}%", percent(time, time_ms)),
            DateTime::from_timestamp_millis(time).unwrap_or_default().format(format).to_string(),
        )
    };
    // A label at the very edge would be cut.
    times.filter(|time| (3.0..97.0).contains(&percent(*time, time_ms))).map(tick).collect()
}

fn percent(time: i64, time_ms: &Range<i64>) -> f64 {
    time.saturating_sub(time_ms.start) as f64 * 100.0 / (time_ms.end - time_ms.start) as f64
}
