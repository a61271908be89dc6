//! The data of a line chart, with nothing about how it is drawn.

use series::{Point, Step};

/// Some plots of the same period.
pub struct Plots {
    pub plots: Vec<Plot>,
    /// The resolution at which the points were read.
    pub step: Step,
    /// The likely reason why a plot has no point in the period, as a sentence.
    pub why_empty: String,
}

pub struct Plot {
    pub title: String,
    pub unit: Unit,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub label: String,
    /// The points reach a little beyond the period on both sides, so that a line can run to the edges of its chart.
    pub points: Vec<Point>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Percent,
    Bytes,
    BytesPerSecond,
    Plain,
}
