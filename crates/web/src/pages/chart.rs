//! Lines over time, as paths in a box of 1000 by 100.

use std::fmt::Write;
use std::ops::Range;

use series::Point;

/// As many as the style sheet has colours.
const MAX_LINES: usize = 8;
const COLUMNS: i64 = 600;
/// A pause this many times the usual one is drawn as a gap, so that an outage does not look like calm.
const GAP_FACTOR: i64 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Percent,
    /// With what follows `MiB`, such as `/s`.
    Bytes(&'static str),
    Plain,
}

pub(super) struct Line {
    pub label: String,
    pub href: Option<String>,
    pub points: Vec<Point>,
}

pub(super) struct Chart {
    pub title: String,
    pub unit: String,
    /// The values at the box's edges, in `unit`.
    pub bottom: f64,
    pub top: f64,
    pub curves: Vec<Curve>,
    /// Why it is empty, or which lines it leaves out.
    pub note: Option<String>,
}

pub(super) struct Curve {
    pub label: String,
    pub href: Option<String>,
    pub colour: usize,
    pub path: String,
    pub peak: String,
}

impl Chart {
    /// Of too many lines, those with the highest means are drawn.
    pub fn new(title: &str, unit: Unit, lines: Vec<Line>, time_ms: &Range<i64>, if_empty: &str) -> Self {
        let mut lines: Vec<(usize, Line)> = lines.into_iter().enumerate().collect();
        let has_few = lines.len() <= MAX_LINES;
        lines.iter_mut().for_each(|(_, line)| line.points = visible(&line.points, time_ms).to_vec());
        lines.retain(|(_, line)| !line.points.is_empty());
        let note = match lines.len() {
            0 => Some(if_empty.to_owned()),
            all => (all > MAX_LINES).then(|| format!("the highest {MAX_LINES} of {all}")),
        };
        if !has_few {
            let mean =
                |line: &Line| line.points.iter().map(|point| point.value).sum::<f64>() / line.points.len() as f64;
            lines.sort_by(|(_, a), (_, b)| mean(b).total_cmp(&mean(a)));
            lines = lines.into_iter().map(|(_, line)| line).take(MAX_LINES).enumerate().collect();
        }
        let values = || lines.iter().flat_map(|(_, line)| &line.points).map(|point| point.value);
        let (least, most) = (values().fold(0.0, f64::min), values().fold(0.0, f64::max));
        // An idle line gets no scale of fractions of a byte.
        let most = if let Unit::Bytes(_) = unit { most.max(1024.0) } else { most };
        let (divisor, name) = unit.scale(most);
        let top = if unit == Unit::Percent && most <= 100.5 { 100.0 } else { round_up(most / divisor) };
        let bottom = if least < 0.0 { -round_up(-least / divisor) } else { 0.0 };
        let curve = |(colour, Line { label, href, points }): (usize, Line)| {
            let peak = points.iter().map(|point| point.value).fold(f64::MIN, f64::max) / divisor;
            let path = path(&points, time_ms, |value| (top - value / divisor) / (top - bottom) * 100.0);
            Curve { label, href, colour, path, peak: format!("{}{name}", short(peak)) }
        };
        let curves = lines.into_iter().map(curve).collect();
        Self { title: title.to_owned(), unit: name, bottom, top, curves, note }
    }

    /// At the top, in the middle and at the bottom.
    pub fn marks(&self) -> [String; 3] {
        [self.top, self.top.midpoint(self.bottom), self.bottom].map(|value| format!("{}{}", short(value), self.unit))
    }
}

impl Unit {
    fn scale(self, most: f64) -> (f64, String) {
        match self {
            Self::Percent => (1.0, " %".into()),
            Self::Plain => (1.0, String::new()),
            Self::Bytes(rest) => {
                let mut scales =
                    (0..).map(|power| 1024_f64.powi(power)).zip(["B", "KiB", "MiB", "GiB", "TiB"]).collect::<Vec<_>>();
                scales.retain(|(divisor, _)| *divisor <= most);
                scales.pop().map(|(divisor, name)| (divisor, format!(" {name}{rest}"))).unwrap_or_default()
            }
        }
    }
}

/// With one more point on each side, if they are near enough to be joined.
fn visible<'a>(points: &'a [Point], time_ms: &Range<i64>) -> &'a [Point] {
    let [first, end] = [time_ms.start, time_ms.end].map(|bound| points.partition_point(|point| point.time_ms < bound));
    let is_spanned = first < end || first > 0 && end < points.len();
    if is_spanned { &points[first.saturating_sub(1)..points.len().min(end + 1)] } else { &[] }
}

/// Points that share a column are drawn as their lowest and their highest, so no peak is lost.
fn path(points: &[Point], time_ms: &Range<i64>, height: impl Fn(f64) -> f64) -> String {
    let mut pauses: Vec<i64> = points.windows(2).map(|pair| pair[1].time_ms - pair[0].time_ms).collect();
    pauses.sort_unstable();
    let (longest_ms, len_ms) =
        (pauses.get(pauses.len() / 2).map_or(i64::MAX, |usual| usual * GAP_FACTOR), time_ms.end - time_ms.start);
    let (mut path, column) =
        (String::new(), |point: &Point| ((point.time_ms - time_ms.start) * COLUMNS).div_euclid(len_ms));
    for stretch in points.chunk_by(|a, b| b.time_ms - a.time_ms <= longest_ms) {
        let mut command = 'M';
        for points in stretch.chunk_by(|a, b| column(a) == column(b)) {
            let by_value = |a: &&Point, b: &&Point| a.value.total_cmp(&b.value);
            let mut extremes: Vec<_> =
                points.iter().min_by(by_value).into_iter().chain(points.iter().max_by(by_value)).collect();
            extremes.sort_by_key(|point| point.time_ms);
            extremes.dedup_by_key(|point| point.time_ms);
            for point in extremes {
                let x = (point.time_ms - time_ms.start) as f64 * 1000.0 / len_ms as f64;
                write!(path, "{}{x:.1} {:.2}", std::mem::replace(&mut command, 'L'), height(point.value)).ok();
            }
        }
        // A point by itself shows as a dot.
        path.push_str("h.01");
    }
    path
}

/// To a number whose half is round too.
fn round_up(value: f64) -> f64 {
    let magnitude = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 10.0]
        .map(|factor| factor * magnitude)
        .into_iter()
        .find(|round| *round >= value && *round > 0.0)
        .unwrap_or(1.0)
}

/// Three digits are enough to read off a chart.
fn short(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|bound| value.abs() < **bound).count();
    match value.abs() {
        1e12.. => format!("{value:.2e}"),
        100.0.. => history::units::number(value.round() as i64),
        _ => format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_a_gap_and_a_spike_survives() {
        let point = |time_ms| Point { time_ms, value: if time_ms == 77 { 35.0 } else { 0.0 } };
        let line =
            Line { label: String::new(), href: None, points: (0..20_000).chain(50_000..60_000).map(point).collect() };
        let chart = Chart::new("", Unit::Plain, vec![line], &(0..60_000), "");
        assert_eq!((chart.marks(), &*chart.curves[0].peak), (["40", "20", "0"].map(String::from), "35"));
        let path = &chart.curves[0].path;
        assert!(
            path.matches('M').count() == 2 && path.contains(" 12.50") && path.matches('L').count() < 1200,
            "{path}"
        );
    }
}
