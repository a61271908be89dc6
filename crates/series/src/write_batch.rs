//! A compact list of reports, in which points travel from a request to the WAL.
//!
//! A collector takes in a million reports each minute. A `Vec<Report>` would allocate for every name and every list of
//! points, whereas a batch allocates three times in all.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::details::{Details, Treatment};
use crate::metric::{Metric, Name};
use crate::point::{LAST_TIME_MS, Point};
use crate::series::{Report, Series};

/// A list of [`Report`]s. Its serialized form is a record of the WAL, so its fields must keep their order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WriteBatch {
    /// The strings of all reports, one after the other. A report shares a string with the report before it where the
    /// same field has the same value.
    text: String,
    entries: Vec<Entry>,
    #[serde(with = "packed")]
    points: Vec<Point>,
}

/// One report, as ranges in the batch's `text` and `points`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    /// These are in the order of [`SeriesHeader::texts`].
    texts: [Range<u32>; 6],
    skips_aggregation: bool,
    treatment: Treatment,
    points: Range<u32>,
}

/// A [`Report`] without its points, with the fields of [`Metric`], [`Series`] and [`Details`] side by side.
///
/// An empty string stands for a missing value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SeriesHeader<'a> {
    pub app: &'a str,
    pub name: &'a str,
    pub instance: &'a str,
    pub host: &'a str,
    pub kind: &'a str,
    pub units: &'a str,
    pub skips_aggregation: bool,
    pub treatment: Treatment,
}

impl WriteBatch {
    /// Returns an empty batch with room for `len` reports of a usual size.
    pub fn with_capacity(len: usize) -> Self {
        Self {
            text: String::with_capacity(50 * len),
            entries: Vec::with_capacity(len),
            points: Vec::with_capacity(6 * len),
        }
    }

    /// Appends a report. Offsets have 32 bits, so the whole batch must stay under 4 GiB.
    pub fn push(&mut self, header: &SeriesHeader, points: &[Point]) {
        let mut texts = self.entries.last().map(|before| before.texts.clone()).unwrap_or_default();
        for (span, text) in texts.iter_mut().zip(header.texts()) {
            let is_repeat = span.len() == text.len() && (text.is_empty() || self.text[to_usize(span)] == *text);
            if !is_repeat {
                *span = self.text.len() as u32..(self.text.len() + text.len()) as u32;
                self.text.push_str(text);
            }
        }
        let start = self.points.len() as u32;
        self.points.extend_from_slice(points);
        let SeriesHeader { skips_aggregation, treatment, .. } = *header;
        self.entries.push(Entry { texts, skips_aggregation, treatment, points: start..self.points.len() as u32 });
    }

    /// Iterates over the reports, as each one's header and the range of its points in [`Self::points`].
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (SeriesHeader<'_>, Range<usize>)> {
        self.entries.iter().map(|entry| {
            let text = |field: usize| &self.text[to_usize(&entry.texts[field])];
            let header = SeriesHeader {
                app: text(0),
                name: text(1),
                instance: text(2),
                host: text(3),
                kind: text(4),
                units: text(5),
                skips_aggregation: entry.skips_aggregation,
                treatment: entry.treatment,
            };
            (header, to_usize(&entry.points))
        })
    }

    /// Whether all ranges and times are valid. Check this for a batch that was read from a file, because the other
    /// methods panic on a range that is out of bounds.
    pub fn is_consistent(&self) -> bool {
        let is_in_bounds = |entry: &Entry| {
            entry.texts.iter().all(|span| self.text.get(to_usize(span)).is_some())
                && self.points.get(to_usize(&entry.points)).is_some()
        };
        self.entries.iter().all(is_in_bounds)
            && self.points.iter().all(|point| (0..LAST_TIME_MS).contains(&point.time_ms))
    }

    /// Counts the points of metrics that are [`Treatment::Filtered`].
    pub fn filtered_points(&self) -> usize {
        self.entries.iter().filter(|entry| entry.treatment == Treatment::Filtered).map(|entry| entry.points.len()).sum()
    }

    /// Returns the points of all reports, one report after the other.
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    pub fn into_points(self) -> Vec<Point> {
        self.points
    }

    /// Copies the reports out of the batch.
    pub fn to_vec(&self) -> Vec<Report> {
        self.iter().map(|(header, points)| header.with(self.points[points].to_vec())).collect()
    }
}

impl From<Vec<Report>> for WriteBatch {
    fn from(reports: Vec<Report>) -> Self {
        let mut batch = Self::default();
        for Report { series, details } in reports {
            let header = SeriesHeader {
                app: &series.metric.app,
                name: &series.metric.name,
                instance: &series.metric.instance,
                host: &series.host,
                kind: details.kind.as_deref().unwrap_or_default(),
                units: details.units.as_deref().unwrap_or_default(),
                skips_aggregation: details.skips_aggregation,
                treatment: details.treatment,
            };
            batch.push(&header, &series.points);
        }
        batch
    }
}

impl<'a> SeriesHeader<'a> {
    /// Copies the metric's names out of the batch.
    pub fn metric(&self) -> Metric {
        Metric { app: self.app.into(), name: self.name.into(), instance: self.instance.into() }
    }

    /// Copies the metric's details out of the batch.
    pub fn details(&self) -> Details {
        let [kind, units] = [self.kind, self.units].map(|text| (!text.is_empty()).then(|| Name::from(text)));
        Details { kind, units, skips_aggregation: self.skips_aggregation, treatment: self.treatment }
    }

    /// Whether [`Self::details`] would equal `details`. This does not allocate.
    #[inline]
    pub fn has(&self, details: &Details) -> bool {
        let equals = |own: &str, other: &Option<Name>| other.as_ref().map_or(own.is_empty(), |other| **other == *own);
        self.skips_aggregation == details.skips_aggregation
            && self.treatment == details.treatment
            && equals(self.kind, &details.kind)
            && equals(self.units, &details.units)
    }

    /// Returns the report that has this header and `points`.
    pub fn with(&self, points: Vec<Point>) -> Report {
        Report { series: Series { metric: self.metric(), host: self.host.into(), points }, details: self.details() }
    }

    fn texts(&self) -> [&'a str; 6] {
        [self.app, self.name, self.instance, self.host, self.kind, self.units]
    }
}

#[inline]
fn to_usize(span: &Range<u32>) -> Range<usize> {
    span.start as usize..span.end as usize
}

/// Serializes points as one string of bytes, 16 for each point. That is several times quicker than number by number.
mod packed {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::point::Point;

    pub fn serialize<S: Serializer>(points: &[Point], to: S) -> Result<S::Ok, S::Error> {
        let pairs: Vec<_> =
            points.iter().map(|point| [point.time_ms.to_le_bytes(), point.value.to_le_bytes()]).collect();
        to.serialize_bytes(pairs.as_flattened().as_flattened())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Point>, D::Error> {
        let (numbers, _) = <&[u8]>::deserialize(from)?.as_chunks::<8>();
        let (pairs, _) = numbers.as_chunks::<2>();
        Ok(pairs
            .iter()
            .map(|[time, value]| Point { time_ms: i64::from_le_bytes(*time), value: f64::from_le_bytes(*value) })
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_batch_returns_the_reports_that_it_was_made_of(rows in prop::collection::vec((prop::array::uniform6("[aé]{0,2}"), any::<bool>(), 0..3i64), 0..9)) {
            let report = |(texts, skips_aggregation, len): &([String; 6], bool, i64)| {
                let [app, name, instance, host, kind, units] = texts.each_ref().map(String::as_str);
                let header = SeriesHeader { app, name, instance, host, kind, units, skips_aggregation: *skips_aggregation, ..SeriesHeader::default() };
                header.with((0..*len).map(|time_ms| Point { time_ms, value: app.len() as f64 }).collect())
            };
            let all: Vec<Report> = rows.iter().map(report).collect();
            prop_assert_eq!(WriteBatch::from(all.clone()).to_vec(), all);
        }
    }
}
