//! A host's charts, as Plotly figures.

use std::ops::Range;
use std::sync::LazyLock;

use chrono::DateTime;
use plotly::common::{Anchor, Font, Line as Stroke, Marker, Mode, Orientation};
use plotly::configuration::DisplayModeBar;
use plotly::layout::{Axis, AxisType, HoverMode, Legend, Margin, RangeMode};
use plotly::{Configuration, Layout, Plot, Scatter};
use series::{Point, Series};

const COLORS: [&str; 4] = ["#2563eb", "#ea580c", "#0d9488", "#9333ea"];
const KIB_PER_GIB: f64 = 1024.0 * 1024.0;
/// A line of fewer points than this shows them, or a single point would be invisible.
const FEW_POINTS: usize = 60;
/// A pause this many times the usual one is drawn as a gap.
const GAP_FACTOR: i64 = 5;

/// Plotly's script, which its crate hands out only inside a `script` element.
pub(crate) static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let elements = Plot::offline_js_sources();
    let script = elements.split_once('>').and_then(|(_, rest)| rest.split("</script>").next());
    script.unwrap_or_default().to_owned()
});

pub(crate) struct ChartKind {
    pub title: &'static str,
    unit: &'static str,
    divisor: f64,
    /// Metric names and their labels.
    pub lines: &'static [(&'static str, &'static str)],
}

pub(crate) const HOST_CHARTS: [ChartKind; 3] = [
    ChartKind {
        title: "CPU",
        unit: " %",
        divisor: 1.0,
        lines: &[("cpu_user", "user"), ("cpu_system", "system"), ("cpu_wio", "I/O wait"), ("cpu_steal", "stolen")],
    },
    ChartKind {
        title: "Memory",
        unit: " GiB",
        divisor: KIB_PER_GIB,
        lines: &[("mem_used", "used"), ("mem_cached", "cached"), ("mem_total", "total"), ("swap_used", "swap used")],
    },
    ChartKind {
        title: "Load",
        unit: "",
        divisor: 1.0,
        lines: &[
            ("load_one", "1 minute"),
            ("load_five", "5 minutes"),
            ("load_fifteen", "15 minutes"),
            ("cpu_num", "CPUs"),
        ],
    },
];

pub(crate) struct Chart {
    pub title: &'static str,
    /// The last value of each line, as text.
    pub latest: Vec<String>,
    /// Holds numbers and howdah's own labels only. `None` if there are no points.
    pub figure: Option<String>,
}

impl ChartKind {
    pub fn draw(&self, series: &[Series], time_ms: &Range<i64>) -> Chart {
        let (mut plot, mut latest) = (Plot::new(), Vec::new());
        for (&(name, label), color) in self.lines.iter().zip(COLORS) {
            let Some(points) = series.iter().find(|series| *series.metric.name == *name).map(|series| &series.points)
            else {
                continue;
            };
            latest.extend(points.last().map(|point| format!("{label} {:.2}{}", point.value / self.divisor, self.unit)));
            let (times, values) =
                with_gaps(points).map(|(time, value)| (utc(time), value.map(|value| value / self.divisor))).unzip();
            let mode = if points.len() < FEW_POINTS { Mode::LinesMarkers } else { Mode::Lines };
            let line = Scatter::<String, Option<f64>>::new(times, values).name(label).mode(mode);
            plot.add_trace(line.line(Stroke::new().color(color).width(1.5)).marker(Marker::new().size(4)));
        }
        let shown = vec![utc(time_ms.start), utc(time_ms.end)];
        plot.set_layout(
            Layout::new()
                .x_axis(Axis::new().type_(AxisType::Date).range(shown))
                .y_axis(
                    Axis::new()
                        .tick_suffix(self.unit)
                        .range_mode(RangeMode::ToZero)
                        .hover_format(".2f")
                        .fixed_range(true),
                )
                .hover_mode(HoverMode::XUnified)
                .show_legend(true)
                .legend(Legend::new().orientation(Orientation::Horizontal).x(0.0).y(1.02).y_anchor(Anchor::Bottom))
                .font(Font::new().family("system-ui, sans-serif"))
                .margin(Margin::new().top(30).bottom(45).left(60).right(15)),
        );
        plot.set_configuration(Configuration::new().responsive(true).display_mode_bar(DisplayModeBar::False));
        Chart { title: self.title, figure: (!latest.is_empty()).then(|| plot.to_json()), latest }
    }
}

/// As text, since Plotly would shift a number into the browser's time zone.
fn utc(time_ms: i64) -> String {
    DateTime::from_timestamp_millis(time_ms).unwrap_or_default().format("%Y-%m-%d %H:%M:%S%.3f").to_string()
}

/// Breaks the line where samples are missing, so that an outage does not look like calm.
fn with_gaps(points: &[Point]) -> impl Iterator<Item = (i64, Option<f64>)> {
    let mut pauses: Vec<i64> = points.windows(2).map(|pair| pair[1].time_ms - pair[0].time_ms).collect();
    pauses.sort_unstable();
    let longest = pauses.get(pauses.len() / 2).map_or(i64::MAX, |median| median * GAP_FACTOR);
    points.iter().enumerate().flat_map(move |(index, point)| {
        let is_after_gap = index > 0 && point.time_ms - points[index - 1].time_ms > longest;
        is_after_gap.then_some((point.time_ms, None)).into_iter().chain([(point.time_ms, Some(point.value))])
    })
}
